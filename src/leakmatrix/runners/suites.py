"""Builds a cell's GoogleTest, CTest and Go suites, and tells its probes where they are."""

import functools
import os
import shlex
import threading
from dataclasses import replace
from pathlib import Path

from leakmatrix import secret
from leakmatrix.environments import commits, store, worktree
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Cell, Suite
from leakmatrix.model.protocol import Built
from leakmatrix.probe.suites.kinds import native
from leakmatrix.probe.suites.native import not_built
from leakmatrix.runners.builds import built, using
from leakmatrix.runners.probing import Place

LOG_CHARACTERS = 4000  # a job must fit in one argument

_checking_out = threading.Lock()


def with_suites(place: Place, cell: Cell) -> Place:
    """Suites with one `build` share it. One that fails costs only their rows."""
    found: dict[str, Built] = {}
    ready, root = place, place.launcher.root
    for build in dict.fromkeys(suite.build for suite in cell.suites):
        sharing = [suite for suite in cell.suites if suite.build == build]
        folder, tree, failure, log = sharing[0].folder, None, None, ""
        if build is None:
            near = (s.path if s.path.is_dir() else s.path.parent for s in sharing)
            ready = replace(ready, folders=(*ready.folders, folder, *filter(Path.exists, near)))
        else:
            try:
                tree, folder = _build(place, sharing)
                ready = using(ready, tree.parent)  # `../build` lies beside it
            except store.Unreachable:
                raise
            except BuildError as error:
                log = secret.mask(error.log)[-LOG_CHARACTERS:]
                failure = not_built(secret.mask(error.log or str(error)))
        for suite in sharing:
            found[str(suite.path)] = Built(
                kind=suite.kind,
                name=suite.name,
                path=root + os.path.normpath(folder / suite.spelling),
                folder=f"{root}{folder}",
                tree=f"{root}{tree}" if tree else None,
                prefix=suite.prefix,
                failure=failure,
                log=log,
            )
    return replace(ready, job=replace(ready.job, suites=found))


def _build(place: Place, sharing: list[Suite]) -> tuple[Path, Path]:
    """The built copy of the project, and the folder in there where the build ran."""
    top, inner = _project(sharing[0])
    steps = [sharing[0].build, *(native(s.kind).after_build(s.spelling) for s in sharing)]
    lines = [f"cd {shlex.quote(f'./{inner}')}", *(f"(\n{step}\n)" for step in steps if step)]
    tree = built(place, top, "\n".join(lines))
    return tree, tree / inner


def _project(suite: Suite) -> tuple[Path, Path]:
    """All that the build may read, and its own folder within that."""
    top = worktree.repository_of(suite.folder) or suite.folder.resolve()
    inner = suite.folder.resolve().relative_to(top)
    if suite.source is None:
        return suite.folder.parents[len(inner.parts) - 1] if inner.parts else suite.folder, inner
    with _checking_out:
        top, named = _checkout(suite.source.url, commits.commit_of(suite.source))
    # Another commit of the matrix's own repository has the matrix's folder too.
    return top, inner if named == top and (top / inner).is_dir() else named.relative_to(top)


@functools.cache
def _checkout(url: secret.Text, commit: str) -> tuple[Path, Path]:
    top = store.scratch_of_run() / f"commit-{os.urandom(4).hex()}"
    return top, commits.check_out(url, commit, top)
