import errno
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from leakmatrix.cache import cache_dir
from leakmatrix.environments import store
from leakmatrix.errors import BuildError

pytestmark = pytest.mark.usefixtures("cache")


def killed_while(statement):
    program = "import os; from leakmatrix.environments import store; "
    program += f"{statement}; os.kill(os.getpid(), 9)"
    done = subprocess.run([sys.executable, "-c", program], check=False)
    assert done.returncode == -signal.SIGKILL


def test_a_folder_that_a_killed_run_left_is_filled_anew(cache):
    killed_while(
        "store.folder('cells', 'k', lambda to: ((to / 'half').touch(), os.kill(os.getpid(), 9)))"
    )
    assert (cache / "cells/leakmatrix-k/half").exists()
    folder = store.folder("cells", "k", lambda to: (to / "all").touch())
    assert {path.name for path in folder.iterdir()} == {"all", store.WHOLE}


def test_a_failed_fill_leaves_nothing(cache):
    def fill(to):
        (to / "half").touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        store.folder("cells", "k", fill)
    assert not list((cache / "cells").iterdir())


def test_those_who_ask_at_once_share_one_fill_and_see_it_whole():
    fills = []

    def fill(to):
        fills.append(to)
        time.sleep(0.1)
        (to / "last").touch()

    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda _: (store.folder("cells", "k", fill) / "last").exists(), range(4))
        assert all(seen)
    assert len(fills) == 1


def test_scratch_sweeps_only_what_a_dead_run_left(cache):
    killed_while("store.scratch_of_run()")
    (left,) = (cache / "scratch").iterdir()
    (cache / "scratch" / (theirs := "0" * 32)).mkdir()
    with store.scratch() as live, store.scratch():
        assert live.exists()
        assert not left.exists()
    assert [path.name for path in (cache / "scratch").iterdir()] == [theirs]


def recall(look_up, max_age):
    return store.remember("k", str, look_up, what=f"the latest of {cache_dir('')}", max_age=max_age)


def age(cache, seconds):
    os.utime(cache / "answers/leakmatrix-k.json", (time.time() - seconds,) * 2)


def test_an_answer_stands_until_it_is_too_old(cache):
    assert recall(lambda: "1.0", 3600) == "1.0"
    assert recall(lambda: "2.0", 3600) == "1.0"
    age(cache, 4000)
    assert recall(lambda: "2.0", None) == "1.0"
    assert recall(lambda: "2.0", 3600) == "2.0"


def test_an_old_answer_serves_with_a_warning_only_when_no_server_answers(cache, capsys):
    def fail(kind):
        raise kind("no")

    recall(lambda: "1.0", 3600)
    age(cache, 4000)
    with pytest.raises(BuildError):
        recall(lambda: fail(BuildError), 3600)
    assert recall(lambda: fail(store.Unreachable), 3600) == "1.0"
    assert "cannot look up the latest" in capsys.readouterr().err
