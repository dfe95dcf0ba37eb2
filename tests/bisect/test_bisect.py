"""What `bisect` walks along, and the whole command on a repository with a planted leak."""

import http.server
import json
from pathlib import Path

import pytest
from environments.projects import cell, commit, leakmatrix
from environments.servers import serving
from trees import git, write

from leakmatrix import cli
from leakmatrix.bisect import answers
from leakmatrix.bisect.bisection import Bisection
from leakmatrix.bisect.points import best_python, icd_points, points_between, series_starts
from leakmatrix.environments import conda
from leakmatrix.errors import UsageError
from leakmatrix.matrix.icds import Icd
from leakmatrix.model.meters import MIB
from leakmatrix.model.records import Finding, Identity, Outcome
from leakmatrix.results import ownership
from leakmatrix.runners.probing import Judged

PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """
import zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    name, information = "tiny-1.0-py3-none-any.whl", "tiny-1.0.dist-info/"
    compile(open("tiny.py").read(), "tiny.py", "exec")
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("tiny.py")
        wheel.writestr(information + "METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion:1.0")
        wheel.writestr(information + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr(information + "RECORD", "")
    return name
"""
PAGE = """
<a href="x">tiny-0.9.tar.gz</a>
<a href="x">tiny-1.0-cp311-cp311-manylinux2014_x86_64.manylinux2014_aarch64.whl</a>
<a href="x">tiny-1.0-cp312-cp312-win_amd64.whl</a>
<a href="x">tiny-1.2rc1-py3-none-any.whl</a>
<a href="x" data-yanked="">tiny-1.2-py3-none-any.whl</a>
<a href="x" data-requires-python="&gt;=3.11">tiny-1.10-py3-none-any.whl</a>
<a href="x" data-yanked="broken">tiny-2.0-py3-none-any.whl</a>
<a href="x">tiny-2.0.win32.exe</a>
"""


@pytest.fixture
def index(tmp_path, monkeypatch):
    write(tmp_path, {"simple/tiny/index.html": PAGE})
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "simple").as_uri())
    monkeypatch.setenv("LEAKMATRIX_CACHE", str(tmp_path / "cache"))


def along(*ends, package="tiny"):
    return points_between(package, ends, from_conda=False)


@pytest.mark.usefixtures("index")
def test_releases_are_in_order_with_the_yanked_and_without_candidates():
    points = along("latest", "1.0.0")
    assert [point.label for point in points] == ["1.0", "1.2 (yanked)", "1.10"]
    assert best_python(points) == "3.11"
    assert [point.name for point in along("1.2rc1", "1.2")] == ["1.2rc1", "1.2"]


@pytest.mark.usefixtures("index")
@pytest.mark.parametrize(
    ("package", "ends", "message"),
    [
        ("tiny", ("1.1", "2.0"), "no tiny 1.1; the nearest: 1.0, 1.2"),
        ("tiny", ("1.0", "1"), "are both 1.0"),
        ("tiny", ("1.0", "main"), "'main' is not a release"),
        ("tinny", ("1.0", "2.0"), "has no package tinny"),
    ],
)
def test_bad_ends_are_named(package, ends, message):
    with pytest.raises(UsageError, match=message):
        along(*ends, package=package)


@pytest.mark.usefixtures("index")
def test_commits_form_one_chain_through_a_merge(tmp_path):
    tree = tmp_path / "repository"
    root, main = commit(tree, {"a": "1"}), commit(tree, {"a": "2"})
    git(tree, "checkout", "-b", "side", root)
    side = [commit(tree, {"b": text}) for text in "12"]
    git(tree, "checkout", "main")
    git(tree, "merge", "side", "--message=merge")
    merge = git(tree, "rev-parse", "HEAD")
    assert [point.name for point in along(f"git+{tree}@main", root)] == [root, main, merge]
    assert [point.name for point in along(side[0], f"git+{tree}@main")] == [*side, merge]
    with pytest.raises(UsageError, match="is an ancestor of the other"):
        along(f"git+{tree}@side", main)
    with pytest.raises(UsageError, match="has no ref 'nowhere'"):
        along(f"git+{tree}@main", "nowhere")


@pytest.mark.usefixtures("index")
def test_with_no_start_it_goes_back_ten_series_and_tries_the_first_of_each(tmp_path):
    assert [point.name for point in along(None, "latest")] == ["1.0", "1.2", "1.10"]
    files = (f"many-1.{minor}.{patch}-py3-none-any.whl" for minor in range(14) for patch in "012")
    write(tmp_path, {"simple/many/index.html": "".join(f'<a href="x">{f}</a>' for f in files)})
    points = along(None, "1.12.1", package="many")
    assert (points[0].name, points[-1].name) == ("1.3.0", "1.12.1")
    assert [points[at].name for at in series_starts(points)][:2] == ["1.12.0", "1.11.0"]


def scripted(tmp_path, monkeypatch, capsys, outcome_of):
    """`bisect` with no range, over 1.0.0 to 1.9.3. Gives its JSON, its words and what it built."""
    files = (f"many-1.{minor}.{patch}-py3-none-any.whl" for minor in range(10) for patch in "0123")
    write(tmp_path, {"simple/many/index.html": "".join(f'<a href="x">{f}</a>' for f in files)})
    header = '# /// script\n# dependencies = ["many==1.2.2", "other"]\n# ///\n'
    file, cells = write(tmp_path, {"repro.py": header + "import numpy"}) / "repro.py", []

    def measure(self, cell, label):
        cells.append(cell)
        return Judged(identity=Identity(), outcomes=(outcome_of(label),))

    monkeypatch.setattr(Bisection, "_measure_cell", measure)
    assert cli.main(["bisect", str(file), "--library=many", "--runner=local", "--json"]) == 0
    out, err = capsys.readouterr()
    return json.loads(out), err, cells


@pytest.mark.usefixtures("index")
def test_a_leak_of_two_releases_in_forty_is_found_and_its_fix_named(tmp_path, monkeypatch, capsys):
    unsure = {"1.6.0"}  # the first time

    def outcome_of(version):
        if version in unsure:
            unsure.clear()
            return Outcome("repro", "inconclusive")
        found = (Finding("heap", 96, "bytes", 95, 97),) * (version in ("1.6.0", "1.6.1"))
        peaks = {"heap": int((10 + float(version[2:])) * MIB)}  # the imports grow
        verdict = "leak" if found else "clean"
        return Outcome("repro", verdict, findings=found, reach={"heap": 1}, peaks=peaks)

    answer, said, cells = scripted(tmp_path, monkeypatch, capsys, outcome_of)
    assert [change["after"] for change in answer["changes"]] == ["1.6.0", "1.6.2"]
    assert (answer["after"], answer["leaks"]) == ("1.6.2", "before")
    assert "repro stops leaking at many 1.6.2" in said
    assert answer["builds"] <= 16
    assert {cell.pip for cell in cells} == {("other", "numpy")}


@pytest.mark.usefixtures("index")
@pytest.mark.parametrize(
    "leaking", [["1.2.2"], ["1.7.1", "1.7.2", "1.7.3"]], ids=["pinned", "late"]
)
def test_a_leak_that_came_with_a_fix_is_found(tmp_path, monkeypatch, capsys, leaking):
    def outcome_of(version):
        found = (Finding("heap", 96, "bytes", 95, 97),) * (version in leaking)
        verdict, peaks = "leak" if found else "clean", {"heap": MIB}
        return Outcome("repro", verdict, findings=found, reach={"heap": 1}, peaks=peaks)

    answer, _, _ = scripted(tmp_path, monkeypatch, capsys, outcome_of)
    assert (answer["changes"][0]["after"], answer["before"]) == (leaking[0], leaking[-1])


@pytest.mark.usefixtures("index")
@pytest.mark.parametrize("verdict", ["clean", "inconclusive"])
def test_a_peak_that_rose_and_fell_is_found(tmp_path, monkeypatch, capsys, verdict):
    def outcome_of(version):
        size = 800 if "1.3.0" <= version < "1.4.1" else 100
        return Outcome("repro", verdict, reach={"heap": 1}, peaks={"heap": size * MIB})

    answer, said, _ = scripted(tmp_path, monkeypatch, capsys, outcome_of)
    sizes = [(c["after"], c["peak"]["before"], c["peak"]["after"]) for c in answer["changes"]]
    assert sizes == [("1.3.0", 100 * MIB, 800 * MIB), ("1.4.1", 800 * MIB, 100 * MIB)]
    assert answer["leaks"] is None
    assert "the heap peak rose from 100 MiB to 800 MiB (8.0 times) at many 1.3.0" in said
    assert ("Whether it leaks is open" in said) == (verdict == "inconclusive")
    assert [row["version"] for row in answer["results"]].count("1.3.0") == 2


class Index(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        files = [
            {"filename": name, "url": name, "hashes": {}, "upload-time": f"{day}T10:00:00Z"}
            for name, day in [
                (
                    "tiny-1.0-cp310-cp310-manylinux2014_x86_64.manylinux2014_aarch64.whl",
                    "2022-05-01",
                ),
                ("tiny-2.0-py3-none-any.whl", "2023-06-01"),
                ("tiny-3.0-py3-none-any.whl", "2024-06-01"),
                ("tiny-4.0-py3-none-any.whl", "2025-06-01"),
            ]
        ]
        self.send_response(200 if self.path == "/own/tiny/" else 403)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.end_headers()
        page = {"meta": {"api-version": "1.1"}, "name": "tiny", "files": files}
        self.wfile.write(json.dumps(page).encode())


@pytest.mark.usefixtures("index")
def test_an_old_release_gets_its_day_and_a_python_that_it_runs_on(monkeypatch):
    with serving(Index) as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{url}/forbids")
        points = points_between("tiny", ("1", "4"), from_conda=False, indexes=[f"{url}/own"])
    days = [point.cell(cell(), "tiny", dated=True).exclude_newer for point in points]
    assert days == [*(f"{day}-02T10:00:00Z" for day in ("2022-05", "2023-06", "2024-06")), None]
    assert [point.python("3.12") for point in points] == ["3.10", "3.11", "3.12", "3.12"]
    assert best_python(points) == "3.10"


@pytest.mark.usefixtures("index")
def test_an_index_without_upload_times_gives_the_dependencies_of_today():
    assert along("1.0", "1.10")[0].cell(cell(), "tiny", dated=True).exclude_newer is None


@pytest.mark.usefixtures("index")
def test_an_icd_has_the_versions_of_the_packages_in_its_row(monkeypatch):
    offered = {"old": ["1.0", "2.0", "2.5"], "new": ["2.0", "3.0"]}
    monkeypatch.setattr(conda, "records_of", lambda name: [(v, []) for v in offered[name]])
    icd = Icd(name="mine", conda=("new",), conda_before=(("2", ("old",)),))
    cells = [p.cell(cell(icd=icd), "mine", dated=True) for p in icd_points(icd, ("1.0", "latest"))]
    assert [each.icd.conda_specs[0] for each in cells] == ["old 1.0.*", "new 2.0.*", "new 3.0.*"]


@pytest.mark.slow
def test_it_finds_a_new_leak_and_then_a_larger_one(tmp_path):
    tree, commits = tmp_path / "my repository", []
    for number, size in enumerate([0, 1000, None, 1600]):
        work = f"KEPT.append(bytearray({size}))" if size else "pass"
        source = "(" if size is None else f"KEPT = [{number}]\ndef work(): {work}\n"
        commits.append(
            commit(tree, {"tiny.py": source, "pyproject.toml": PROJECT, "backend.py": BACKEND})
        )
    case = "import leakmatrix, tiny\n@leakmatrix.scenario(steps=200)\ndef case(): return tiny.work"
    file = write(tmp_path / "cases", {"case.py": case}) / "case.py"
    ownership.write({file.parent / "out/report.md": b"# A\n\n## Versions\n"})
    command = ["bisect", file, "--library=tiny", "--runner=local", f"--from=git+{tree}@main"]

    out, err = leakmatrix(*command, f"--to={commits[0]}", "--json", "--out", file.parent / "out")
    answer = json.loads(out)
    assert answer["changes"] == [
        {"before": commits[0], "after": commits[1], "meter": "heap"},
        {"before": commits[1], "after": commits[3], "meter": "heap"},
    ]
    assert [answer[key] for key in ("before", "after", "leaks")] == [*commits[:2], "after"]
    assert answer["builds"] == len({row["version"] for row in answer["results"]}) == 4
    assert f"{commits[2][:12]} (change): error: cannot build" in err
    for text in (answers.recall(file, "case"), (file.parent / "out/report.md").read_text()):
        assert f"case leaks more after {commits[1][:12]}" in text
        assert "cannot build" not in text

    released = json.loads((Path(__file__).parents[1] / "released/0.1.0/bisect.json").read_text())
    assert answer["format"] == released["format"]
    assert {key: type(answer[key]) for key in released} == {k: type(v) for k, v in released.items()}
    old, new = (next(r for r in d["results"] if r["verdict"] == "leak") for d in (released, answer))
    assert old.keys() <= new.keys()


def test_it_stops_when_both_ends_lack_a_module(tmp_path, monkeypatch, capsys):
    commits = [commit(tmp_path / "tree", {"a": str(number)}) for number in range(6)]
    file = write(tmp_path, {"case.py": "import absent"}) / "case.py"
    failure = Outcome("case", "error", reason="ModuleNotFoundError: No module named 'absent'")
    tried = set()

    def measure(self, cell, label):
        tried.add(label)
        return Judged(identity=Identity(), outcomes=(failure,))

    monkeypatch.setenv("LEAKMATRIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Bisection, "_measure_cell", measure)
    ends = [f"--from=git+{tmp_path / 'tree'}@main", f"--to={commits[0]}"]
    assert cli.main(["bisect", str(file), "--library=tiny", "--runner=local", *ends]) == 3
    said = "".join(capsys.readouterr())
    assert (len(tried), said.count("absent"), "--with PACKAGE" in said) == (2, 1, True)


def test_an_answer_that_0_2_0_kept_loses_what_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKMATRIX_CACHE", str(tmp_path / "cache"))
    file = write(tmp_path, {"test_it.py": ""}) / "test_it.py"
    lines = [
        "it%s leaks more after 1, by tiny 3",
        "  ?       2: error%s",
        "  after   3: 1 pool%s per step",
    ]
    answers.keep(file, "it", "\n".join(lines) % ("[word]", ": cannot\nread word", " (word)"))
    [kept] = (tmp_path / "cache/answers").iterdir()
    kept.rename(kept.with_name(kept.name.removeprefix("leakmatrix-")))
    assert answers.recall(file, "it") == "\n".join(lines) % ("", "", "")
