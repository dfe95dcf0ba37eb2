"""The leaks that `compare` has confirmed, kept so that `explain` need not judge them again."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leakmatrix.environments import store
from leakmatrix.errors import UsageError
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.results.store import CellResult
from leakmatrix.runners import files
from leakmatrix.runners.probing import Judged, Place
from leakmatrix.runners.toolkit import toolkit
from leakmatrix.stored import Format


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    identity: Identity
    leaks: tuple[Outcome, ...]
    imports: tuple[str, ...]  # from outside the environment
    digest: str  # of those


VERDICTS = Format("verdicts", Verdicts, ())


def keep(place: Place, result: CellResult, leaks: Sequence[Outcome], folder: Path) -> None:
    """The result's paths are relative to `folder`. A file that was edited meanwhile is left out."""
    for name in {leak.file for leak in leaks}.intersection(result.inputs):
        file, *imports = (
            os.path.normpath(folder / n) for n in (name, *result.imports.get(name, ()))
        )
        kept = Verdicts(
            identity=result.identity or Identity(),
            leaks=tuple(replace(leak, file=file, log="") for leak in leaks if leak.file == name),
            imports=tuple(imports),
            digest=_digest(imports),
        )
        VERDICTS.save(kept, _path(place, Path(file)))


def recall(place: Place, file: Path) -> Judged | None:
    """The file's leaks, if neither it nor what it imports nor its cell has changed since."""
    try:
        kept = VERDICTS.load(_path(place, file))
    except UsageError:
        return None
    suite = place.job.suites.get(str(file))  # only a copy that was built is known by its contents
    if kept.digest != _digest(kept.imports) or (suite and not suite.tree):
        return None
    return Judged(identity=kept.identity, outcomes=kept.leaks)


def _digest(imports: Iterable[str]) -> str:
    return files.digest(files.contents(Path(each)) for each in imports)


def _path(place: Place, file: Path) -> Path:
    # A suite's build has the same name in every run, but lies in that run's own folder.
    suite = place.job.suites.get(str(file))
    texts = repr([suite, sorted(place.variables.items())]).replace(str(store.scratch_of_run()), "")
    cards = {(gpu.name, gpu.driver) for gpu in place.gpus}
    source = None if suite else files.digests([file])[file]
    parts = (os.fsencode(file), source, place.environment.digest, sorted(cards), toolkit().name)
    return store.entry("verdicts", f"{store.private_digest(texts, parts)}.json")
