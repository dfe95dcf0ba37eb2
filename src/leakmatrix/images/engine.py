"""The connection to Docker, or to Podman's Docker API."""

from collections.abc import Iterator
from contextlib import contextmanager

import docker
import requests
import urllib3
from docker.errors import DockerException

from leakmatrix.errors import BuildError, Unavailable
from leakmatrix.images.processes import without_passwords

_ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError)
_ANSWER_SECONDS = 15
_WORK_SECONDS = 1800  # loading a large image is one silent request


def connect() -> docker.DockerClient:
    """The engine that `DOCKER_HOST` or the current context names."""
    try:
        client = docker.from_env(timeout=_ANSWER_SECONDS, max_pool_size=32)
        client.ping()
    except (*_ERRORS, OSError, ImportError) as error:
        raise Unavailable(without_passwords(f"no container engine answers: {error}")) from error
    client.api.timeout = _WORK_SECONDS
    return client


@contextmanager
def failing_as(failure: str) -> Iterator[None]:
    """Turn an engine that refuses or dies into a failed build."""
    try:
        yield
    except _ERRORS as error:
        raise BuildError(failure, without_passwords(str(error))) from error
