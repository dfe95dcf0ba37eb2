"""Work on threads."""

import subprocess
import sys

SLOW_SETTINGS = """\
import sysconfig, time
from leakmatrix.runners.pool import side_by_side

read = sysconfig._init_posix
sysconfig._init_posix = lambda values: (time.sleep(0.1), read(values))
sysconfig._CONFIG_VARS, sysconfig._CONFIG_VARS_INITIALIZED = None, False
found = []
side_by_side(lambda _: found.append(sysconfig.get_config_var("EXE")), range(4), 4)
print(found)
"""


def test_threads_that_ask_for_pythons_settings_at_once_all_get_them():
    printed = subprocess.check_output([sys.executable, "-c", SLOW_SETTINGS], text=True)
    assert printed == "['', '', '', '']\n"
