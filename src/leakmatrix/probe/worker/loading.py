"""The measured process for a scenario file: finds its scenarios, and sets one up."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import types
from collections.abc import Callable, Generator, Mapping, Sequence

from leakmatrix.probe.worker.forking import Start
from leakmatrix.probe.worker.imports import write_imports
from leakmatrix.probe.worker.loop import CHANNEL, Misfit, conclude, serve, tell
from leakmatrix.probe.worker.scenarios import Program, Scenario, Unmet, marked, swept

TYPE_CHECKING = False
if TYPE_CHECKING:
    from leakmatrix.probe.worker.scenarios import Raises


Serve = Callable[[Callable[[], object]], None]


def place_of(entry: int | str, entries: Sequence[Mapping[str, object]]) -> int:
    """A scenario stands before its controls, so its name finds the scenario itself."""
    names = [each["scenario"] for each in entries]
    if isinstance(entry, str) and entry not in names:
        raise Misfit(f"the file has no scenario {entry}")
    return names.index(entry) if isinstance(entry, str) else entry


def load(path: str) -> types.ModuleType:
    folder, name = os.path.split(os.path.splitext(path)[0])
    # Last, so that a scenario named after its library does not shadow it.
    sys.path.append(folder)
    rival = "." in name or name in sys.modules or importlib.util.find_spec(name)
    if rival and getattr(rival, "origin", None) != path:
        name = "__scenario__"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    sys.argv = [path]
    with open(path, "rb") as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    exec(code, vars(module))
    return module


def scenarios_in(module: types.ModuleType) -> dict[str, Scenario]:
    found = {}
    for name, value in list(vars(module).items()):
        mark = vars(value).get("leakmatrix") if type(value) is types.FunctionType else None
        if isinstance(mark, Scenario):
            found[name] = mark
    for mark in marked:
        if mark.setup.__module__ == module.__name__ and mark not in found.values():
            raise Misfit(
                f"the scenario {mark.setup.__name__} is hidden: give it a name of its own at "
                "module level, and put @scenario above its other decorators"
            )
    for owner, name, mark in swept:
        if owner == module.__name__ and found.setdefault(name, mark) is not mark:
            raise Misfit(f"two scenarios are named {name}: rename one")
    if "step" not in found and callable(getattr(module, "step", None)):
        stem = os.path.splitext(os.path.basename(module.__file__ or ""))[0]
        found = {"step" if stem in found else stem: Scenario(lambda: module.step, {}, {}), **found}
    if not found:
        raise Misfit(
            "the file holds no scenario and runs no loop: define step(), or use @scenario or "
            "sweep. In a folder, start a helper's name with _"
        )
    return found


def become(program: Program) -> None:
    if program.build:
        import subprocess

        if code := subprocess.run(program.build, check=False).returncode:
            raise Misfit(f"the build command {program.build[0]} exited with {code}")
    os.set_inheritable(CHANNEL, True)
    os.execvp(program.run[0], program.run)


def raising(step: Callable[[], object], expected: Raises) -> Callable[[], object]:
    """The step of an error path, which proves each time that the path was taken."""
    if expected is None:
        return step
    names = [kind.__name__ for kind in (expected if isinstance(expected, tuple) else [expected])]

    def checked() -> None:
        try:
            step()
        except Unmet:
            raise
        except expected:
            return
        raise Misfit(f"the step did not raise {' or '.join(names)}, so it missed the error path")

    return checked


def run(
    path: str,
    entry: int | str,
    serve: Serve = serve,
    imports: str = os.devnull,
) -> None:
    """Announce the file's scenarios and controls, and run the one at that place or name."""
    start = Start(entry)
    try:
        entries = [
            (found, changes, {"scenario": name, "control": label, **found.options})
            for name, found in scenarios_in(load(path)).items()
            for label, changes in [(None, {}), *found.controls.items()]
        ]
        start.end()
        tell(entries=[description for _, _, description in entries])
        found, changes, _ = entries[place_of(start.entry, [each for _, _, each in entries])]
        made = found.setup(**changes)
        step = next(made, None) if isinstance(made, Generator) else made
    finally:
        write_imports(imports)
    try:
        if isinstance(step, Program) and not found.raises:
            become(step)
        elif callable(step):
            serve(raising(step, found.raises))
        elif isinstance(step, Program):
            raise Misfit("`raises` is for a step in Python, not for a Program")
        else:
            raise Misfit("a scenario must return or yield its step function, or a Program")
    finally:
        write_imports(imports)  # a step may import too
        if isinstance(made, Generator):
            next(made, None)


def main(serve: Serve = serve) -> None:
    path, entry, imports = sys.argv[1:]
    conclude(lambda: run(path, json.loads(entry), serve, imports))
