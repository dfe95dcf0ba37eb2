"""The one way to start a probe and read its records. Light to import, for `check`.

`in_environment` gives a place in the user's own environment, and `base.in_cell` one in a cell.
"""

import os
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from leakmatrix.environments.environment import Environment
from leakmatrix.errors import UsageError
from leakmatrix.model.protocol import Job, Record
from leakmatrix.model.records import Identity, Outcome
from leakmatrix.runners.gpus import Gpu, default_gpus, reserve, showing
from leakmatrix.runners.launch import Launch, Launcher
from leakmatrix.runners.notebooks import Notebooks
from leakmatrix.runners.processes import Processes
from leakmatrix.runners.stream import read_records
from leakmatrix.runners.toolkit import toolkit
from leakmatrix.secret import mask

Status = Callable[[str], None]


def silent(text: str) -> None:
    """A status that shows nothing."""


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where probes run. All paths that go in and come out are the host's."""

    job: Job  # the limits, and who it must prove to be: `replace` it to make your own
    launcher: Launcher
    environment: Environment
    variables: Mapping[str, str]
    folders: tuple[Path, ...] = ()  # that a probe must see
    gpus: Sequence[Gpu] = ()  # any of which will do
    gpu: Gpu | None = None  # the one that is held
    status: Status = silent

    @property
    def origin(self) -> str:
        return self.environment.origin

    @contextmanager
    def holding_card(self) -> Iterator["Place"]:
        """This place with one card for all its probes. Otherwise each waits for one anew."""
        with reserve(self.gpus, self.status) as gpu:
            if gpu is None:
                yield self
            else:
                variables = {**self.variables, **showing(gpu)}
                yield replace(self, gpus=(), gpu=gpu, variables=variables)

    def records(self, job: Job) -> Generator[Record, None, None]:
        """Start a probe. Raises LeakmatrixError if it breaks off; closing this ends it."""
        root, tools = self.launcher.root, toolkit()
        with self.holding_card() as place, Notebooks(job.files) as notebooks:
            scripts = notebooks.scripts
            place = replace(place, folders=(*place.folders, *(s.parent for s in scripts.values())))
            job = replace(notebooks.as_run(job), cupti=job.cupti or place._cupti())
            inside = replace(
                job,
                files=tuple(root + file for file in job.files),
                tests={root + file: job.tests[file] for file in job.files if file in job.tests},
                suites={root + file: job.suites[file] for file in job.files if file in job.suites},
                notebooks={root + file: f"{root}{script}" for file, script in scripts.items()},
                tools=job.tools and root + job.tools,
                cupti=job.cupti and root + job.cupti,
            )
            arguments = (f"{root}{tools}/probe_main.py", msgspec.json.encode(inside).decode())
            with closing(place._execute(arguments, tools, job)) as chunks:
                for record in read_records(chunks):
                    yield notebooks.as_written(_as_on_host(record, root))

    def script(self, path: Path) -> str:
        """What a Python script prints here, with no probe. Raises LeakmatrixError."""
        with self.holding_card() as place:
            chunks = place._execute(("-B", f"{self.launcher.root}{path}"), path.parent, self.job)
            return b"".join(chunks).decode(errors="replace")

    def _cupti(self) -> str | None:
        if self.gpu is None:
            return None
        from leakmatrix.runners.driver import cupti_folder  # slow to import

        return cupti_folder(self.gpu, None if self.launcher.root else self.environment.python)

    def _execute(
        self, arguments: tuple[str, ...], folder: Path, job: Job
    ) -> Generator[bytes, None, None]:
        lent = map(Path, filter(None, (job.tools, job.cupti)))
        launch = Launch(
            environment=self.environment,
            arguments=arguments,
            folders=(folder, *lent, *self.folders),
            variables=self.variables,
            memory=job.memory,
            gpu=self.gpu,
        )
        return self.launcher.execute(launch)


def _as_on_host(record: Record, root: str) -> Record:
    """What a scenario printed or raised may repeat a secret."""
    if outcome := record.outcome:
        outcome = replace(outcome.reworded(mask), file=outcome.file.removeprefix(root))
    return replace(
        record,
        outcome=outcome,
        finished=record.finished and record.finished.removeprefix(root),
        modules=tuple(file.removeprefix(root) for file in record.modules if file.startswith(root)),
    )


def find_python(python: str) -> str:
    if not (found := shutil.which(python)):
        raise UsageError(f"--python {python}: no such program")
    return os.path.abspath(found)  # not resolved: a venv's interpreter is a link


def in_environment(python: str, status: Status = silent) -> Place:
    """The interpreter's environment as the user has it, with all of the user's variables."""
    interpreter, variables = find_python(python), dict(os.environ)
    for name in ("PYTHONPATH", "TMPDIR"):  # it runs in another folder
        if variables.get(name):
            variables[name] = ":".join(map(os.path.abspath, variables[name].split(":")))
    environment = Environment(
        location=str(Path(interpreter).parents[1]),
        python=interpreter,
        variables=variables,
        digest="",
        origin="one that was already there",
    )
    return Place(
        job=Job(),
        launcher=Processes(),
        environment=environment,
        variables=variables,
        gpus=default_gpus(),
        status=status,
    )


@dataclass(frozen=True, kw_only=True)
class Judged:
    identity: Identity
    outcomes: tuple[Outcome, ...]


def gather(records: Iterable[Record], status: Status = silent) -> Judged:
    identity, outcomes = Identity(), []
    for record in records:
        identity = record.identity or identity
        if record.started:
            status(f"measuring {record.started}")
        if record.outcome:
            outcomes.append(record.outcome)
    return Judged(identity=identity, outcomes=tuple(outcomes))
