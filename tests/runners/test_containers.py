"""The container runner on real engines: the machine's, a remote one and Podman."""

import hashlib
import json
import signal
from contextlib import closing

import pytest
from docker.types import Mount
from runners.engines import PYTHON, Engine, load_image
from runners.support import CLEAN, HELD, LEAK, wait_until

from leakmatrix.environments import orphans
from leakmatrix.errors import Unavailable
from leakmatrix.hardware import VENDORS, host
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.icds import parse_icd
from leakmatrix.model.axes import Axes
from leakmatrix.results.store import WHOLE_CELL
from leakmatrix.runners.base import in_cell
from leakmatrix.runners.choice import choose_runner
from leakmatrix.runners.gpus import Gpu
from leakmatrix.runners.launch import Launch

pytestmark = pytest.mark.slow

HOSTILE = "a \"b\" 'c' $(echo no) ${HOME}\n; d\\"
CONFINED = f"""\
import os, pathlib, socket
import _helper
here = pathlib.Path(__file__)
assert here.with_name("data.txt").read_text() == "neighbour"
assert os.environ["VALUE"] == {HOSTILE!r}
assert "eth0" not in dict(socket.if_nameindex()).values()
for path in (here, here.with_name("new")):
    try:
        path.open("a")
    except OSError:
        continue
    raise AssertionError(f"{{path}} is writable")
{CLEAN}"""


def containers(client, run):
    return [
        container
        for container in client.api.containers(all=True, filters={"label": orphans.OWNER})
        if container["Labels"][orphans.OWNER].split("/")[1] == str(run.process.pid)
    ]


def check_a_run(project, client, arguments, place):
    project.matrix(env={"VALUE": HOSTILE})
    project.scenarios(confined=CONFINED, leaky=LEAK, failing="1 / 0", _helper="")
    project.write("scenarios/data.txt", "neighbour")
    run = project.start(*arguments)
    run.finish(1)
    assert project.verdicts() == {"confined": "clean", "leaky": "leak", "failing": "error"}
    assert '"scenarios/failing.py"' in project.outcomes()["failing"].log
    assert place in project.results()[0].environment
    assert not containers(client, run)


def start_held(project, arguments):
    """A run that has finished `a` and is held in `b`."""
    project.scenarios(a=CLEAN, b=HELD)
    hold = project.hold()
    run = project.start("--jobs=1", *arguments)
    wait_until(lambda: "a" in project.outcomes() or run.process.poll(), "the first result")
    assert project.outcomes()["a"].verdict == "clean"
    return run, hold


def test_a_built_image(project, client):
    check_a_run(project, client, [], "in a container (")


def test_a_link_that_leaves_the_folder_is_followed(project, small_image):
    project.scenarios(fine=CLEAN)
    (project.folder / "scenarios/linked.py").symlink_to(project.write("elsewhere/x.py", LEAK))
    project.run(*small_image, expect=1)
    assert project.verdicts() == {"fine": "clean", "linked": "leak"}


def test_a_live_run_keeps_its_limited_container(project, client, small_image):
    project.matrix(memory="1 GiB")
    run, hold = start_held(project, small_image)
    [container] = containers(client, run)
    settings = client.api.inspect_container(container["Id"])
    limits = settings["HostConfig"]
    assert (limits["NetworkMode"], limits["Init"], limits["PidsLimit"]) == ("none", True, 16384)
    assert limits["Memory"] == limits["MemorySwap"] == 3 << 29
    assert {mount["RW"] for mount in settings["Mounts"]} == {False}

    orphans.sweep(client)
    hold.unlink()
    run.finish(0)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_container_outlives_the_next_run(project, client, small_image, stop):
    run, hold = start_held(project, small_image)
    assert containers(client, run)
    run.process.send_signal(stop)
    run.finish(-stop if stop == signal.SIGKILL else 130)
    assert stop == signal.SIGKILL or not containers(client, run)

    again = project.start(*small_image).reach("resuming: 1 of 2")
    assert not containers(client, run)
    hold.unlink()
    again.finish(0)


@pytest.mark.parametrize(
    ("state", "age", "orphan"),
    [
        ("running", 10**6, False),
        ("created", 5, False),
        ("created", 10**6, True),
        ("exited", 5, True),
    ],
)
def test_another_clients_container_is_left_until_it_has_ended(monkeypatch, state, age, orphan):
    monkeypatch.setattr("time.time", lambda: age)
    container = {"Labels": {orphans.OWNER: "elsewhere/1/1"}, "State": state, "Created": 0}
    assert orphans.is_orphan(container) is orphan


def test_a_users_own_container_of_our_image_is_left_alone():
    assert not orphans.is_orphan({"Labels": {orphans.OWNER: ""}, "State": "exited"})


def test_an_engine_that_takes_no_gpu_request_gets_the_nodes_and_libraries(
    project, small_image, monkeypatch
):
    library = project.write("dev/libcuda.so.580.1", "the driver")
    monkeypatch.setattr(VENDORS["nvidia"], "libraries", lambda: {"libcuda.so.1": library})
    monkeypatch.setattr(host, "path", lambda name: project.folder / name.lstrip("/"))
    for name in ("nvidia0", "nvidia1", "nvidiactl"):
        (library.parent / name).symlink_to("/dev/null")
    look = """\
import glob, os
assert os.listdir("/usr/local/lib").count("libcuda.so.1")
print(*sorted(glob.glob("/dev/nvidia*")), end=" ")
print(open(os.environ["LD_LIBRARY_PATH"] + "/libcuda.so.1").read())
"""
    with closing(choose_runner("docker", image=small_image[1], python=PYTHON)) as runner:
        launch = Launch(
            environment=runner.builder.build(Cell(axes=Axes(id="c"), icd=parse_icd("nvidia"))),
            arguments=("-c", look),
            folders=(),
            variables={},
            memory=1 << 30,
            gpu=Gpu(uuid="GPU-made-up", name="", driver="580.1", minor=1),
        )
        assert b"".join(runner.execute(launch)) == b"/dev/nvidia1 /dev/nvidiactl the driver\n"
        runner.is_local = False
        with pytest.raises(Unavailable, match=r"no GPU access from containers.*Container Toolkit"):
            list(runner.execute(launch))


@pytest.mark.parametrize("elsewhere", ["absent", "empty"])
def test_an_engine_that_cannot_see_our_files_is_sent_them(
    project, small_image, monkeypatch, elsewhere
):
    """As Ubuntu's snap, which has a /tmp of its own: there, our folder is absent or another."""
    script = project.write("ours/hello.py", "print('hello')")
    (project.folder / "empty").mkdir()

    def mount(target, source, **options):
        theirs = source.replace(str(script.parent), str(project.folder / elsewhere))
        return Mount(target, theirs, **options)

    monkeypatch.setattr("leakmatrix.runners.container.Mount", mount)
    with closing(choose_runner("docker", image=small_image[1], python=PYTHON)) as runner:
        place = in_cell(Cell(axes=Axes(id="c"), icd=parse_icd("none")), runner)
        assert place.script(script) == "hello\n"


def test_podman(project):
    with closing(Engine("podman")) as engine:
        project.variables["DOCKER_HOST"] = engine.url
        check_a_run(project, engine.client, load_image(engine.client, "small"), "Podman")


def test_a_remote_engine_named_by_a_context(project):
    with closing(Engine("dockerd", host_name="elsewhere")) as engine:
        context = {"Name": "lab", "Metadata": {}, "Endpoints": {"docker": {"Host": engine.url}}}
        folder = hashlib.sha256(b"lab").hexdigest()
        project.write(f".docker/contexts/meta/{folder}/meta.json", json.dumps(context))
        config = project.write(".docker/config.json", json.dumps({"currentContext": "lab"}))
        project.variables.pop("DOCKER_HOST", None)
        project.variables["DOCKER_CONFIG"] = str(config.parent)
        check_a_run(project, engine.client, load_image(engine.client, "small"), "remote")


def test_an_engine_that_dies(project):
    with closing(Engine("dockerd")) as engine:
        project.variables["DOCKER_HOST"] = engine.url
        arguments = load_image(engine.client, "small")
        run, hold = start_held(project, arguments)
        engine.kill()
        assert "stopped answering" in run.finish(3)
        assert project.verdicts() == {"a": "clean", WHOLE_CELL: "error"}

        hold.unlink()
        engine.start()
        assert "resuming: 1 of 2" in project.run(*arguments, expect=0)
        assert not engine.client.api.containers(all=True)
