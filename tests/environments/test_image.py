import io
import os
import tarfile
import uuid

import pytest
from environments.projects import EXTENSION, SETUP, cell, commit, local, wheel
from trees import write

from leakmatrix.cache import cache_dir
from leakmatrix.environments.builders import ImageBuilder
from leakmatrix.errors import BuildError
from leakmatrix.matrix.cells import Driver
from leakmatrix.matrix.icds import parse_icd

pytestmark = pytest.mark.slow


def layers(client, **fields):
    image = client.images.get(ImageBuilder(client).build(cell(**fields)).location)
    return image.id, image.attrs["RootFS"]["Layers"]


def test_drivers_share_every_layer_and_versions_all_but_the_last(client, tmp_path):
    def build(driver, value):
        packages = local("tiny", wheel(tmp_path, value))
        return layers(
            client, icd=parse_icd("nvidia"), driver=Driver(version=driver), packages=packages
        )

    (first_id, first), (second_id, second), (_, other) = (
        build("580", 1),
        build("535", 1),
        build("580", 2),
    )
    assert first_id != second_id
    assert first == second
    assert first[:-1] == other[:-1]
    assert first != other


def test_nothing_of_the_host_stays_in_an_image(client, tmp_path, monkeypatch):
    secret = uuid.uuid4().hex
    certificate = f"-----BEGIN CERTIFICATE-----\n{secret}\n-----END CERTIFICATE-----\n"
    write(
        tmp_path,
        {"ca.pem": certificate, "tree/setup.py": SETUP, "tree/answer.c": EXTENSION % 1},
    )
    monkeypatch.setenv("CURL_CA_BUNDLE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("no_proxy", f"{secret}.example")
    check = 'grep -q "${no_proxy%.example}" "$SSL_CERT_FILE"; cp "$SSL_CERT_FILE" ~ && cp ~/* /tmp'
    write(tmp_path, {"build.sh": f"# {uuid.uuid4()}\n{check}\n"})
    built = cell(packages=local("answer", tmp_path / "tree"), script=tmp_path / "build.sh")
    image = client.images.get(ImageBuilder(client).build(built).location)
    saved = b"".join(image.save())
    with tarfile.open(fileobj=io.BytesIO(saved)) as archive:
        assert "manifest.json" in archive.getnames()
    assert b"PyInit_answer" in saved  # so the layers are not compressed
    for trace in (secret, tmp_path, cache_dir("")):
        assert saved.count(os.fsencode(trace)) == 0, trace
    client.images.remove(image.id)


def test_a_source_compiles_against_debian_packages_which_the_image_then_has(client, tmp_path):
    setup = SETUP.replace('["answer.c"]', '["answer.c"], libraries=["cjson"]')
    source = "#include <cjson/cJSON.h>\n" + EXTENSION.replace("%d", 'cJSON_Parse("42")->valueint')
    commit(tmp_path, {"setup.py": setup, "answer.c": source})
    built = cell(packages=local("answer", tmp_path), apt=("libcjson-dev",))
    show = ["python", "-c", "import answer; print(answer.value)"]
    image = ImageBuilder(client).build(built).location
    assert client.containers.run(image, show, network_mode="none", remove=True) == b"42\n"


def test_the_name_of_a_debian_package_stays_text(client):
    with pytest.raises(BuildError) as caught:
        ImageBuilder(client).build(cell(apt=("'\"$(echo hello)",)))
    assert "$(echo hello)" in caught.value.log
