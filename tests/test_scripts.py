"""The benchmarks and the hunt's scripts are seldom run, so a rename would break them unseen."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("pattern", ["benchmarks/*.py", "hunt/**/*.py"])
def test_what_they_import_from_leakmatrix_exists(pattern):
    imports = [
        (file, node)
        for file in ROOT.glob(pattern)
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("leakmatrix")
    ]
    assert imports
    for file, node in imports:
        exec(compile(ast.Module([node], []), file, "exec"), {})
