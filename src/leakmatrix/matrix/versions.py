"""Where a version comes from: a release, a git ref or a path."""

import re
from pathlib import Path

from packaging.version import InvalidVersion, Version

from leakmatrix import secret
from leakmatrix.errors import UsageError
from leakmatrix.matrix.cells import GitRef, LocalPath, Release
from leakmatrix.matrix.paths import existing_path
from leakmatrix.matrix.spelling import nearest

LATEST = "latest"


def parse_source(text: str, base_dir: Path, conda: bool = False) -> Release | GitRef | LocalPath:
    """`conda` says where a release comes from; git refs and paths are always built with pip."""
    if text.lower() == LATEST:
        return Release(version=None, conda=conda)
    if as_version(text) or (conda and re.fullmatch(r"\d[\w.+!]*", text, re.ASCII)):
        return Release(version=text, conda=conda)
    if text.startswith("git+"):
        return _git_ref(text, base_dir)
    try:
        return LocalPath(path=existing_path(text, base_dir))
    except UsageError:
        if "/" in text and "://" not in text.removeprefix("file://"):
            raise
        advice = f"; did you mean {LATEST!r}?" if nearest(text, [LATEST]) else ""
        raise UsageError(
            f"{_shown(text)} is not one release, `latest`, git+URL@REF or a path that exists"
            + advice
        ) from None


def as_version(text: str) -> Version | None:
    try:
        return Version(text)
    except (InvalidVersion, ValueError):
        return None


def _git_ref(text: str, base_dir: Path) -> GitRef:
    found = re.fullmatch(r"git\+(?P<host>\w+://[^/]*)?(?P<path>[^@#]+)(?:@(?P<ref>[^#]*))?", text)
    if not found:
        raise UsageError(f"{_shown(text)} is not of the form git+URL@REF")
    host, path, ref = found["host"], found["path"], found["ref"] or "HEAD"
    if not re.fullmatch(r"[^\s-]\S*", ref):
        raise UsageError(f"{ref!r} is not the name of a branch, a tag or a commit")
    if host in (None, "file://"):
        return GitRef(url=existing_path((host or "") + path, base_dir).as_uri(), ref=ref)
    if not re.fullmatch(r"(https?|ssh|git)://[^\s-]\S*", host + path):
        raise UsageError(f"{_shown(text)} is not an https, http, ssh, git or file URL")
    return GitRef(url=secret.in_url(host + path), ref=ref)


def _shown(text: str) -> str:
    return repr(str(secret.in_url(text)))
