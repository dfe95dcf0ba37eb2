import pytest

from leakmatrix.starter import metadata


@pytest.mark.parametrize(
    ("files", "required"),
    [
        (
            {"pyproject.toml": '[project]\n# requires-python = "<3"\nrequires-python=">=3.9"'},
            ">=3.9",
        ),
        ({"pyproject.toml": "project.'requires-python' = '''>=3.10'''"}, ">=3.10"),
        ({"pyproject.toml": '[tool.other]\nrequires-python = ">=3.13"'}, None),
        ({"pyproject.toml": "[", "setup.cfg": "[options]\npython_requires = >=3.8"}, ">=3.8"),
        ({"setup.py": 'LEAST = "~=3.7"\nsetuptools.setup(python_requires=LEAST)'}, "~=3.7"),
        ({"setup.py": "print 'Python 2'"}, None),
    ],
)
def test_required_python(files, required):
    assert metadata.required_python(lambda name: files.get(name, "")) == required
