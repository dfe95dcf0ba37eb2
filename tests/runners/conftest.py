import uuid
from contextlib import closing

import pytest
from runners.engines import load_image
from runners.support import Project

from leakmatrix.environments.engine import connect
from leakmatrix.errors import Unavailable


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "my projé")
    yield made
    for run in made.started:
        run.process.terminate()
        run.process.wait()


@pytest.fixture(scope="session")
def client():
    try:
        connected = connect()
    except Unavailable as error:
        pytest.skip(str(error))
    with closing(connected):
        yield connected


@pytest.fixture(scope="session")
def small_image(client):
    """The arguments that run cells in a small ready-made image."""
    tag = f"runner-test-{uuid.uuid4().hex[:12]}"
    yield load_image(client, tag)
    client.api.remove_image(tag, force=True)
