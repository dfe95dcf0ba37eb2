"""A marker wherever a secret can enter. Each tool must get its own, and no output may hold one."""

import json
import re
import tarfile

import pytest
from environments.forge import basic, forge
from environments.projects import commit, forked, matrix, source, wheel
from trees import git, write

from leakmatrix.cli import main
from leakmatrix.environments import lockfile, plan
from leakmatrix.environments.layers import certificates
from leakmatrix.environments.recipe import Recipe
from leakmatrix.errors import BuildError
from leakmatrix.matrix.loader import load

LOGINS = {
    "/MARK0index0path/": "someone:MARK0index0login",
    "/repo.git/": "MARK0git0token:",
    "/direct/": "someone:MARK0with0login",
    "/inner/": "someone:MARK0inner0login",
    "/MARK0pip0conf0path/": "someone:MARK0pip0conf0login",
}
MATRIX = """
icds: [none]
libraries:
  tiny:
    versions: ["1000", "git+http://MARK0git0token@{host}/repo.git@main", ./tree]
    index: http://someone:MARK0index0login@{host}/MARK0index0path/simple
    with:
      - direct @ http://someone:MARK0with0login@{host}/direct/direct-1.0-py3-none-any.whl?s=MARK0query
      - ofhost
    env: {{KEY: MARK0env, WIDTH: "1"}}
    variants: {{one: {{OTHER: MARK0variant}}}}
    scenarios: scenarios
  refused:
    package: none
    index: http://someone:MARK0wrong0login@{host}/MARK0wrong0path/simple
    with: absent @ http://MARK0wrong0token@{host}/absent-1-py3-none-any.whl?s=MARK0wrong0query
    scenarios: scenarios
  script: {{package: none, script: fails.sh, scenarios: scenarios}}
"""
LEAKS = "KEPT = []\ndef work(): KEPT.append(bytes(65536))\n"
SCENARIOS = {
    "scenarios/leaks.py": """
import os, direct, inner, leakmatrix, ofhost, tiny
assert os.environ["KEY"][4:] == "0env"
print(dict(os.environ))
@leakmatrix.scenario(steps=100)
def leaks(): return tiny.work
""",
    "scenarios/fails.py": "import os\ndef step(): raise ValueError(dict(os.environ))",
    "fails.sh": 'env; cat "$PIP_CONFIG_FILE"; false',
}


def admits(path, logins):
    wanted = [basic(login) for start, login in LOGINS.items() if path.startswith(start)]
    return wanted and logins == wanted and (not path.startswith("/direct/") or "MARK0query" in path)


def contents(file):
    if file.suffix != ".xz":
        return file.read_bytes()
    with tarfile.open(file) as tar:
        return b"".join(tar.extractfile(member).read() for member in tar if member.isfile())


@pytest.mark.slow
def test_private_sources_install_and_no_output_holds_a_secret(tmp_path, monkeypatch):
    def run(*arguments, code):
        exit_code, said = forked(*arguments, **host)
        assert exit_code == code, said
        assert re.findall(".*MARK.*", said) == []
        return said

    www, project, out = tmp_path / "www", tmp_path / "project", tmp_path / "out"
    with forge(www, admits) as url:
        address = url.removeprefix("http://")
        wheel(www / "MARK0index0path/simple/tiny", version="999", code="def work(): pass")
        wheel(www / "MARK0index0path/simple/tiny", version="1000", code=LEAKS)
        wheel(www / "MARK0pip0conf0path/ofhost", name="ofhost")
        inner = wheel(www / "inner", name="inner").name
        requires = f"inner @ http://{LOGINS['/inner/']}@{address}/inner/{inner}"
        wheel(www / "direct", name="direct", requires=requires)
        commit(www / "repo.git", source("tiny", "def work(): pass"))
        index = f"http://{LOGINS['/MARK0pip0conf0path/']}@{address}/MARK0pip0conf0path"
        write(tmp_path, {"pip.conf": f"[global]\nindex-url = {index}"})
        text = MATRIX.format(host=address)
        tree = {f"tree/{name}": text for name, text in source("tiny", "def work(): pass").items()}
        commit(project, {"matrix.yaml": text, **SCENARIOS, **tree})
        git(project, "remote", "add", "origin", f"http://MARK0remote0token@{address}/none.git")
        host = {
            "PIP_CONFIG_FILE": tmp_path / "pip.conf",
            "DOCKER_HOST": f"tcp://someone:MARK0engine@{address}",
            "ftp_proxy": f"someone:MARK0proxy@{address}",
            "HUB_TOKEN": "MARK0of0the0host",
            "DB_PASSWORD": "MARK0-plain",
        }
        monkeypatch.chdir(project)
        local, release = ("--runner=local",), "--only=version=1000"

        run("plan", "--json", code=0)
        failures = run(
            "build", *local, "--only=library=refused", "--only=library=script", "-v", code=3
        )
        assert "cannot resolve absent" in failures
        assert "HUB_TOKEN=" in failures
        assert "DB_PASSWORD=" in failures
        write(project, {"matrix.yaml": text.partition("  refused:")[0]})
        run("lock", code=0)
        run("build", *local, f"--export={out}/bundle", code=0)
        run("build", *local, release, f"--dockerfiles={out}/files", code=0)
        run("run", *local, release, "--quick", f"--out={out}/run", code=1)
        run("report", f"{out}/run", f"--out={out}/report", code=1)
        assert "nor at origin" in run("compare", "absent", *local, code=2)
        write(project, {"scenarios/fails.py": None})
        run("compare", "HEAD", *local, "--tier=pr", f"--out={out}/compare", code=0)
        ends = ("--library=tiny", "--from=999", "--to=1000")
        assert "1000" in run("bisect", "scenarios/leaks.py", *local, release, *ends, code=0)
        places = (f"--results={out}", f"--out={out}/bug")
        explained = run(
            "explain", "scenarios/leaks.py", *local, release, "--locked", *places, code=1
        )
        assert "held where the lock has them" in explained

    written = [*out.rglob("*"), *project.glob("images/*")]
    assert "${KEY}" in next(out.glob("run/**/*.leakmatrix.json")).read_text()
    assert [
        f for f in written if "MARK" in f.name or (f.is_file() and b"MARK0" in contents(f))
    ] == []


@pytest.mark.slow
def test_a_refused_login_does_not_give_the_public_package_of_that_name(tmp_path, monkeypatch):
    wheel(tmp_path / "public/tiny")
    with forge(tmp_path, lambda path, _: path.startswith("/public")) as url:
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/public")
        (private,) = load(matrix(tmp_path, f"index: '{url}/private'")).cells
        with pytest.raises(BuildError, match="an index refuses the login"):
            plan.resolve(Recipe.of(private))


def test_a_lock_does_not_depend_on_a_secret_but_keeps_hidden_indexes_apart(tmp_path):
    def keys(token):
        library = f"{{package: torch, scenarios: idle.py, index: 'https://{token}@h/{token}/%s'}}"
        libraries = f"libraries: {{a: {library % 'rocm6.2.4'}, b: {library % 'rocm6.3.1'}}}"
        matrix(tmp_path, "").write_text(libraries)
        return [Recipe.of(each).key for each in load(tmp_path / "matrix.yaml").cells]

    assert keys("MARK0first") == keys("MARK0second")
    assert len(set(keys("MARK0first"))) == 2


def test_a_lock_that_was_keyed_by_a_secret_still_matches(tmp_path, capsys):
    requirement, index = "a @ https://me:MARK0login@h/a.whl", "https://h/MARK0path0token"
    project = load(matrix(tmp_path, f"package: none, with: '{requirement}', index: '{index}'"))
    key = Recipe.of(project.cells[0]).key
    path = lockfile.save(lockfile.Lock(bases={}, pins={key: plan.Pins(conda=())}), project)
    content = json.loads(path.read_text())
    # The key is the one that 0.2.0 gives.
    content["recipes"] = {"94fc3aecdd00c35c769c": content["recipes"][key] | {"pip": [requirement]}}
    path.write_text(json.dumps(content))
    assert lockfile.load(project).pins[key].pip == ("a @ https://h/a.whl",)
    assert "revoke" in capsys.readouterr().err


def test_a_private_key_among_the_certificates_stays_on_this_machine(tmp_path, monkeypatch):
    block = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format
    both = block("CERTIFICATE", "ours") + block("PRIVATE KEY", "MARK0key")
    monkeypatch.setenv("SSL_CERT_FILE", str(write(tmp_path, {"both.pem": both}) / "both.pem"))
    assert block("CERTIFICATE", "ours").encode() in certificates()
    assert b"MARK0key" not in certificates()


@pytest.mark.parametrize(
    ("name", "command"),
    [("images/matrix.lock", ["lock"]), ("bundle.json", ["build", "--runner=local", "--export=."])],
)
def test_another_programs_file_is_not_replaced(tmp_path, monkeypatch, capsys, name, command):
    matrix(write(tmp_path, {name: (theirs := '{"format": 1, "mine": []}')}), "package: none")
    monkeypatch.chdir(tmp_path)
    assert main(command) == 2
    assert name in capsys.readouterr().err
    assert (tmp_path / name).read_text() == theirs


def test_a_lock_of_ours_may_be_replaced_after_a_merge_conflict(tmp_path):
    project = load(matrix(tmp_path, "package: none"))
    path = lockfile.save(lockfile.Lock(bases={}, pins={}), project)
    path.write_text(path.read_text().replace(' "recipes"', '<<<<<<< HEAD\n "recipes"'))
    assert lockfile.check_replaceable(project) is None
