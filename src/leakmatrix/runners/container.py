"""Runs cells in containers, on Docker or Podman, here or on another machine."""

import re
import resource
import socket
import threading
import uuid
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.types import LogConfig, Mount, Ulimit

from leakmatrix.environments import orphans
from leakmatrix.environments.builders import Builder
from leakmatrix.environments.layers import Layers
from leakmatrix.errors import LeakmatrixError, Unavailable
from leakmatrix.matrix.cells import Cell
from leakmatrix.matrix.icds import parse_icd
from leakmatrix.runners import archive, gpu_access
from leakmatrix.runners.base import bare
from leakmatrix.runners.capacity import Capacity, local_capacity
from leakmatrix.runners.files import first_file, has_links
from leakmatrix.runners.gpu_access import Access
from leakmatrix.runners.gpus import Gpu
from leakmatrix.runners.launch import Launch
from leakmatrix.runners.machine import gpus_for
from leakmatrix.runners.watchdog import LOG_BYTES, Broken, Watchdog

ROOT = "/leakmatrix/host"
WITNESSES = "/leakmatrix/seen"
PIDS = 16384  # threads count too, and a leak of them must be seen before it is stopped
ANSWER_SECONDS = 120
ENGINE_ERRORS = (DockerException, OSError)  # the HTTP client's errors are OSErrors
GIVE_ACCESS = (
    "install the NVIDIA Container Toolkit and run `nvidia-ctk runtime configure` (for Podman, "
    "`nvidia-ctk cdi generate`), or pass --runner local"
)
LIST_GPUS = (
    "import os; os.execvp('nvidia-smi', "
    "['nvidia-smi', '--query-gpu=uuid,driver_version,name', '--format=csv,noheader'])"
)

Frames = Iterable[tuple[bytes | None, bytes | None]]  # stdout, stderr


class ContainerRunner:
    name = "docker"
    root = ROOT

    def __init__(self, client: docker.DockerClient, builder: Builder) -> None:
        self.builder = builder
        self.watchdog = Watchdog()
        self._client = client
        client.api.timeout = ANSWER_SECONDS
        try:
            self._info, version = client.info(), client.version()
        except ENGINE_ERRORS as error:
            raise Unavailable(f"the container engine failed: {_words(error)}") from error
        podman = any("Podman" in part["Name"] for part in version.get("Components") or ())
        self._podman = tuple(map(int, re.findall(r"\d+", version["Version"]))) if podman else None
        # A socket may be forwarded from a virtual machine or from outside our own container.
        self.is_local = (
            client.api.base_url == "http+docker://localhost"
            and self._info["Name"] == socket.gethostname()
        )
        engine = f"{'Podman' if podman else 'Docker'} {version['Version']}"
        self.place = f"in a container ({engine}{'' if self.is_local else ', remote'})"
        self.gpu_access = ""
        self._sees_our_files = self.is_local
        self._remote_gpus: Sequence[Gpu] | None = None
        self._removals = ThreadPoolExecutor()
        self._listing = threading.Lock()
        orphans.sweep(client)

    def capacity(self) -> Capacity:
        if self.is_local:
            return local_capacity()
        return Capacity(cores=self._info["NCPU"], memory=self._info["MemTotal"] * 3 // 4)

    def gpus(self, cell: Cell) -> Sequence[Gpu]:
        if self.is_local:
            return gpus_for(cell)
        with self._listing:
            if self._remote_gpus is None:
                self._remote_gpus = self._ask_for_gpus(cell)
        return self._remote_gpus

    def _ask_for_gpus(self, cell: Cell) -> list[Gpu]:
        """Run nvidia-smi, which the engine lends, in an image that is quick to build."""
        plain = replace(cell, icd=parse_icd("none"), driver=None, gpu=False)
        environment = self.builder.build(bare(plain))
        launch = Launch(
            environment=environment,
            arguments=("-c", LIST_GPUS),
            folders=(),
            variables=environment.variables,
            memory=cell.memory,
            gpu=Gpu(uuid="all", name="", driver=""),
        )
        try:
            lines = b"".join(self.execute(launch)).decode().splitlines()
        except Unavailable:
            return []
        cards = (line.split(", ", 2) for line in lines)
        return [Gpu(uuid=card, driver=version, name=name) for card, version, name in cards]

    def fault(self) -> str | None:
        try:
            self._client.ping()
        except ENGINE_ERRORS:
            return "the container engine stopped answering"
        return None

    def close(self) -> None:
        self.watchdog.stop()
        self._removals.shutdown()
        with suppress(*ENGINE_ERRORS):
            orphans.remove_own(self._client)
        self._client.close()

    def execute(self, launch: Launch) -> Generator[bytes, None, None]:
        log = bytearray()

        def output(frames: Frames) -> Iterator[bytes]:
            for stdout, stderr in frames:
                log[:] = (log + (stderr or b""))[-LOG_BYTES:]
                yield stdout or b""

        try:
            with self.watchdog.running(), ExitStack() as stack:
                name, frames = self._start(launch, stack)
                yield from self.watchdog.follow(output(frames))
                with suppress(NotFound):  # another client swept it once it had ended
                    if status := self._client.api.wait(name, timeout=ANSWER_SECONDS)["StatusCode"]:
                        cause = ", killed perhaps for its memory" if status == 137 else ""
                        raise Broken(f"the probe ended with status {status}{cause}", bytes(log))
                for folder in launch.writable:
                    chunks, _ = self._client.api.get_archive(name, f"{ROOT}{folder}/.")
                    archive.unpack(chunks, folder, ROOT)
        except ENGINE_ERRORS as error:
            raise Broken(f"the container engine failed: {_words(error)}", bytes(log)) from error

    def _start(self, launch: Launch, stack: ExitStack) -> tuple[str, Frames]:
        if not launch.gpu:
            return self._with_files(launch, Access(), stack)
        orphans.sweep(self._client)  # the run from which we got the card may have been killed
        refusals = []
        for access in gpu_access.ways(launch.gpu, self._podman, self.is_local):
            try:
                started = self._with_files(launch, access, stack)
            except APIError as error:
                refusals.append(f"{access.name}: {_words(error)}")
            else:
                self.gpu_access = access.name
                return started
        # If it does not start without a card either, then the card is not what is wrong.
        self._with_files(replace(launch, arguments=("-c", "")), Access(), stack)
        reasons = "; ".join(refusals) or "Podman takes GPU requests from version 5.4"
        raise Unavailable(f"no GPU access from containers ({reasons}): {GIVE_ACCESS}")

    def _with_files(self, launch: Launch, access: Access, stack: ExitStack) -> tuple[str, Frames]:
        """Mount the folders if the engine can see them, and otherwise send them."""
        folders = tuple(sorted({*launch.folders, *launch.environment.folders}))
        launch = replace(launch, folders=folders)
        linked = any(has_links(each) for each in folders if not archive.is_built(each))
        private = not launch.environment.is_root and any(map(archive.is_private, folders))
        if not self._sees_our_files or linked or private:
            return stack.enter_context(self._container(launch, access, bind=False))
        try:
            return stack.enter_context(self._container(launch, access, bind=True))
        except APIError as refusal:  # a snap has its own /tmp, and may not read hidden folders
            try:
                started = stack.enter_context(self._container(launch, access, bind=False))
            except LeakmatrixError as error:
                raise refusal from error
            self._sees_our_files = False
            return started

    @contextmanager
    def _container(
        self, launch: Launch, access: Access, *, bind: bool
    ) -> Iterator[tuple[str, Frames]]:
        api = self._client.api
        name = f"leakmatrix-{uuid.uuid4().hex[:16]}"
        environment, folders = launch.environment, launch.folders
        variables = access.variables({"HOME": "/tmp", **launch.variables})
        try:
            api.create_container(
                environment.location,
                name=name,
                entrypoint=[environment.python],
                command=list(launch.arguments),
                environment=variables,
                working_dir="/tmp",
                labels=orphans.owner_labels(),
                host_config=self._host_config(launch, access, folders if bind else None),
                use_config_proxy=False,
            )
            if launch.writable or not bind:  # in a mount, its user's files would not be ours
                with archive.packed(() if bind else folders, ROOT, launch.writable) as files:
                    api.put_archive(name, "/", files)
            frames: Any = api.attach(name, stream=True, demux=True)
            try:
                api.start(name)
                yield name, frames
            finally:
                with suppress(*ENGINE_ERRORS):
                    frames.close()
                frames._response.close()  # the line above leaves the socket's file open
        finally:
            removal = self._removals.submit(self._remove, name)  # the next cell need not wait
            if launch.gpu:
                removal.result()

    def _remove(self, name: str) -> None:
        with suppress(*ENGINE_ERRORS):  # if the engine is gone, the next run sweeps
            self._client.api.remove_container(name, force=True, v=True)

    def _host_config(self, launch: Launch, access: Access, bound: Sequence[Path] | None) -> Any:
        memory = launch.memory
        limit = memory + max(memory // 4, 512 << 20)  # the probe's own watch must act first
        mounts = [Mount(f"{ROOT}{f}", str(f), type="bind", read_only=True) for f in bound or ()]
        # The engine may have another folder of the same name. It then refuses to mount our file.
        mounts += [
            Mount(f"{WITNESSES}/{index}", str(file), type="bind", read_only=True)
            for index, file in enumerate(filter(None, map(first_file, bound or ())))
        ]
        return self._client.api.create_host_config(
            network_mode=Layers(self._client).network if launch.network else "none",
            mem_limit=limit,
            memswap_limit=limit,
            shm_size=memory,
            pids_limit=PIDS,
            init=True,
            # Without this capability, root cannot write to the files that were sent either.
            cap_drop=["DAC_OVERRIDE"] if bound is None and not launch.writable else None,
            security_opt=["no-new-privileges", "label=disable"],
            log_config=LogConfig(type="none"),
            ulimits=_own_limits() if self._podman and self.is_local else None,
            mounts=[*mounts, *access.mounts],
            devices=access.devices,
            group_add=access.groups or None,
            device_requests=access.requests or None,
        )


def _own_limits() -> list[Ulimit]:
    """Podman's default limits may be above the host's, and then nothing starts."""

    def limit(name: str, kind: int, enough: int) -> Ulimit:
        hard = resource.getrlimit(kind)[1]
        most = enough if hard == resource.RLIM_INFINITY else min(hard, enough)
        return Ulimit(name=name, soft=most, hard=most)

    return [
        limit("nofile", resource.RLIMIT_NOFILE, 1 << 16),
        limit("nproc", resource.RLIMIT_NPROC, PIDS),
    ]


def _words(error: Exception) -> str:
    return str(error.explanation or error) if isinstance(error, APIError) else str(error)
