"""Go's finalizers, seen from outside."""

import os
import subprocess

import pytest

from leakmatrix.probe.program.finalizers import has_several, list_of_blocks

PROGRAM = """package main

import ("os"; "runtime"; "runtime/debug")

func main() {
    debug.SetGCPercent(-1)
    for _, count := range []int{20, 500} {
        for ; count > 0; count-- {
            runtime.SetFinalizer(new([4]int), func(*[4]int) {})
        }
        runtime.GC()
        os.Stdout.WriteString("\\n")
        os.Stdin.Read(make([]byte, 1))
    }
}
"""


@pytest.mark.slow
def test_many_finalizers_are_told_from_a_few(tmp_path):
    (tmp_path / "main.go").write_text(PROGRAM)
    subprocess.run(["go", "build", "main.go"], cwd=tmp_path, check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([tmp_path / "main"], **pipes) as program:
        for expected in (False, True):
            program.stdout.readline()
            assert has_several(program.pid, list_of_blocks(program.pid)) is expected
            program.stdin.write(b"\n")


def test_another_language_has_none():
    assert list_of_blocks(os.getpid()) is None
