"""The three things we ask of an engine: add files to an image, run a command on one, load one.

No Dockerfile is used. Files are packed on this machine, which has the caches and credentials,
and a command is a list of arguments, so nothing that a user wrote is ever parsed.
"""

import json
import os
import re
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from shlex import quote
from typing import Any

import docker
from docker.errors import APIError, NotFound

from leakmatrix.cache import cache_dir
from leakmatrix.environments import store, tarballs
from leakmatrix.environments.orphans import OWNER, owner_labels
from leakmatrix.errors import BuildError
from leakmatrix.programs import CommandFailed

CACHE_LABEL = "leakmatrix.cache"
LAYER_REPOSITORY = "leakmatrix-layer"
LENT = "/leakmatrix-build"  # what a command is lent; gone before its layer is made

_LEND = f"""
(. {LENT}/variables; mkdir {LENT}/work; cd {LENT}/work; exec "$@"); status=$?
rm -rf {LENT} /tmp/* /tmp/.[!.]*
exit $status
"""
_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_CERTIFICATES = (
    "SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)


def cache_id() -> str:
    """Marks an image as made with this cache, so that `clean` leaves another's alone."""
    return store.digest(os.fsencode(cache_dir("").resolve()))


def variables_of(image: Mapping[str, Any]) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in image["Config"].get("Env") or ())


def network_settings(certificates_at: str) -> dict[str, str]:
    """The variables with which a container reaches what this machine does."""
    settings = {name: os.environ[name] for name in _PROXIES if name in os.environ}
    return settings | dict.fromkeys(_CERTIFICATES if certificates() else (), certificates_at)


class Layers:
    def __init__(self, client: docker.DockerClient) -> None:
        self.api: Any = client.api  # its stubs leave much untyped

    def inspect(self, image: str) -> dict[str, Any] | None:
        try:
            return dict(self.api.inspect_image(image))
        except NotFound:
            return None

    def once(self, tag: str, make: Callable[[], object]) -> str:
        """Make an image unless it is there. An engine tags an image only when it is whole."""
        if not self.inspect(tag):
            with store.exclusively(tag):
                if not self.inspect(tag):
                    make()
        return tag

    def add(
        self,
        parent: str,
        tag: str,
        layer: Path | None,
        *,
        variables: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """Put a tar file's contents, and settings, on top of `parent`."""
        image = self.api.inspect_image(parent)
        inherited = variables_of(image)
        config = {
            "Env": [
                f"{name}={value}" for name, value in {**inherited, **(variables or {})}.items()
            ],
            "Labels": {CACHE_LABEL: cache_id(), **(labels or {})},
            "Cmd": ["python"],
        }
        if self._loads_increments:
            self.load(_increment(image, tag, layer, config))
            return
        with self.container(parent, ["python"]) as container:
            if layer:
                with layer.open("rb") as file:
                    self.api.put_archive(container, "/", file)
            self.commit(container, tag, config)

    @contextmanager
    def ran(
        self,
        image: str,
        command: Sequence[str],
        failure: str,
        *,
        variables: Mapping[str, str] | None = None,
        files: Mapping[str, bytes | Path] | None = None,
    ) -> Iterator[str]:
        """A container in which `command` has run, with this machine's proxies and certificates.

        They travel as files under `LENT`, because an engine copies a container's own variables
        into the image that it makes of it.
        """
        lent = {**(files or {}), "certificates": certificates()}
        settings = network_settings(f"{LENT}/certificates")
        settings |= {"HOME": f"{LENT}/work", **(variables or {})}
        exports = (f"export {name}={quote(value)}\n" for name, value in settings.items())
        lent["variables"] = os.fsencode("".join(exports))
        archive = tarballs.stream({f"{LENT[1:]}/{name}": data for name, data in lent.items()})
        with self.container(image, ["/bin/sh", "-c", _LEND, "build", *command]) as container:
            self.api.put_archive(container, "/", archive)
            self.api.start(container)
            if status := self.api.wait(container)["StatusCode"]:
                raise CommandFailed(failure, status, self.api.logs(container, tail=1000))
            yield container

    @contextmanager
    def container(self, image: str, command: list[str]) -> Iterator[str]:
        created = self.api.create_container(
            image,
            command,
            entrypoint=[""],
            user="0",
            labels=owner_labels(),
            host_config=self.api.create_host_config(network_mode=self.network),
            use_config_proxy=False,
        )
        try:
            yield created["Id"]
        finally:
            with suppress(APIError):
                self.api.remove_container(created["Id"], force=True, v=True)

    def commit(self, container: str, tag: str, config: Mapping[str, Any] | None = None) -> None:
        config = config or {"Labels": {CACHE_LABEL: cache_id()}, "Cmd": ["python"]}
        repository, _, name = tag.rpartition(":")
        conf = {**config, "Labels": {**config["Labels"], OWNER: ""}}
        self.api.commit(container, repository, name, conf=conf)

    def load(self, archive: Iterable[bytes]) -> None:
        for message in self.api.load_image(archive) or ():
            if "error" in message:
                raise BuildError("the engine could not load an image", message["error"])

    @cached_property
    def network(self) -> str:
        """The host's, where a proxy may listen, unless the engine remaps users and refuses it."""
        remaps = "name=userns" in (self.api.info().get("SecurityOptions") or ())
        return "bridge" if remaps else "host"

    @cached_property
    def _loads_increments(self) -> bool:
        """Whether an image's archive may leave out the layers that the engine already has.

        Docker's classic store allows that, and it is several times faster than a commit.
        """
        components = {part["Name"] for part in self.api.version().get("Components") or ()}
        status = str(self.api.info().get("DriverStatus"))
        return "Engine" in components and "containerd" not in status


def _increment(
    parent: Mapping[str, Any], tag: str, layer: Path | None, config: Mapping[str, object]
) -> Iterator[bytes]:
    ids = [*parent["RootFS"]["Layers"], *([f"sha256:{store.file_digest(layer)}"] if layer else [])]
    image = {
        "architecture": parent["Architecture"],
        "os": "linux",
        "created": parent["Created"],
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": ids},
        "history": [{"created": parent["Created"], "created_by": "leakmatrix"} for _ in ids],
    }
    names = [f"{number}.tar" for number in range(len(ids))]
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": names}]
    members = {"manifest.json": json.dumps(manifest), "config.json": json.dumps(image)}
    files: dict[str, bytes | Path] = {name: text.encode() for name, text in members.items()}
    return tarballs.stream(files | ({names[-1]: layer} if layer else {}))


def certificates() -> bytes:
    """All that this machine trusts, without any private key that is kept in the same file."""
    paths = {ssl.get_default_verify_paths().cafile, *map(os.environ.get, _CERTIFICATES)}
    files = sorted(Path(path) for path in paths if path)
    text = b"\n".join(file.read_bytes() for file in files if file.is_file())
    blocks = re.finditer(rb"(?s)-----BEGIN ([\w ]*CERTIFICATE)-----.*?-----END \1-----", text)
    return b"".join(block[0] + b"\n" for block in blocks)
