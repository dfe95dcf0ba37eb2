"""Servers of the tests' own, on loopback."""

import functools
import http.server
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import paramiko
import pytest


@contextmanager
def serving(handler):
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), quiet) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def registry(folder):
    """Debian's docker-registry; gives its address."""
    if not shutil.which("docker-registry"):
        pytest.skip("docker-registry is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    settings = f"version: 0.1\nhttp: {{addr: '127.0.0.1:{address[1]}'}}\n"
    (folder / "registry.yml").write_text(
        f"{settings}storage: {{filesystem: {{rootdirectory: {folder}}}}}"
    )
    command = ["docker-registry", "serve", folder / "registry.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection(address):
                    break
                time.sleep(0.02)
            yield f"127.0.0.1:{address[1]}"
        finally:
            process.kill()


class _Sessions(paramiko.ServerInterface):
    """Passes each session to the engine, and allows ten at once, as OpenSSH does."""

    def __init__(self):
        self.channels = []

    def check_auth_publickey(self, username, key):
        return paramiko.AUTH_SUCCESSFUL if key == self.key else paramiko.AUTH_FAILED

    def check_channel_request(self, kind, number):
        busy = sum(not channel.closed for channel in self.channels) >= 10
        return paramiko.OPEN_FAILED_CONNECT_FAILED if busy else paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel, command):
        self.channels.append(channel)
        engine = socket.socket(socket.AF_UNIX)
        engine.connect("/var/run/docker.sock")
        for ends in ((channel, engine), (engine, channel)):
            threading.Thread(target=_pass_on, args=ends, daemon=True).start()
        return command == b"docker system dial-stdio"


def _pass_on(source, target):
    with suppress(OSError, EOFError):
        for data in iter(functools.partial(source.recv, 1 << 16), b""):
            target.sendall(data)
    with suppress(OSError, EOFError):
        target.shutdown(socket.SHUT_RDWR)
        target.close()


@contextmanager
def ssh_to_engine(home):
    """Gives a `DOCKER_HOST`, for a user with this `home`."""
    key = paramiko.ECDSAKey.generate()
    transports = []

    def accept():
        with suppress(OSError):
            while True:
                transports.append(transport := paramiko.Transport(server.accept()[0]))
                transport.add_server_key(key)
                sessions = _Sessions()
                sessions.key = key
                transport.start_server(threading.Event(), sessions)

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        (home / ".ssh").mkdir()
        key.write_private_key_file(str(home / ".ssh/id_ecdsa"))
        (home / ".ssh/known_hosts").write_text(
            f"[127.0.0.1]:{port} {key.get_name()} {key.get_base64()}"
        )
        threading.Thread(target=accept, daemon=True).start()
        yield f"ssh://user@127.0.0.1:{port}"
        server.shutdown(socket.SHUT_RDWR)
    for transport in transports:
        transport.close()
