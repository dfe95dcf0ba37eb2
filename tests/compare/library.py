"""A tiny library in a git repository, which builds with no download."""

import tarfile
import tempfile
from pathlib import Path

from pypi_simple import PyPISimple
from trees import git, write

PYPROJECT = """\
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]

[project]
name = "tiny"
version = "1.0"
"""
BACKEND = """\
import zipfile


def build_wheel(folder, *_, **__):
    name, info = "tiny-1.0-py3-none-any.whl", "tiny-1.0.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("src/tiny/__init__.py", "tiny/__init__.py")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1.0\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
SOURCE = "src/tiny/__init__.py"
MATRIX = "libraries:\n  tiny: {versions: [.], scenarios: [scenarios]}\n"


def source(**leaks):
    """A function for each name, which loses so many bytes per call."""
    bodies = {
        name: f"KEPT.append(bytes({size}))" if size else "pass" for name, size in leaks.items()
    }
    return "KEPT = []\n" + "".join(f"\n\ndef {name}():\n    {b}\n" for name, b in bodies.items())


def scenario(name):
    return f"import tiny\n\n\ndef step():\n    tiny.{name}()\n"


def commit(folder, files):
    write(folder, files)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "Change")
    return git(folder, "rev-parse", "HEAD")


def create(folder, **leaks):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main")
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, SOURCE: source(**leaks)}
    files |= {f"scenarios/{name}.py": scenario(name) for name in leaks}
    return commit(folder, files | {"matrix.yaml": MATRIX, ".gitignore": "/reports/\n"})


def from_sdist(top, name, version):
    """A real library for the benchmarks, with its files staged on `main`."""
    with PyPISimple() as index, tempfile.TemporaryDirectory(dir=top.parent) as folder:
        packages = index.get_project_page(name).packages
        [release] = (p for p in packages if (p.version, p.package_type) == (version, "sdist"))
        index.download_package(release, archive := Path(folder, release.filename))
        with tarfile.open(archive) as opened:
            opened.extractall(folder, filter="data")
        Path(folder, f"{name}-{version}").rename(top)
    git(top, "init", "--quiet", "--initial-branch=main")
    git(top, "add", "--all", "--force")
    (top / ".git/info/exclude").write_text("/reports/\n")


def clone_as_github_does(origin, to, commit):
    git(origin.parent, "init", "--quiet", to)
    git(to, "remote", "add", "origin", origin.as_uri())
    git(to, "fetch", "--quiet", "--no-tags", "--depth=1", "origin", commit)
    git(to, "checkout", "--quiet", "--detach", commit)
    return to
