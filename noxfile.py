import os

import nox

nox.needs_version = ">=2025.2.9"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "tests"]


def install(session, *groups):
    project = nox.project.load_toml("pyproject.toml")
    session.install("-e", ".", *nox.project.dependency_groups(project, *groups))


@nox.session
def matrix(session):
    """`leakmatrix run` with the arguments after `--`, or else on the locked pull-request tier."""
    install(session)
    # Not session.run, which would turn every exit code into 1.
    arguments = session.posargs or ["--tier=pr", "--locked"]
    os.execl(f"{session.bin}/leakmatrix", "leakmatrix", "run", *arguments)


@nox.session
def tests(session):
    """Run the tests. `-- -m "not slow"` leaves out those that build or need an engine."""
    install(session, "test")
    workers = (os.cpu_count() or 1) + 1  # many tests wait on a clock or an engine
    session.env["PYTHONDONTWRITEBYTECODE"] = None  # or each command under test compiles its imports
    session.run("pytest", f"--numprocesses={workers}", "--dist=worksteal", *session.posargs)


@nox.session
def lint(session):
    """Run ruff on all code, and strict mypy and the import rules on the source."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def bench(session):
    """Run one benchmark: `-- NAME [ARGS]` runs benchmarks/NAME.py."""
    install(session, "bench")
    name, *arguments = session.posargs or ["verdict"]
    session.run("python", f"benchmarks/{name}.py", *arguments)
