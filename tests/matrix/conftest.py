import textwrap

import pytest

from leakmatrix.matrix.loader import load


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working directory, with one scenario."""
    (tmp_path / "scenarios").mkdir()
    (tmp_path / "scenarios/loop.py").write_text("def step():\n    pass\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def load_text(project):
    """Write matrix.yaml and load it."""

    def write_and_load(text):
        data = text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()
        (project / "matrix.yaml").write_bytes(data)
        return load("matrix.yaml")

    return write_and_load
