import base64
import json
import pickle
from unittest import mock

import msgspec
import pytest
from trees import write

from leakmatrix import cli, secret
from leakmatrix.environments import store
from leakmatrix.matrix.loader import load
from leakmatrix.runners.existing import ExistingImage

TOKEN = "Zq8xV3mK7pL2wR9tY4"


@pytest.mark.parametrize(
    ("parse", "whole", "public"),
    [
        (secret.in_url, "git+https://{}@h/a.git@main", "git+https://h/a.git@main"),
        (secret.in_url, "a @ https://me:{}@h:1/a.whl#sha256=1", "a @ https://h:1/a.whl#sha256=1"),
        (secret.in_url, "https://me@corp.example:{}@[::1]/a", "https://[::1]/a"),
        (secret.in_url, "https://me:a/{}@h/a", "https://h/a"),
        (secret.in_url, "a @ https://h/a.whl?a=1&s={} ; extra", "a @ https://h/a.whl?*** ; extra"),
        (secret.in_url, "https://h/{}/files/a.whl", "https://h/***/files/a.whl"),
        (secret.in_url, "ssh://git:{}@h/a", "ssh://git@h/a"),
        (secret.in_index, "https://h/t/{}/simple/", "https://h/t/***/simple/"),
        (secret.in_index, "https://a/{0} https://u:{0}@b", "https://a/*** https://b"),
        (lambda value: secret.in_variable("KEY", value), "{}", "${KEY}"),
    ],
)
def test_only_reveal_gives_the_secret(parse, whole, public):
    kept = parse(whole := whole.format(TOKEN))
    assert (str(kept), f"{kept}", f"{kept:s}", secret.reveal(kept)) == (*[public] * 3, whole)
    assert TOKEN not in repr([kept]) + secret.mask(f"at {whole}, or by {TOKEN}.")
    assert store.digest(kept) == store.digest(public)
    for encode in (json.dumps, msgspec.json.encode, pickle.dumps):
        with pytest.raises(TypeError):
            encode(kept)


@pytest.mark.parametrize(
    "text",
    [
        "https://download.pytorch.org/whl/nightly/cu128",
        "https://download.pytorch.org/whl/rocm6.2.4",
        "a @ https://github.com/me/a/releases/download/nightly20260101/a.whl",
        r"https?://(\w+)/?x",
        "git+ssh://git@h/a@main",
        "git+https://h:8443/a@main",
        "file:///home/somebody/my-wheels@2",
        "numpy<2",
    ],
)
def test_a_text_with_no_secret_stays_plain(text):
    assert secret.in_index(text) == secret.in_url(text) == secret.mask(text) == text


@pytest.mark.parametrize("value", ["1", "cuda", "false", "0,1", "thread", "1048576", ""])
def test_a_setting_does_not_shred_a_log(value):
    _kept = secret.in_variable("SETTING", value)
    log = "line 1: libcuda.so.1 (cuda) is false for 0,1 of 10485760 threads in libpthread"
    assert secret.mask(log) == log


def test_a_secret_is_masked_however_a_program_spells_it():
    key = f"-----BEGIN KEY-----\nfirst/line+of=it\n{TOKEN}\n"
    _kept = [secret.in_url("https://someone:p%40ss%20word@h"), secret.in_variable("KEY", key)]
    header = base64.b64encode(b"someone:p@ss word").decode()
    for spelled in ("p@ss word", header, "first/line+of=it", repr(key)[1:-1], TOKEN[:10]):
        assert spelled not in secret.mask(f"refused '{spelled}'")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("https_proxy", "me:hunter2@127.0.0.1:1"),
        ("DOCKER_HOST", "tcp://me:hunter2@127.0.0.1:1"),
        ("HUB", f"hunter2_{TOKEN}"),
        ("UV_INDEX_OURS_PASSWORD", "hunter2!"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2/bPxRfiCYEXAMPLEKEY"),
    ],
)
def test_the_machines_own_secrets_are_masked(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert "hunter2" not in secret.mask(f"{name}={value}")


def test_indexes_that_print_alike_have_other_checksums_but_logins_do_not_count():
    def checksum(url):
        return secret.checksum([secret.in_index(url)])

    assert checksum("https://h/rocm6.2.4") != checksum("https://h/rocm6.3.1")
    assert checksum("https://a:b@h/rocm6.2.4") == checksum("https://h/rocm6.2.4")


def test_an_index_and_a_user_that_are_named_after_the_project_do_not_shred_its_paths():
    _kept = secret.in_index(
        "https://builder:hunter2@H.example:443/artifactory/api/my_project/simple"
    )
    log = 'File "/home/builder/my_project/lib/site-packages/my_project/core.py", in my_project'
    assert secret.mask(log) == log
    for start in ("https://h.example", "Max retries exceeded with url: "):
        said = secret.mask(f"{start}/artifactory/api/my_project/files/a")
        assert said == f"{start}/***/api/***/files/a"


def test_a_value_that_the_matrix_publishes_anyway_is_not_masked(tmp_path):
    matrix = """
libraries:
  keras:
    with: [tensorflow, postgres]
    env: {KERAS_BACKEND: tensorflow, DTYPE: bfloat16, DB_PASSWORD: postgres, OTHER: hunter2}
    variants: {opencl: {DEVICE: opencl}}
    scenarios: loops
"""
    _kept = load(write(tmp_path, {"matrix.yaml": matrix, "loops/bfloat16.py": ""}) / "matrix.yaml")
    log = "bfloat16.py: No module named 'tensorflow' for opencl"
    assert secret.mask(f"{log} postgres hunter2") == log + " ${DB_PASSWORD} ${OTHER}"


def test_a_mistyped_option_does_not_repeat_a_login(capsys):
    with pytest.raises(SystemExit):
        cli.parse(["plan", f"--onyl=version=git+https://{TOKEN}@h/a"])
    assert "--onyl=version=git+https://h/a" in capsys.readouterr().err


def test_the_variables_of_a_users_image_are_masked():
    client, token = mock.Mock(), TOKEN[::-1]
    client.images.get().attrs = {"Id": "a", "Config": {"Env": [f"HUB={token}", "ARCH=x86_64"]}}
    ExistingImage(client, "mine:1", "python3", "/host")
    assert secret.mask(f"{token} x86_64") == "${HUB} x86_64"
