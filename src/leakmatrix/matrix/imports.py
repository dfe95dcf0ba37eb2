"""What a scenario file or a program imports."""

import ast
import importlib.util
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.matrix import notebook
from leakmatrix.probe.sources.recognition import is_notebook

# By module. Any other module's name may belong to a stranger's package, so none is guessed.
PACKAGES = {
    **{name: name for name in ("h5py", "numpy", "pandas", "pyarrow", "pyopencl", "scipy")},
    "PIL": "pillow",
}
OPENCL_USERS = {"arraycontext", "loopy", "pyopencl", "tinygrad"}  # they get an ICD unasked


def source_of(file: Path) -> str:
    """The Python of a script or a notebook."""
    if is_notebook(file):
        return notebook.source_of(file)
    try:
        return importlib.util.decode_source(file.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{file} is not a Python file: {error}") from error


def parse(file: Path) -> ast.Module:
    try:
        return ast.parse(source_of(file), str(file))
    except (SyntaxError, ValueError) as error:
        why = getattr(error, "msg", error) if is_notebook(file) else error
        raise UsageError(f"{file} is not a Python file: {why}") from error


def imported(file: Path) -> tuple[set[str], set[Path]]:
    """The top-level modules that it and its neighbours import, and those neighbours' files."""
    modules: set[str] = set()
    files, waiting = {file}, [file]
    while waiting:
        for node in ast.walk(parse(waiting.pop())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module]
            for name in (name.partition(".")[0] for name in names):
                beside = {*file.parent.glob(f"{name}.py"), *file.parent.glob(f"{name}/**/*.py")}
                if not beside - {file}:
                    modules.add(name)
                waiting += beside - files
                files |= beside
    return modules, files - {file}
