"""The base image that is made here where no registry serves one."""

import http.server
import lzma
from unittest.mock import MagicMock

import pytest
from environments import servers

from leakmatrix import secret
from leakmatrix.environments import base, debian
from leakmatrix.environments.downloads import download
from leakmatrix.errors import BuildError


@pytest.mark.slow
def test_the_bootstrap_takes_only_a_package_list_that_debian_signed(monkeypatch):
    release = download(f"{debian.mirror()}/dists/{debian.SUITE}/InRelease")
    assert debian.signed_text(release).startswith("Origin: Debian")
    with pytest.raises(BuildError, match="not signed by Debian"):
        debian.signed_text(release.replace(b"Label: Debian", b"Label: Edited"))

    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                release if "InRelease" in self.path else lzma.compress(b"Package: apt")
            )

    monkeypatch.setattr("leakmatrix.environments.downloads._TRIES", 1)
    with servers.serving(Mirror) as url:
        monkeypatch.setenv("LEAKMATRIX_DEBIAN_MIRROR", url)
        with pytest.raises(BuildError, match=r"Packages\.xz"):
            debian.current_packages()


def test_two_bootstraps_on_one_engine_remove_only_their_own_half_made_image(monkeypatch):
    monkeypatch.setattr(debian, "write_root", lambda debs, to: None)
    layers = MagicMock(once=lambda tag, make: make())
    pin = base.BasePin(debs=(debian.Deb(file="apt.deb", sha256="0" * 64),))
    assert base.find(layers, pin).image == base.find(layers, pin).image
    made = [call.args[1] for call in layers.api.import_image_from_file.call_args_list]
    assert len(set(made)) == 2
    assert [call.args[0] for call in layers.api.remove_image.call_args_list] == made


def test_a_token_in_a_mirrors_path_is_masked(monkeypatch):
    monkeypatch.setenv("LEAKMATRIX_DEBIAN_MIRROR", "https://example.org/hunter2-x/debian/")
    assert debian.mirror() == "https://example.org/hunter2-x/debian"
    assert secret.mask(debian.security_mirror()) == "https://example.org/***/debian-security"
