"""matrix.yaml as people really save it, and as nobody should."""

import codecs
import unicodedata

import pytest

from leakmatrix.errors import UsageError
from leakmatrix.matrix.loader import load

CLEAN = """\
# café
icds: [pocl-pthreads@6.0]
libraries:
  lib:
    versions: [1.10, latest]
    scenarios: [scenarios/loop.py]
"""

SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "document markers": f"---\n{CLEAN}...\n---\n",
    "letter case": CLEAN.replace("icds: [pocl", "ICDs: [PoCL").replace("latest", "Latest"),
    "one value for a list": CLEAN.replace("[pocl-pthreads@6.0]", "pocl-pthreads@6.0"),
    "backslashes": CLEAN.replace("scenarios/", ".\\scenarios\\"),
    "empty sections": CLEAN + "exclude:\nknown-leaks: ~\ndrivers: {}\n",
    "anchors and merge keys": """
        x-old: &old [1.10]
        .first: &first {scenarios: scenarios/loop.py, versions: 0.1}
        .second: &second {scenarios: nowhere}
        icds: [pocl-pthreads@6.0]
        libraries:
          lib:
            versions: [*old, latest]
            <<: [*first, *second]
    """,
}

LAUGHS = "x-0: &a0 [a, a]\n" + "".join(
    f"x-{n}: &a{n} {{l: *a{n - 1}, r: *a{n - 1}}}\n" for n in range(1, 40)
)
MANY = list(range(400))

REFUSED = {
    "empty": ("# nothing\n", "is empty"),
    "a list": ("- icds", ":1: expected lines of the form"),
    "tabs": (CLEAN.replace("    v", "\tv"), ":5: .*not tabs"),
    "no-break space": (CLEAN.replace("icds: ", "icds:\xa0"), ":2: .*no-break space"),
    "fence": (f"```yaml\n{CLEAN}```\n", ":1: .*Markdown fence"),
    "control character": (CLEAN + "\x07", r":7: .*U\+0007"),
    "escaped NUL": (CLEAN + 'python: "\\0"', r":7: .*U\+0000"),
    "cut off": (CLEAN[:-5], "not valid YAML.*from line 6"),
    "two documents": (f"{CLEAN}---\n{CLEAN}", ":9: a second YAML document"),
    "bare >=": (CLEAN + "exclude:\n  version: >=1\n", ":8: .*in quotes"),
    "bare !=": (CLEAN + "exclude:\n  version: !=1\n", ":8: .*in quotes"),
    "alias of itself": ("icds: &a [*a]", ":1: .*alias's anchor"),
    "aliases that double": (LAUGHS, "limit of 200,000 values"),
    "aliases of a long text": (f"x-a: &a {'a' * 10**5}\nicds: [{'*a, ' * 300}]", "200,000 values"),
    "deep": ("icds: " + "[" * 30, "limit of 20 levels"),
    "very deep": ("icds: " + "[" * 100_000, "nest"),
    "large": (CLEAN + "#" * (1 << 20), "limit of 1 MiB"),
    "too many cells": (
        CLEAN.replace("[1.10, latest]", str(MANY)) + f"    against: {{a: {MANY}}}",
        "160,000 cells, more than the limit of 100,000",
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_gives_the_clean_result(load_text, form):
    assert load_text(SAVED[form]) == load_text(CLEAN)


@pytest.mark.parametrize("form", REFUSED)
def test_names_the_cause(load_text, form):
    text, message = REFUSED[form]
    with pytest.raises(UsageError, match=f"^matrix.yaml.*{message}"):
        load_text(text)


def test_spaces_and_accents_in_paths_in_either_normal_form(load_text, project):
    folder = project / unicodedata.normalize("NFD", "mes scénarios")
    folder.mkdir()
    matrix = load_text(CLEAN.replace("scenarios/loop.py", "mes scénarios"))
    assert matrix.cells[0].scenarios == (folder,)


def test_paths_start_from_where_a_linked_project_really_lies(project):
    (project / "deep/real").mkdir(parents=True)
    (project / "link").symlink_to("deep/real")
    (project / "link/matrix.yaml").write_text(CLEAN.replace("scenarios/", "../../scenarios/"))
    assert load("link/matrix.yaml").cells[0].scenarios == (project / "scenarios/loop.py",)


@pytest.mark.parametrize("name", ["absent.yaml", "scenarios"])
def test_a_file_that_cannot_be_read(project, name):
    with pytest.raises(UsageError, match=f"cannot read {name}"):
        load(name)
