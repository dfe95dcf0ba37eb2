"""The connection to Docker, or to Podman's Docker API."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
import requests
import urllib3
from docker.errors import DockerException

from leakmatrix.errors import BuildError, Unavailable

_ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError)
_ANSWER_SECONDS = 15
_WORK_SECONDS = 1800  # loading a large image is one silent request


def connect() -> docker.DockerClient:
    """The engine that `DOCKER_HOST` or the current context names."""
    try:
        client = docker.from_env(timeout=_ANSWER_SECONDS, max_pool_size=32)
        _share_one_pool(client.api)
        client.ping()
    except Exception as error:  # those of ssh, TLS and HTTP have no common base
        raise Unavailable(f"no container engine answers: {error}") from error
    client.api.timeout = _WORK_SECONDS
    return client


def _share_one_pool(api: Any) -> None:
    """docker keeps idle connections for each URL, and sshd allows ten sessions in all."""
    if api.base_url == "http+docker://ssh":
        adapter = api.get_adapter(api.base_url)
        pool_for = adapter.get_connection
        adapter.get_connection = lambda *_, **__: pool_for(api.base_url)


@contextmanager
def failing_as(failure: str) -> Iterator[None]:
    """Turn an engine that refuses or dies into a failed build."""
    try:
        yield
    except _ERRORS as error:
        raise BuildError(failure, str(error)) from error
