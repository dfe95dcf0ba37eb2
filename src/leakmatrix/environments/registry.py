"""Pulling and pushing images. A registry holds each cell under the hash of its inputs."""

import functools
import os
import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from docker import auth
from docker.errors import APIError, DockerException

from leakmatrix import console
from leakmatrix.environments import store
from leakmatrix.environments.layers import Layers
from leakmatrix.errors import BuildError, UsageError

VARIABLE = "LEAKMATRIX_REGISTRY"


def repository() -> str | None:
    """Where cells are shared, such as `ghcr.io/me/cells`."""
    name = os.environ.get(VARIABLE, "").strip().rstrip("/").lower()  # GitHub's names have capitals
    if name and not re.fullmatch(r"[\w.-]+(:\d+)?(/[\w.-]+)+", name, re.ASCII):
        raise UsageError(
            f"{VARIABLE} must be a repository with no scheme, password or tag, such as "
            "ghcr.io/me/cells"
        )
    return name or None


def pull(layers: Layers, reference: str) -> str | None:
    """What went wrong, if anything."""
    return _transfer(layers.api.pull, reference)


def push(layers: Layers, tag: str, to: str) -> str:
    """Gives the image's name in the registry."""
    key = tag.rpartition(":")[2]
    with store.exclusively(tag):  # cells may share an image
        layers.api.tag(tag, to, key)
        try:
            if problem := _transfer(layers.api.push, f"{to}:{key}"):
                raise BuildError(f"cannot push to {to}", problem)
        finally:
            layers.api.remove_image(f"{to}:{key}")
    return f"{to}:{key}"


def _transfer(request: Callable[..., Iterable[dict[str, Any]]], reference: str) -> str | None:
    try:
        credentials = _credentials(auth.resolve_repository_name(reference)[0])
        messages = request(reference, stream=True, decode=True, auth_config=credentials)
        errors = [message["error"] for message in messages if "error" in message]
    except APIError as error:
        errors = [str(error.explanation or error)]
    return "\n".join(errors) or None


@functools.cache
def _credentials(host: str) -> dict[str, str]:
    """Those of `docker login`. Public images need none, so a broken store is no reason to fail."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return dict(auth.load_config().resolve_authconfig(host) or {})
    except (DockerException, ValueError, KeyError) as error:
        console.warn(f"asking {host} without credentials, since Docker's cannot be read: {error}")
        return {}
