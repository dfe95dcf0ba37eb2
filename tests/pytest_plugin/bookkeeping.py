"""Tests that leak nothing, but of which pytest remembers much. test_plugin.py runs this file."""

import logging
import sys
import unittest
import warnings
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

CLIENT = mock.Mock()


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    (folder / "file").write_text("kept")
    return folder, bytearray(b"x" * (8 << 20))


@pytest.fixture
def narrow(wide):
    yield (wide[0] / "file").read_text(), bytearray(b"x" * (8 << 20))
    assert wide[0].is_dir()


def test_fixtures(narrow, request, record_property):
    CLIENT.files.send(narrow[0])
    CLIENT.files.send.assert_called_once()
    request.applymarker(pytest.mark.filterwarnings("default"))
    request.addfinalizer(lambda: None)
    record_property("key", "value")
    assert narrow[0] == "kept"
    with pytest.raises(ZeroDivisionError) as caught:
        divmod(1, 0)
    assert caught.match("zero")


def test_output_logs_and_warnings(caplog):
    print("out" * 50_000)
    print("err" * 100, file=sys.stderr)
    logging.getLogger("library").warning("logged %s", "x" * 1000)
    warnings.warn("warned", stacklevel=1)
    assert len(caplog.records) == 1


def test_files_and_patches(tmp_path, monkeypatch, recwarn, capfd):
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").write_text("text")
    monkeypatch.setenv("FOLDER", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    warnings.warn("caught", stacklevel=1)
    print("read")
    assert (len(recwarn), capfd.readouterr().out) == (1, "read\n")


class TestClass:
    @pytest.fixture(autouse=True)
    def new_self(self):
        assert not hasattr(self, "mark")
        self.mark = bytearray(1000)

    @settings(max_examples=3)
    @given(st.lists(st.integers()))
    def test_examples(self, numbers):
        assert sum(numbers) == sum(reversed(numbers))


class Case(unittest.TestCase):
    def setUp(self):
        self.data = bytearray(1 << 20)
        self.addCleanup(lambda: None)

    def test_subtests(self):
        for number in range(2):
            with self.subTest(number=number):
                assert self.data[number] == 0
