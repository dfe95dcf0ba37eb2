"""`leakmatrix clean`: remove our own containers, images and caches, and nothing else."""

import argparse
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import docker
from docker.errors import APIError, NotFound

from leakmatrix import console
from leakmatrix.cache import cache_dir
from leakmatrix.environments import engine, store
from leakmatrix.environments.layers import CACHE_LABEL, cache_id
from leakmatrix.environments.orphans import orphans
from leakmatrix.errors import ExitCode, Unavailable

Removal = tuple[str, Callable[[], object]]

_PARTS = (
    *("cells", "tools", "trees", "wheels", "git", "answers", "downloads", "scratch", "locks"),
    *("toolkits", "driver", "vendors", "baselines", "overlays", "objects", "verdicts"),
)
_REPOSITORIES = ("leakmatrix", "leakmatrix-layer", "leakmatrix-base")  # children first


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="only list what would be removed")


def run(args: argparse.Namespace) -> ExitCode:
    code = ExitCode.OK
    alone = nullcontext() if args.dry_run else store.unused_cache()
    with alone, engine.failing_as("the container engine failed"):
        removals = [*_in_engine(), *_in_cache()]
        for name, remove in removals:
            try:
                if not args.dry_run:
                    remove()
            except NotFound:
                pass  # it went with its child
            except APIError as error:
                console.warn(f"kept {name}: {error.explanation}")
                code = ExitCode.UNDECIDED
                continue
            print("would remove" if args.dry_run else "removed", name)
    if not removals:
        console.say("nothing to remove")
    return code


def _in_engine() -> Iterator[Removal]:
    try:
        client = engine.connect()
    except Unavailable as error:
        console.say(f"looking only in the cache: {error}")
        return
    for container in orphans(client):
        remove = partial(client.api.remove_container, container["Id"], force=True, v=True)
        yield f"container {container['Id'][:12]}", remove
    for tag in _our_tags(client):
        yield f"image {tag}", partial(client.api.remove_image, tag)


def _our_tags(client: docker.DockerClient) -> list[str]:
    """The label alone is not enough: a user's image that stands on one of ours inherits it."""
    images = client.api.images(filters={"label": f"{CACHE_LABEL}={cache_id()}"})
    tags = [tag for image in images for tag in image["RepoTags"] or ()]
    return [
        tag
        for repository in _REPOSITORIES
        for tag in sorted(tags)
        for name, _, key in [tag.rpartition(":")]
        if name.removeprefix("localhost/").removeprefix("docker.io/library/") == repository
        and re.fullmatch(r"[0-9a-f]{20}|(leakmatrix-)?[0-9a-f]{32}", key)
    ]


def _in_cache() -> Iterator[Removal]:
    for part in _PARTS:
        if entries := [path for path in (cache_dir("") / part).glob("*") if store.is_entry(path)]:
            count = f"{len(entries)} entr{'ies' if len(entries) > 1 else 'y'}"
            yield f"{count} of {entries[0].parent}", partial(_remove_entries, entries)


def _remove_entries(entries: list[Path]) -> None:
    for path in entries:
        store.remove(path)
