import http.server
import subprocess
from contextlib import closing

import pytest
from environments.servers import serving

from leakmatrix.environments import engine
from leakmatrix.environments.builders import FolderBuilder, ImageBuilder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache."""
    monkeypatch.setenv("LEAKMATRIX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def client():
    with closing(engine.connect()) as client:
        yield client


@pytest.fixture(params=["folder", "image"])
def shell(request):
    """Build a cell of either kind, and give what a shell command prints in it."""

    def in_folder(cell, command):
        variables = {**FolderBuilder().build(cell).variables, "HOME": str(home)}
        return subprocess.check_output(["sh", "-ec", command], env=variables, cwd=home, text=True)

    def in_image(cell, command):
        client = request.getfixturevalue("client")
        image = ImageBuilder(client).build(cell).location
        options = {"network_mode": "none", "user": "1234", "working_dir": "/tmp", "remove": True}
        options["environment"] = {"HOME": "/tmp"}
        return client.containers.run(image, ["sh", "-ec", command], **options).decode()

    home = request.getfixturevalue("tmp_path_factory").mktemp("home")
    return in_folder if request.param == "folder" else in_image


@pytest.fixture
def no_network():
    """Variables that send every request to a proxy which refuses it, and the requests it saw."""
    seen = []

    class Refuser(http.server.BaseHTTPRequestHandler):
        def refuse(self):
            seen.append(self.path)
            self.send_error(403)

        do_CONNECT = do_GET = do_HEAD = refuse

    with serving(Refuser) as proxy:
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        yield {**dict.fromkeys(names, proxy), "no_proxy": "", "NO_PROXY": ""}, seen
