"""A Jupyter notebook as a plain script, which does what "Run All" does and installs nothing."""

import ast
import inspect
import io
import re
import tempfile
import tokenize
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from leakmatrix.errors import UsageError
from leakmatrix.text import decode, one_line

CELL = "# %% cell "
INSTALL = "pass  # install: "

# The script's one argument is the notebook's folder. A kernel's workers do not run the cells again.
PRELUDE = """\
import importlib.machinery as _machinery, os as _os, subprocess as _subprocess, sys as _sys
_sys.path[0] = _sys.argv.pop() if _sys.argv[1:] else ""
__spec__ = _machinery.ModuleSpec("__main__", None)
_os.environ.setdefault("MPLBACKEND", "agg")
display = lambda *shown, **_: print(*shown)
get_ipython = lambda: type("Shell", (), {"__getattr__": lambda *_: lambda *_, **__: None})()
def _expand(line, names):
    import re
    value = lambda m: str({**globals(), **names}.get(m[1] or m[2], m[0]))
    return re.sub(r"\\$(\\w+)|\\{(\\w+)\\}", value, line)
def _shell(line, names, keep=False):
    done = _subprocess.run(_expand(line, names), shell=True, capture_output=keep, text=True)
    return done.stdout.splitlines() if keep else None
def _await(cell, _loops=[]):
    import ast, asyncio
    _loops[:] = _loops or [asyncio.new_event_loop()]
    above = "\\n" * (_sys._getframe(1).f_lineno - 1)
    code = compile(above + cell, __file__, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    _loops[0].run_until_complete(eval(code, globals()))
"""

_MAGIC = re.compile(r"(?P<indent>\s*)(?P<target>[\w, ]+=\s*)?(?P<sign>%(?=\w)|!+(?!=))(?P<rest>.*)")
_HELP = re.compile(r"(\s*)(\?+[\w.*]*|[\w.*]+\?+)\s*")
_INSTALLS = re.compile(
    r"\b(pip[\d.]*|uv|conda|mamba|micromamba|apt|apt-get)\b.* (install|uninstall|add|update)\b"
)
_AROUND_CODE = {"time", "timeit", "capture", "prun", "memit", "mprun", "lprun", "px"}
_NO_CODE = {"html", "markdown", "latex", "javascript", "js", "svg"}
_OPTIONS = re.compile(r"^(-[nrpflsTD] ?[\w.]+ +|-[a-z] +)*")


def source_of(file: Path) -> str:
    """Each cell keeps its lines, below a comment with its number. Raises UsageError."""
    import nbformat  # slow

    try:
        # Not `reads`, which refuses a notebook for the parts that we do not use.
        book = nbformat.from_dict(nbformat.reader.parse_json(saved := decode(file.read_bytes())))
        if book.get("nbformat") != 4:
            with warnings.catch_warnings(action="ignore"):
                book = nbformat.reads(saved, 4)
        language = book.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = {n: "".join(c.source) for n, c in enumerate(book.cells, 1) if c.cell_type == "code"}
        if not language.lower().startswith("python"):
            raise UsageError(f"{file.name} is a notebook in {one_line(language)}, not in Python")
        for n, cell in enumerate(book.cells, 1):
            if cell.cell_type not in ("code", "markdown", "raw"):  # its code would be passed over
                raise UsageError(f"{file.name}, cell {n}: unknown cell_type {cell.cell_type!r}")
        parts = [f"{CELL}{n}\n{_cell(text, f'{file.name}, cell {n}')}" for n, text in cells.items()]
    except (OSError, ValueError, AttributeError, TypeError, nbformat.ValidationError) as error:
        why = (
            error.strerror
            if isinstance(error, OSError)
            else error.__cause__ or "it has no list of cells"
        )
        raise UsageError(f"{file.name} is not a notebook that can be read: {why}") from error
    # Only a file's first statement may be one of these.
    future = re.compile(r"^from __future__ import [\w, ]+$", re.M)
    text = "\n".join(parts)
    return "\n".join([*future.findall(text), PRELUDE + future.sub("", text), ""])


@contextmanager
def as_script(file: Path) -> Iterator[Path]:
    """Run it as `python SCRIPT FOLDER_OF_THE_NOTEBOOK`."""
    with tempfile.TemporaryDirectory(prefix="leakmatrix-") as folder:
        script = Path(folder, f"{file.name}.py")
        script.write_text(source_of(file), "utf-8", "replace")
        yield script


def in_cells(text: str, script: Path) -> str:
    """The text with each line of the script named as the notebook has it."""

    def place(found: re.Match[str]) -> str:
        above = script.read_text("utf-8").split("\n")[: int(found[1])][::-1]
        marks = ((n, line) for n, line in enumerate(above) if line.startswith(CELL))
        cell = next((f", cell {line.removeprefix(CELL)}, line {n}" for n, line in marks), "")
        return script.stem + cell

    path = rf'(?:"[^"\n]*/)?{re.escape(script.name)}(?::|", line )(\d+)'
    return re.sub(path, place, text).replace(script.name, script.stem)


def in_script(place: str, script: Path) -> str:
    """The reverse, for one line."""
    if not (found := re.fullmatch(rf"{re.escape(script.stem)}, cell (\d+), line (\d+)", place)):
        return place
    start = script.read_text("utf-8").split("\n").index(CELL + found[1]) + 1
    return f"{script.name}:{start + int(found[2])}"


def _cell(text: str, place: str) -> str:
    lines = text.replace("\r\n", "\n").split("\n")
    first = next((n for n, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), 0)
    while found := re.fullmatch(r"\s*%%(\w+)\s*(.*)", lines[first]):
        if found[1] not in _AROUND_CODE:
            body = "\n".join(lines[first + 1 :]) + "\n"
            return "\n" * first + _foreign(found[1], found[2].split(), body, place)
        lines[first] = _OPTIONS.sub("", f"{found[2]} ") if found[1] == "timeit" else ""
        first = min(first + 1, len(lines) - 1)
    margin = re.match(r"[ \t]*", lines[first])  # IPython takes a cell that is indented as a whole
    lines = [line.removeprefix(margin[0] if margin else "") for line in lines]
    for at, line in enumerate(lines):
        if (_MAGIC.match(line) or _HELP.fullmatch(line)) and _is_complete(lines[:at]):
            for more in range(at + 1, len(lines)):
                if line.endswith("\\"):
                    line, lines[more] = f"{line[:-1]} {lines[more]}", ""
            lines[at] = _line(line)
    code = "\n".join(lines)
    return f"_await({code!r})" + "\n" * (len(lines) - 1) if _awaits(code) else code


def _foreign(magic: str, words: list[str], body: str, place: str) -> str:
    """A cell whose body is not Python."""
    if magic in _NO_CODE:
        return ""
    if magic in ("writefile", "file") and words:
        mode = "a" if {"-a", "--append"} & {*words} else "w"
        return f"with open({words[-1]!r}, {mode!r}, encoding='utf-8') as _: _.write({body!r})"
    if shell := words if magic == "script" else [magic] * (magic in ("bash", "sh")):
        lines = body.replace("\\\n", " ").split("\n")
        script = "\n".join(":" if _INSTALLS.search(line) else line for line in lines)
        run = f"_subprocess.run({shell[:1]!r}, input={script!r}, text=True)"
        return "\n".join([run, *(INSTALL + line for line in lines if _INSTALLS.search(line))])
    raise UsageError(f"{place}: %%{magic} needs IPython; put what it makes into a module")


def _line(line: str) -> str:
    """A magic that changes nothing in the program, such as %matplotlib, is left out."""
    if not (found := _MAGIC.match(line)):
        return _HELP.sub(r"\1pass", line)
    rest, target = found["rest"].strip(), found["target"] or ""
    magic, _, words = (part.strip() for part in rest.partition(" "))
    if found["sign"] == "%" and magic in _AROUND_CODE:
        code = words if magic == "time" else _OPTIONS.sub("", words)
        plain = found["indent"] + target + (code or "None")
        return _line(plain) if _MAGIC.match(code) else plain
    if _INSTALLS.search(rest):
        return found["indent"] + INSTALL + rest
    if found["sign"] != "%" or magic in ("ls", "mkdir", "cp", "mv", "rm", "cat"):
        code = f"_shell({rest!r}, locals(), {bool(target)})"
    elif magic == "cd":
        code = f"_os.chdir(_os.path.expanduser(_expand({words!r}, locals())))"
    elif magic in ("env", "set_env") and (pair := re.fullmatch(r"(\w+)\s*[= ]\s*(.*)", words)):
        code = f"_os.environ.update({{{pair[1]!r}: _expand({pair[2]!r}, locals())}})"
    elif magic == "run" and (argv := _OPTIONS.sub("", words).split()):
        run = f"__import__('runpy').run_path({argv[0]!r}, globals(), '__main__')"
        code = (
            f"_sys.argv = {argv!r}; globals().update({run}, __file__=__file__, __spec__=__spec__)"
        )
    else:
        code = "None"
    return found["indent"] + target + code


def _is_complete(lines: list[str]) -> bool:
    """Whether the next line starts a statement: inside brackets or a text, `%` is no magic."""
    try:
        list(tokenize.generate_tokens(io.StringIO("\n".join([*lines, ""])).readline))
    except (tokenize.TokenError, SyntaxError):
        return False
    return True


def _awaits(code: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            made = compile(code, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError):
        return False
    return bool(made.co_flags & inspect.CO_COROUTINE)
