"""A marker is planted wherever a matrix can hold a secret, rightly written or not."""

import traceback

import pytest

from leakmatrix import secret
from leakmatrix.cli import main
from leakmatrix.errors import UsageError

MARKER = "hunter2x"
LIBRARY = "libraries:\n  lib:\n    scenarios: scenarios\n    "


@pytest.mark.parametrize(
    "lines",
    [
        "env: TOKEN=MARKER",
        "env: [TOKEN=MARKER]",
        "env: {TOKEN=MARKER}",
        "env: {TOKEN: a,-MARKER}",
        "env: {TOKEN: !MARKER }",
        "env: {TOKEN: *MARKER}",
        "env: {TOKEN: @MARKER}",
        "env: {TOKEN: 'MARKER}",
        "env: {TOKEN:MARKER, TOKEN:MARKER}",
        "env:\n    TOKEN=MARKER: 1",
        "variants: {TOKEN: MARKER}",
        "index: example.org/MARKER/simple",
        "with: a b @ https://me:MARKER@example.org/a.whl",
        "with: https:/me:MARKER@example.org/a.whl",
        "build-with: https://example.org/a.whl?key=MARKER",
        "conda-with: https://example.org/t/MARKER/channel::a",
        "package: git+https://MARKER@example.org/a",
        "versions: https://MARKER@example.org/a.whl",
        "versions: [git+https://MARKER@example.org/a, git+https://MARKER@example.org/a]",
        "against: {a: git+ftp://me:MARKER@example.org/a}",
        "base-image: me:MARKER@example.org/image",
        "\nexclude: {version: git+https://MARKER@example.org/a}",
        "\nknown-leaks: {scenario: loop, link: 'https://MARKER@example.org/1'}",
    ],
)
def test_no_error_repeats_it(load_text, lines):
    with pytest.raises(UsageError, match=r"^matrix.yaml:\d") as raised:
        load_text(LIBRARY + lines.replace("MARKER", MARKER))
    assert MARKER not in "".join(traceback.format_exception(raised.value))


def test_only_reveal_gives_it_and_filters_still_match(load_text, capsys):
    source = f"git+https://{MARKER}@example.org/a@main"
    lines = [
        f"versions: [{source}, {source}2]",
        f"against: {{other: '{source}'}}",
        f"with: a @ https://me:{MARKER}@example.org/a.whl",
        f"build-with: a @ https://example.org/a.whl?key={MARKER}",
        f"index: https://me:{MARKER}@example.org/simple",
        f"env: {{A: {MARKER}}}",
        f"variants: {{one: {{B: {MARKER}}}}}\nexclude: {{version: {source}2}}",
    ]
    matrix = load_text(LIBRARY + "\n    ".join(lines))
    [cell] = matrix.cells
    urls = [package.source.url for package in cell.packages]
    held = [*urls, *cell.pip, *cell.build_with, *cell.index, *cell.env.values()]
    assert [MARKER in secret.reveal(each) for each in held] == [True] * 7
    assert main(["plan", "--json", "--only", f"version={source}"]) == 0
    assert MARKER not in repr(matrix) + str(capsys.readouterr())
