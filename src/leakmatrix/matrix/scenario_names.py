"""What a file's text tells of its scenarios. Only a cell can run it, and so know them all."""

import ast
import threading
from pathlib import Path

from leakmatrix.probe.sources.recognition import parsed

_parsing = threading.Lock()  # the filters of warnings are the whole process's


def names_in(file: Path) -> set[str]:
    """Each name that a scenario or a test of the file may have, as far as the text spells it."""
    names = {file.stem}
    waiting: list[ast.AST] = [_parsed(file)]
    while waiting:  # through all that is not inside a function or a class
        node = waiting.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
            names.update(key for inner in ast.walk(node) for key in _keys(inner))
            continue
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        names.update(_keys(node))
        waiting += ast.iter_child_nodes(node)
    return names


def functions_in(file: Path) -> list[str]:
    return [node.name for node in ast.walk(_parsed(file)) if isinstance(node, ast.FunctionDef)]


def _keys(node: ast.AST) -> list[str]:
    """Those of a table such as `sweep` takes."""
    keys = node.keys if isinstance(node, ast.Dict) else []
    return [key.value for key in keys if isinstance(key, ast.Constant) and type(key.value) is str]


def _parsed(file: Path) -> ast.Module:
    """A file that we cannot read shows nothing. Its cell may have a newer Python, or says why."""
    with _parsing:
        return parsed(str(file))
