"""Whether a Python file is a program or holds scenarios, by its text: an import may never end."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterable, Iterator

STEP = "step"
LONGEST_WARM_UP = 10_000  # rounds of a bare `step()` at the top of a scenario file
IDLE = {"print", "sleep", "collect", "exit"}  # calls that are no work
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
LOOPS = (ast.For, ast.AsyncFor, ast.While, ast.ListComp, ast.SetComp, ast.DictComp)
GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


def is_notebook(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(".ipynb")


def is_program(path: str) -> bool:
    """A file that does nothing, or cannot be read, is none: its import says what is wrong."""
    if is_notebook(path):
        return True
    text = _Text(path)
    if text.never_ends():
        return True
    if any(each.marks_scenarios() for each in text.with_neighbours()):
        return False
    if text.has_step():
        return text.loops_on_import() or text.works_as_main()
    # Its scenarios may all be imported, from a folder that it first puts on the path.
    run = _run(n for n in text.imported + text.guarded if not ast.unparse(n).startswith("sys.path"))
    return any(isinstance(node, LOOPS) or _callee(node) not in {"", *IDLE} for node in run)


def parsed(path: str) -> ast.Module:
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(file.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


class _Text:
    def __init__(self, path: str) -> None:
        self.path, tree = path, parsed(path)
        self.nodes = list(ast.walk(tree))
        self.imported: list[ast.AST] = []  # what an import runs
        self.guarded: list[ast.AST] = []  # and what only `python FILE` does
        for node in tree.body:
            if isinstance(node, ast.If) and ast.unparse(node.test) in GUARDS:
                self.guarded += node.body
                self.imported += node.orelse
            else:
                self.imported.append(node)
        self.functions: dict[str, list[ast.AST]] = {}
        for each in self.nodes:
            if isinstance(each, FUNCTIONS):
                self.functions.setdefault(each.name, []).extend(each.body)

    def reached(self, start: Iterable[ast.AST], by_reference: bool = True) -> list[ast.AST]:
        """These nodes, and the file's functions that they call or hand on, but for the step."""
        found, seen = list(_run(start)), {STEP}
        for node in found:
            name = _name(node) if by_reference else _callee(node)
            if name in self.functions and name not in seen:
                seen.add(name)
                found += _run(self.functions[name])
        return found

    def never_ends(self) -> bool:
        """A set-up may fork a worker that never ends, or read until an exception ends its loop."""
        run = self.reached(self.imported, by_reference=False)
        if "fork" in map(_callee, run):
            return False
        tries = (node for node in run if isinstance(node, ast.Try))
        caught = (t for t in tries if _names(t.handlers, ast.Load) & {"EOFError", "StopIteration"})
        return any(map(_is_endless, {*run} - {*_run(caught)}))

    def with_neighbours(self) -> list[_Text]:
        texts, seen = [self], {self.path}
        for text in texts:
            for node in text.nodes:
                modules = [a.name for a in node.names] if isinstance(node, ast.Import) else []
                if isinstance(node, ast.ImportFrom) and node.module:
                    modules = [node.module, *(f"{node.module}.{a.name}" for a in node.names)]
                stems = (os.path.join(os.path.dirname(self.path), *m.split(".")) for m in modules)
                paths = {stem + end for stem in stems for end in (".py", "/__init__.py")} - seen
                seen |= paths
                texts += map(_Text, filter(os.path.isfile, paths))
        return texts

    def marks_scenarios(self) -> bool:
        names = {_name(node) for node in self.nodes}
        names |= {node.module or "" for node in self.nodes if isinstance(node, ast.ImportFrom)}
        return "leakmatrix" in names and bool(names & {"scenario", "sweep"})

    def has_step(self) -> bool:
        """Whether an import leaves a `step` that may be called with no arguments."""
        run = list(_run(self.imported))
        for node in run:
            if isinstance(node, FUNCTIONS) and node.name == STEP:
                needed = len(node.args.posonlyargs + node.args.args) - len(node.args.defaults)
                return bool(node.decorator_list) or not needed
        if any(_name(node) == "*" for node in run):
            return any(each.functions.get(STEP) for each in self.with_neighbours())
        bound = {node.asname or node.name for node in run if isinstance(node, ast.alias)}
        return STEP in bound | _names(run, ast.Store) and not self._step_is_a_number()

    def _step_is_a_number(self) -> bool:
        run = list(_run(self.imported + self.guarded))
        counters = [node.target for node in run if isinstance(node, (ast.For, ast.AugAssign))]
        for node in run:
            if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant):
                counters += node.targets if node.value.value is not None else []
        # A function that makes the step returns it, under that name.
        users = run if STEP in self.functions else self.reached(self.imported + self.guarded)
        called = {node.func for node in self.nodes if isinstance(node, ast.Call)}
        return STEP in _names(counters) or any(_is_step(n) and n not in called for n in users)

    def loops_on_import(self) -> bool:
        loops = (node for node in self.reached(self.imported) if isinstance(node, LOOPS))
        stepping = (loop for loop in loops if any(map(_is_step, self.reached([loop]))))
        return not all(map(self._is_warm_up, stepping))

    def works_as_main(self) -> bool:
        """Whether the main block does more than repeat the step, which is what we would do."""
        run = self.reached(self.guarded)
        read = _names(self.reached(self.functions.get(STEP, ())))
        read -= _names(self.functions.get(STEP, ()), ast.Store)
        calls = [node.value for node in run if isinstance(node, ast.Expr)]
        shown = {*calls, *_run(call for call in calls if _callee(call) == "print")}
        return any(isinstance(node, LOOPS) for node in run) and bool(
            read & _names(run, ast.Store)  # it sets the step up
            or {*map(_callee, calls)} - {"", STEP, *IDLE, *self.functions}
            or any(_callee(node) == STEP and node not in shown for node in run)  # keeps its result
            or any(map(_stores_into, run))
        )

    def _is_warm_up(self, loop: ast.AST) -> bool:
        if not (isinstance(loop, ast.For) and _callee(loop.iter) == "range"):
            return False
        names = _names([loop.iter])
        values = [n for n in self.imported if _names([n], ast.Store) & names]
        is_long = (
            isinstance(node, ast.Pow)
            or (isinstance(node, ast.Constant) and _number(node.value) > LONGEST_WARM_UP)
            for node in _run([loop.iter, *values])
        )
        return all(ast.unparse(line) == f"{STEP}()" for line in loop.body) and not any(is_long)


def _run(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All that runs with them, which the body of a function does not."""
    waiting = list(nodes)
    for node in waiting:
        yield node
        if not isinstance(node, (*FUNCTIONS, ast.Lambda)):
            waiting += ast.iter_child_nodes(node)


def _name(node: ast.AST) -> str:
    if isinstance(node, ast.alias):
        return node.name
    return str(getattr(node, "id", "") or getattr(node, "attr", ""))


def _names(nodes: Iterable[ast.AST], use: type = ast.expr_context) -> set[str]:
    return {n.id for n in _run(nodes) if isinstance(n, ast.Name) and isinstance(n.ctx, use)}


def _callee(node: ast.AST) -> str:
    return (_name(node.func) or "?") if isinstance(node, ast.Call) else ""


def _number(value: object) -> float:
    return value if isinstance(value, (int, float)) else 0


def _is_step(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == STEP and isinstance(node.ctx, ast.Load)


def _stores_into(node: ast.AST) -> bool:
    return isinstance(node, (ast.Subscript, ast.Attribute)) and isinstance(node.ctx, ast.Store)


def _is_endless(node: ast.AST) -> bool:
    if isinstance(node, ast.While):
        forever = isinstance(node.test, ast.Constant) and bool(node.test.value)
    else:
        forever = isinstance(node, ast.For) and _callee(node.iter) in ("count", "cycle")
    ways_out = (ast.Break, ast.Return, ast.Yield, ast.YieldFrom)
    return forever and not any(isinstance(inner, ways_out) for inner in _run([node]))
