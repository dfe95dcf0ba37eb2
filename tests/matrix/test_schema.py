"""The JSON schema for editors says what the loader says."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from leakmatrix.cli import main
from leakmatrix.errors import UsageError
from leakmatrix.starter.origin import SCHEMA

ROOT = Path(__file__).parents[2]
STORED = (ROOT / SCHEMA).read_text()
VALIDATOR = jsonschema.Draft202012Validator(json.loads(STORED))


def test_the_stored_schema_is_current(capsys):
    assert main(["plan", "--schema"]) == 0
    assert capsys.readouterr().out == STORED, f"run `leakmatrix plan --schema > {SCHEMA}`"
    VALIDATOR.check_schema(VALIDATOR.schema)


def test_it_takes_real_matrices():
    for path in ROOT.glob("matrix*.yaml"):
        VALIDATOR.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("own", "top", "valid"),
    [
        ("gpu: 'yes'", "drivers: [580, {590@580: }]", True),
        ("gpu: , variants: {a: }, env: {A: true}", "drivers: 580", True),
        ("versions: [[1, 2], 3]", "exclude: [[{version: 1}], {version: 2}]", True),
        ("", "known-leaks: {driver: null, up-to: {heap: 0}}", True),
        ("", ".anchors: [1]\nx-more: 2", True),
        ("verions: 1", "", False),
        ("gpu: maybe", "", False),
        ("env: A=1", "", False),
        ("timeout: ", "", False),
        ("", "anchors: 1", False),
        ("", "drivers: {580: {card: a}}", False),
        ("", "exclude: [{}]", False),
        ("", "known-leaks: {link: 'https://example.org'}", False),
        ("", "known-leaks: {scenario: loop, up-to: {haep: 1}}", False),
        ("", "known-leaks: {scenario: loop, up-to: {}}", False),
    ],
)
def test_it_agrees_with_the_loader(load_text, own, top, valid):
    text = f"libraries: {{lib: {{scenarios: scenarios, {own}}}}}\n{top}"
    assert VALIDATOR.is_valid(yaml.safe_load(text)) == valid
    if valid:
        assert load_text(text).cells
    else:
        with pytest.raises(UsageError):
            load_text(text)
