"""The files of this folder, filled in."""

import json
import re
from importlib import resources

import jinja2

from leakmatrix.starter.origin import Origin

# The usual braces are GitHub's own.
_TEMPLATES = jinja2.Environment(
    block_start_string="<%",
    block_end_string="%>",
    variable_start_string="<<",
    variable_end_string=">>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)


def text(name: str) -> str:
    return (resources.files(__package__) / name).read_text()


def render(name: str, **values: object) -> str:
    return _TEMPLATES.from_string(text(name)).render(scalar=_scalar, sequence=_sequence, **values)


def gate(origin: Origin, *, cpu: bool, gpu: bool) -> str:
    return render("gate.yml.j2", action=origin.action, cpu=cpu, gpu=gpu)


def workflow(source: str, *, pull_requests: bool = True) -> str:
    """The workflow that runs the matrix. Beside the gate, it leaves pull requests to that."""
    filled = text("workflow.yml").replace('SOURCE: ""', f"SOURCE: {json.dumps(source)}")
    return filled if pull_requests else re.sub(r"  pull_request:\n    .*\n", "", filled)


def with_lfs(workflow: str) -> str:
    """Without this, a checkout has pointers in place of the files."""
    return re.sub(r"( +)submodules: recursive\n", r"\g<0>\1lfs: true\n", workflow)


def _scalar(value: str) -> str:
    plain = re.fullmatch(r"\w[\w./-]*|\.", value) and value.lower() != "null"
    return value if plain else json.dumps(value, ensure_ascii=False)


def _sequence(values: list[str]) -> str:
    return f"[{', '.join(map(_scalar, values))}]"
