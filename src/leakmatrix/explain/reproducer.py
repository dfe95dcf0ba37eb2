"""A scenario as a script that shows its growth with the standard library alone.

The script holds the scenario's source and no other file of the user's, since any may hold a secret.
"""

import ast
import io
import os
import re
import tempfile
import tokenize
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from leakmatrix import secret
from leakmatrix.errors import LeakmatrixError
from leakmatrix.explain.explanation import Explanation, steps_to_show
from leakmatrix.explain.render import render
from leakmatrix.matrix.imports import imported, parse, source_of
from leakmatrix.matrix.suites import root_of
from leakmatrix.model.meters import CUDA, DEVICE_MEMORY, row_of
from leakmatrix.probe.worker import pools
from leakmatrix.runners.probing import Place

NAME = "reproduce.py"
POOLS = "pool_readers.py"
ROWS = 10
LOST_BLOCKS = 200  # the script reads bytes, and malloc's caches hide the first few dozen blocks


@dataclass(frozen=True, kw_only=True)
class Reproducer:
    files: dict[str, str]  # by name
    needs: list[str]  # the user's files that it reads
    output: str | None  # when it was tried; empty if it failed. A program is not tried

    @classmethod
    def tried(cls, place: Place, explanation: Explanation, *, is_test: bool) -> Self:
        file, root = Path(explanation.outcome.file), place.launcher.root
        if explanation.outcome.is_watched:
            _, source = _source(file, explanation.outcome.scenario, is_whole=True)
            return cls(files={NAME: f"{source}\n"}, needs=_neighbours(file), output=None)
        if place.job.tools:
            variables = {**place.variables, "PYTHONPATH": root + place.job.tools}
            place = replace(place, variables=variables)
        with tempfile.TemporaryDirectory(prefix="leakmatrix-") as folder:
            for name, text in files_for(explanation, is_test, trial=f"{root}{file}").items():
                Path(folder, name).write_text(text, "utf-8")
            try:
                output = place.script(Path(folder, NAME))
            except LeakmatrixError:  # whose text is the program's
                output = ""
        case = re.search(r"^case (\d+)$", output, re.M)
        return cls(
            files=files_for(explanation, is_test, case=int(case[1]) if case else 0),
            needs=[str(file.relative_to(root_of(file)))] if is_test else _neighbours(file),
            output="\n".join(output.splitlines()[-ROWS - 2 :]),
        )


def files_for(
    explanation: Explanation, is_test: bool, *, trial: str | None = None, case: int = 0
) -> dict[str, str]:
    """A `trial` knows the scenario's path and a test's parameters, so it is never written out."""
    leak, file = explanation.outcome, Path(explanation.outcome.file)
    meters = {finding.meter for finding in leak.findings}
    name, bracket, parameters = leak.scenario.partition("::")[2].partition("[")
    # A row has `device` and no addresses, where the test's id has this machine's.
    pattern = ".*".join(map(re.escape, re.split("device|(?=>)", parameters)))
    lost = [LOST_BLOCKS / f.per_step for f in leak.findings[:1] if f.meter == "blocks"]
    future, source = ("", "") if is_test else _source(file, leak.scenario)
    script = render(
        "reproduce.py.j2",
        future=future,
        source=source,
        original=not is_test and _neighbours(file) and _in_project(file),
        stand_in=not is_test and "leakmatrix" in imported(file)[0],
        scenario=leak.scenario,
        test=is_test and f"{trial or file.relative_to(root_of(file))}::{name}",
        case=case,
        trial=trial,
        pattern=f"::{re.escape(name + bracket)}{pattern}$",
        steps=max(1, steps_to_show(leak) // ROWS, *(round(n / ROWS) for n in lost)) * ROWS,
        collect=leak.findings[0].kind == "growth",
        device=any(row_of(meter).resource in (DEVICE_MEMORY, CUDA) for meter in meters - {"pool"}),
        heap=not explanation.in_program,  # the script could read only its own
        pools="pool" in meters,
    )
    readers = {POOLS: Path(pools.__file__).read_text("utf-8")} if "pool" in meters else {}
    return {NAME: script, **readers}


def _in_project(file: Path) -> str:
    """Its path from the current folder, with nothing of what lies above that."""
    return str(file.relative_to(Path.cwd())) if file.is_relative_to(Path.cwd()) else file.name


def _source(file: Path, scenario: str, *, is_whole: bool = False) -> tuple[str, str]:
    """The imports that must come first, and the rest with no `__main__` block or known secret."""
    lines = source_of(file).split("\n")
    future = ""
    for node in () if is_whole else reversed(parse(file).body):
        is_main = isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
        if is_main or getattr(node, "module", None) == "__future__":
            future += "" if is_main else f"{ast.unparse(node)}\n"
            kept = [*map(ast.unparse, getattr(node, "orelse", ()))]
            lines[node.lineno - 1 : node.end_lineno] = kept
    source = "\n".join(lines).strip()
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    names = {token.string for token in tokens if token.type == tokenize.NAME}
    hidden = ast.unparse(_ReadSecrets({scenario, *names}).visit(ast.parse(source)))
    if hidden != ast.unparse(ast.parse(source)):
        return future, hidden  # which has no comments
    for comment in (token.string for token in tokens if token.type == tokenize.COMMENT):
        source = source.replace(comment, secret.mask(comment))
    return future, source


@dataclass
class _ReadSecrets(ast.NodeTransformer):
    """Makes a string that holds a variable's value read the variable, so that the loop runs."""

    shown: set[str]  # words that the report holds anyway

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(node.value, str | bytes) or node.value in self.shown:
            return node
        if (masked := secret.mask(text := os.fsdecode(node.value))) == text:
            return node
        value = os.fsencode(masked) if isinstance(node.value, bytes) else masked
        code = f"__import__('os').path.expandvars({value!r})" if "${" in masked else repr(value)
        return ast.parse(code, mode="eval").body

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        parts = map(self.visit, node.values)
        return ast.JoinedStr(
            [ast.FormattedValue(p, -1, None) if isinstance(p, ast.Call) else p for p in parts]
        )


def _neighbours(file: Path) -> list[str]:
    """What lies beside the scenario, and is imported or named by it or by what it imports."""
    helpers = imported(file)[1]
    nodes = (node for each in (file, *helpers) for node in ast.walk(parse(each)))
    texts = (n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
    named = {part for text in texts for part in text.split("/")}
    named |= {helper.relative_to(file.parent).parts[0] for helper in helpers}
    return sorted(path.name for path in file.parent.iterdir() if path.name in named - {file.name})
