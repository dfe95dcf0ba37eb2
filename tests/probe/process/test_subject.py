"""The start and the end of a measured process."""

import os
import subprocess
import sys

# In a process of its own, since a tree takes in every descendant and kills them all.
STOPPED_WHILE_STARTING = """\
import os, subprocess, sys
from leakmatrix.probe.process.subject import launch
from leakmatrix.probe.process.tree import Tree

class Stopped(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        print(self.pid)
        sys.exit(143)  # as the probe's handler of SIGTERM does

subprocess.Popen = Stopped
with launch(["sleep", "30"], os.environ, Tree(), 1 << 30):
    pass
"""


def test_a_probe_that_is_stopped_while_it_starts_a_scenario_leaves_no_process():
    probe = subprocess.run([sys.executable, "-c", STOPPED_WHILE_STARTING], capture_output=True)
    assert probe.returncode == 143, probe.stderr
    assert not os.path.exists(f"/proc/{int(probe.stdout)}")
