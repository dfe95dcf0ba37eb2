"""The manual's links lead somewhere, and its examples do what it shows.

| a block of     | is                                                                        |
|----------------|---------------------------------------------------------------------------|
| `python NAME`  | saved under that name, for the commands of every page                     |
| `console`      | run. Each line shown must be printed, in that order, with any figures     |
| `console slow` | only parsed, as `sh` is: it needs a GPU, a long build or a user's project |
| `yaml`         | loaded, if it is a matrix                                                 |
"""

import ast
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import jsonschema
import pytest
import yaml

from leakmatrix import cli
from leakmatrix.commands._options import matching
from leakmatrix.matrix import keys, loader, schema
from leakmatrix.matrix.matcher import Filter, value_matches
from leakmatrix.matrix.scenario_names import names_in
from leakmatrix.model.meters import METERS

ROOT = Path(__file__).parents[1]
PATTERNS = ("*.md", "docs/*.md", "scenarios/**/*.md", "benchmarks/**/README.md", "*/README.md")
PAGES = sorted(
    {p for each in PATTERNS for p in ROOT.glob(each) if "/." not in f"/{p.relative_to(ROOT)}"}
)
FENCE = re.compile(r"(?ms)^ *```(\w*) ?(\S*)\n(.*?)^ *```$")
FIGURE = re.compile(r"\d[\d,]*(?:\.\d+)?(?: (?:[KMGT]i)?B\b)?")


class Block(NamedTuple):
    page: Path
    kind: str
    label: str
    text: str


BLOCKS = [Block(page, *found) for page in PAGES for found in FENCE.findall(page.read_text())]


def name_of(value):
    page = value.page if isinstance(value, Block) else value
    return str(page.relative_to(ROOT)) if isinstance(page, Path) else " ".join(value)[:60]


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(folder, link, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)(.*?)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page.parent, link, page)] == []


def test_the_pages_that_code_names_exist():
    kinds = ("*.py", "*.c", "*.j2", "*.y*ml", "*.js", "*.html")
    folders = ("src", "scenarios", "benchmarks", "hunt", "images", ".github")
    files = [f for kind in kinds for top in folders for f in (ROOT / top).rglob(kind)]
    named = {
        link
        for file in (*files, *ROOT.glob("*.y*ml"))
        for link in re.findall(r"\b(?:docs|scenarios)/[\w/-]+\.md(?:#[\w-]+)?", file.read_text())
    }
    assert named
    assert [link for link in named if not leads_somewhere(ROOT, link)] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [p.name for p in ROOT.glob("docs/*.md") if f"(docs/{p.name}" not in readme] == []


def commands():
    """The arguments of each call of leakmatrix, in a block or within a sentence."""
    lines = [line for b in BLOCKS if b.kind in ("sh", "console") for line in b.text.splitlines()]
    calls = [
        m[1] for line in lines if (m := re.match(r" *(?:\$ |\w+=\S+ \S*)?leakmatrix (.*)", line))
    ]
    for page in ROOT.glob("docs/*.md"):
        calls += re.findall(r"`leakmatrix ([a-z]+ [^`]*)`", prose(page))
    words = (shlex.split(call.partition(" > ")[0], comments=True) for call in calls)
    return sorted({tuple(each) for each in words if not {"ARGS", "..."} & set(each)})


@pytest.mark.parametrize("words", commands(), ids=name_of)
def test_a_command_parses_and_its_filters_select_something_in_our_matrix(words):
    args = cli.parse(words)
    for terms in filter(None, (getattr(args, "only", ()), getattr(args, "require", ()))):
        cells = matching(loader.load(ROOT / (args.file or "matrix.yaml")).cells, terms, "--only")
        paths = {path for cell in cells for path in cell.scenarios}
        names = {n for path in paths for file in (path, *path.glob("*.py")) for n in names_in(file)}
        for pattern in Filter.parse(terms).scenarios:
            assert any(value_matches("scenario", pattern, name) for name in names)


@pytest.mark.parametrize("block", [b for b in BLOCKS if b.kind == "python"], ids=name_of)
def test_python_parses_and_imports_what_we_have(block):
    for node in ast.walk(ast.parse(block.text)):
        if isinstance(node, ast.ImportFrom) and node.module == "leakmatrix":
            assert {each.name for each in node.names} <= set(sys.modules["leakmatrix"].__all__)


@pytest.mark.parametrize(
    "block", [b for b in BLOCKS if b.kind == "yaml" and "libraries:" in b.text], ids=name_of
)
def test_a_matrix_loads_and_fits_the_schema(block, tmp_path):
    (tmp_path / "scenarios").symlink_to(ROOT / "scenarios")
    (tmp_path / "test").mkdir()
    (tmp_path / "test/test_a.py").write_text("def test_a(): pass\n")
    (tmp_path / "pyproject.toml").write_text("[project]\nname = 'pyopencl'\n")
    (tmp_path / "matrix.yaml").write_text(block.text)
    assert loader.load(tmp_path / "matrix.yaml").cells
    stored = Path(schema.__file__).with_suffix(".json").read_text()
    jsonschema.validate(yaml.safe_load(block.text), yaml.safe_load(stored))


def shape(text):
    """A text without what differs between runs and terminals: its figures and its line breaks."""
    return FIGURE.sub("N", " ".join(text.split()))


@pytest.mark.parametrize(
    "block", [b for b in BLOCKS if b.kind == "console" and not b.label], ids=name_of
)
def test_a_command_prints_what_is_shown(block, tmp_path):
    for file in (each for each in BLOCKS if each.kind == "python" and each.label):
        (tmp_path / file.label).write_text(file.text)
    command, *shown = block.text.splitlines()
    printed = subprocess.run(
        shlex.split(command.removeprefix("$ ")),
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    ).stdout
    rest = shape(printed)
    for part in filter(None, (shape(part) for line in shown for part in line.split("..."))):
        assert part in rest, printed
        rest = rest.partition(part)[2]


def test_every_command_key_and_meter_is_documented():
    def missing(names, page):
        text = (ROOT / page).read_text()
        return [name for name in names if f"`{name}`" not in text]

    kinds = keys.MatrixKeys, keys.LibraryKeys, keys.SuiteKeys, keys.DriverKeys, keys.KnownLeakKeys
    assert missing(cli.COMMANDS, "docs/commands.md") == []
    assert missing([key for kind in kinds for key in kind.types()], "docs/matrix.md") == []
    icd_keys = re.findall(r"[\w-]+", (ROOT / "images/icds.yaml").read_text())
    assert set(keys.IcdKeys.types()) <= set(icd_keys)
    table = prose(ROOT / "docs/method.md").partition("| meter |")[2].partition("\n\n")[0]
    rows = [row.split("|")[1:3] for row in table.splitlines()[2:]]
    resources = {
        m: resource.strip() for names, resource in rows for m in re.findall("`(.*?)`", names)
    }
    assert resources == {meter: row.resource for meter, row in METERS.items()}
