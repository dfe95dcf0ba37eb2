"""A script under inspection: it waits in each round of its main loop, which makes that a step.

The script has the main thread, as it expects, and the steps are served from another.
"""

from __future__ import annotations

import ast
import builtins
import os
import queue
import sys
import threading
import time
import types
from importlib.machinery import SourceFileLoader
from typing import Any

from leakmatrix.probe.suites.script import lend_files
from leakmatrix.probe.worker.loading import Serve
from leakmatrix.probe.worker.loop import Misfit, conclude

ROUND = "__leakmatrix_round__"
LOOPS = (ast.For, ast.AsyncFor, ast.While)


class Rounds:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._arrived: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._go: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.frame: types.FrameType | None = None  # of the latest round

    def step(self) -> None:
        # In one line, so that a tracer of this thread says nothing while the script runs.
        self._go.put(sys.gettrace()), self._arrived.get()  # type: ignore[func-returns-value]

    def wait(self) -> None:
        """Between two rounds. The script takes over the tracer of the step."""
        if os.getpid() == self._pid:
            if self.frame:
                self._arrived.put(None)
            self.frame = sys._getframe(1)
            self.frame.f_trace = tracer = self._go.get()
            sys.settrace(tracer)


def marked(path: str, line: int) -> types.CodeType:
    """The file's code, with a call of `ROUND` in the function or the loop of that line."""
    with open(path, "rb") as file:
        tree = ast.parse(file.read(), path)
    body, at = [], 0
    for node in ast.walk(tree):  # the outer ones first
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            if line == min(each.lineno for each in (node, *node.decorator_list)):
                body, at = node.body, int(ast.get_docstring(node) is not None)
        elif isinstance(node, LOOPS) and node.lineno <= line <= node.body[0].lineno:
            body, at = node.body, 0
    body.insert(at, ast.Expr(ast.Call(ast.Name(ROUND, ast.Load()), [], [])))
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


def _run(script: str, arguments: list[str], loop: str, rounds: Rounds) -> None:
    """Again and again, since the tools may need more rounds than it has."""
    file, _, line = loop.rpartition(":")
    get_code = SourceFileLoader.get_code

    def with_rounds(loader: SourceFileLoader, name: str) -> types.CodeType | None:
        has_loop = file and loader.path.endswith(f"/{file}")
        return marked(loader.path, int(line)) if has_loop else get_code(loader, name)

    SourceFileLoader.get_code = with_rounds  # type: ignore[assignment, method-assign]
    code = marked(script, int(line) if file == os.path.basename(script) else 0)
    sys.path[0], ended = os.path.dirname(script), []
    while True:
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        main.__file__, sys.argv = script, [script, *arguments]
        try:
            exec(code, vars(main))
        except SystemExit as end:
            if end.code:
                raise
        if file and not rounds.frame:
            raise Misfit("its loop runs in another process")
        ended.append((main, rounds.frame))  # so that what it holds does not fall


def main(serve: Serve) -> None:
    loop, home, script, *arguments = sys.argv[1:]
    lend_files(script, home, os.getcwd())
    rounds = Rounds()
    setattr(builtins, ROUND, rounds.wait)
    step = rounds.step if loop else lambda: time.sleep(1)
    threading.Thread(target=conclude, args=[lambda: serve(step)], daemon=True).start()
    conclude(lambda: _run(script, arguments, loop, rounds))
