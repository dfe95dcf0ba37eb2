"""Switches off each of the verdict's conditions and numbers in turn, and says what gets worse.

The cases are the scripted ones of the tests, the traces of the labelled workloads, and a few seeds
of verdict_rates. A condition is an operand of `and` or `or`, or a test that has neither. It is
switched off by giving it the value that leaves the decision to the others. A number of numbers.py
is made 8 times larger, then 8 times smaller. See README.md.
"""

import argparse
import ast
import importlib
import itertools
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src/leakmatrix/probe/verdict"
FACTOR = 8
SLOWER = 1.1  # times the simulated seconds of the cases that a change touches
MOST_SECONDS = 2  # of processor time for one case, after which it counts as never ending

Case = Callable[[], object]  # raises if the answer is wrong


class Change(NamedTuple):
    path: Path
    node: ast.expr
    value: object

    @property
    def place(self) -> tuple[Path, int, int, int | None, int | None]:
        return _place(self.path, self.node)

    def __str__(self) -> str:
        return f"{self.path.name}:{self.node.lineno} {ast.unparse(self.node)[:70]} -> {self.value}"


def _place(path: Path, node: ast.expr):
    return path, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def conditions(path: Path) -> Iterator[Change]:
    def leaves(node: ast.expr, off: bool) -> Iterator[Change]:
        inner = node.operand if isinstance(node, ast.UnaryOp) else node
        if not isinstance(inner, ast.BoolOp):
            yield Change(path, node, off)

    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.BoolOp):
            for operand in node.values:
                yield from leaves(operand, isinstance(node.op, ast.And))
        elif isinstance(node, ast.If | ast.IfExp):
            yield from leaves(node.test, False)
        elif isinstance(node, ast.comprehension):
            for test in node.ifs:
                yield from leaves(test, True)


def literals(path: Path) -> list[ast.Constant]:
    nodes = ast.walk(ast.parse(path.read_text()))
    return [n for n in nodes if isinstance(n, ast.Constant) and type(n.value) in (int, float)]


def tuned_numbers(path: Path) -> Iterator[tuple[Change, Change]]:
    for line in ast.parse(path.read_text()).body:
        if isinstance(line, ast.Assign):
            for node in getattr(line.value, "elts", [line.value]):
                value = eval(ast.unparse(node), vars(sys.modules["leakmatrix.model.meters"]))
                smaller = max(1, value // FACTOR) if isinstance(value, int) else value / FACTOR
                yield Change(path, node, value * FACTOR), Change(path, node, smaller)


def load(
    paths: set[Path], rewrite: Callable[[Path, ast.expr], ast.expr], seeds: range
) -> dict[str, Case]:
    """The cases, on a verdict in which each expression of those files went through `rewrite`."""

    def get_code(loader: SourceFileLoader, name: str):
        path = Path(loader.path)
        if path not in paths:
            return usual(loader, name)

        class Rewriter(ast.NodeTransformer):
            def visit(self, node):
                node = self.generic_visit(node)
                return rewrite(path, node) if isinstance(node, ast.expr) else node

        tree = Rewriter().visit(ast.parse(path.read_text()))
        return compile(ast.fix_missing_locations(tree), path, "exec")

    for name in [name for name in sys.modules if "verdict" in name]:
        del sys.modules[name]
    usual, SourceFileLoader.get_code = SourceFileLoader.get_code, get_code
    try:
        return {**scripted(), **traces(), **simulated(seeds)}
    finally:
        SourceFileLoader.get_code = usual


def scripted() -> dict[str, Case]:
    cases = {}
    for name, test in vars(importlib.import_module("test_verdict")).items():
        if name.startswith("test_") and "traces" not in name:
            choices = [
                [
                    {names: row} if isinstance(names, str) else dict(zip(names, row, strict=True))
                    for row in rows
                ]
                for names, rows in (mark.args for mark in getattr(test, "pytestmark", ()))
            ]
            for index, parts in enumerate(itertools.product(*choices)):
                arguments = {key: value for part in parts for key, value in part.items()}
                cases[f"{name.removeprefix('test_')}[{index}]"] = partial(test, **arguments)
    return cases


@cache
def rows(path: Path):
    return sys.modules["verdict_traces"].rows(path)


def traces() -> dict[str, Case]:
    module = importlib.import_module("verdict_traces")

    def case(path: Path, allowed: tuple[str, ...]) -> None:
        judgement = module.replay(rows(path))
        assert judgement.verdict in allowed
        if judgement.verdict == "clean":
            assert module.replay(rows(path), judgement.reach["heap"]).verdict != "clean"

    return {
        f"trace {path.name}": partial(case, path, allowed)
        for path in sorted(module.TRACES.rglob("*.json.gz"))
        if (allowed := module.ALLOWED.get(path.name.partition("_")[0]))
    }


def simulated(seeds: range) -> dict[str, Case]:
    rates = importlib.import_module("verdict_rates")

    def case(grade: Callable[..., set[str]], *arguments: object) -> None:
        assert not grade(*arguments) & rates.WRONG

    kinds = [(rates.grade_noise, name, cost) for name in rates.NOISES for cost in rates.COSTS]
    kinds += [(rates.grade_error_path, *each) for each in rates.ERROR_PATHS]
    cases = [(*kind, seed) for kind in kinds for seed in seeds]
    cases += [(rates.grade_generated, seeds.start + i) for i in range(10 * len(seeds))]
    return {f"simulated {each[1:]}": partial(case, *each) for each in cases}


def attempt(case: Case) -> float | None:
    """The simulated seconds that it took, or None for a wrong answer."""
    clock = sys.modules["verdict_script"].Script
    clock.all_seconds = 0
    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
    try:
        case()
    except BaseException as error:  # pytest's own failures are no Exception
        if isinstance(error, KeyboardInterrupt):
            raise
        return None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return clock.all_seconds


class Sweep:
    def __init__(self, switches: list[Change], seeds: range, patience: float) -> None:
        """Runs every case once, and notes in which of them each condition ever mattered."""
        self.seeds, self.matters, self.seconds, cost = seeds, defaultdict(set), {}, {}
        self.patience = patience
        indexes, seen = {each.place: i for i, each in enumerate(switches)}, set()

        def note(index: int, value: object) -> object:
            if bool(value) != switches[index].value:
                seen.add(index)
            return value

        def watched(path: Path, node: ast.expr) -> ast.expr:
            if (index := indexes.get(_place(path, node))) is None:
                return node
            function = ast.parse("__import__('sys').note_condition", mode="eval").body
            return ast.copy_location(ast.Call(function, [ast.Constant(index), node], []), node)

        sys.note_condition = note
        cases = load({each.path for each in switches}, watched, seeds)
        always = set(seen)  # those met while the plans were made
        for name, case in cases.items():
            seen.clear()
            start = time.process_time()
            if (seconds := attempt(case)) is not None:
                self.seconds[name], cost[name] = seconds, time.process_time() - start
                for index in seen | always:
                    self.matters[switches[index].place].add(name)
        self.order = sorted(cost, key=cost.get)
        print(f"{len(cost)} of {len(cases)} cases are right, in {sum(cost.values()):.0f} s")

    def loss(self, change: Change, names: set[str]) -> str | None:
        """The first of these cases that the change gets wrong, or the time that it adds."""

        def changed(path: Path, node: ast.expr) -> ast.expr:
            if _place(path, node) != change.place:
                return node
            kept = ast.Tuple([node, ast.Constant(change.value)], ast.Load())  # it may bind a name
            return ast.copy_location(ast.Subscript(kept, ast.Constant(1), ast.Load()), node)

        cases, ratios = load({change.path}, changed, self.seeds), []
        until = time.process_time() + self.patience
        for name in [name for name in self.order if name in names]:
            if time.process_time() > until:
                break
            if (seconds := attempt(cases[name])) is None:
                self.order.sort(key=name.__ne__)  # it may well catch the next change too
                return name
            if seconds != self.seconds[name]:
                ratios.append(seconds / self.seconds[name])
        mean = sum(ratios) / len(ratios) if ratios else 1
        return f"{len(ratios)} cases take {mean:.1f} times as long" if mean > SLOWER else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of what it prints, such as bounds.py:42")
    parser.add_argument("--seeds", type=int, default=2, help="for each kind of noise")
    parser.add_argument("--count", type=Path, metavar="FOLDER", help="only count, in that package")
    parser.add_argument("--seconds", type=float, default=60, help="for a change, cheap cases first")
    args = parser.parse_args()
    paths = sorted((args.count or PACKAGE).glob("*.py"))
    importlib.import_module("leakmatrix.model.meters")
    switches = [each for path in paths for each in conditions(path)]
    tuned = list(tuned_numbers(paths[0].with_name("numbers.py")))
    others = [n for p in paths if p.stem != "numbers" for n in literals(p) if n.value > 2]
    print(f"{len(switches)} conditions, {len(tuned)} tuned numbers, {len(others)} others above 2")
    if args.count:
        return
    sys.path.append(str(ROOT / "tests/probe/verdict"))
    sys.dont_write_bytecode = False
    signal.signal(signal.SIGVTALRM, lambda *_: sys.exit("it never ends"))
    sweep, idle = Sweep(switches, range(args.seeds), args.seconds), 0
    for changes in [*([each] for each in switches), *tuned]:
        first = changes[0]
        if not args.only or any(part in str(first) for part in args.only):
            names = set(sweep.order) if len(changes) > 1 else sweep.matters[first.place]
            loss = next(filter(None, (sweep.loss(each, names) for each in changes)), None)
            idle += not loss
            print(f"{first}: {loss or f'NO LOSS ({len(names)} cases)'}", flush=True)
    print(f"{idle} made no difference")


if __name__ == "__main__":
    main()
