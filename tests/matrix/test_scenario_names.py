import pytest

from leakmatrix.matrix.scenario_names import names_in

TEXT = '''
"""@scenario in a text, and
def in_a_text(): ...
"""
@leakmatrix.scenario(controls=CONTROLS)
def marked():
    local = "\\d"
    def inner(): ...
if new:
    made = factory()
sweep({"in a table": f, "another": g})
class TestGroup:
    def test_one(self): ...
'''


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (TEXT, {"marked", "made", "in a table", "another", "TestGroup"}),
        ("# def test_old(): ...\nfrom leakmatrix import scenario\ndef step(): ...", {"step"}),
        ("def broken(", set()),
    ],
    ids=["rich", "plain", "broken"],
)
def test_only_code_counts(tmp_path, text, names):
    (file := tmp_path / "loop.py").write_text(text)
    assert names_in(file) == {"loop", *names}


@pytest.mark.parametrize("name", ["copy2", "sum_f32"])
def test_a_known_leak_may_name_a_swept_scenario_that_resembles_another(load_text, project, name):
    text = "def copy(): ...\nsweep({'copy2': copy, 'sum_f16': copy, f'sum_{wide}': copy})"
    (project / "scenarios/table.py").write_text(text)
    library = "libraries: {a: {scenarios: scenarios}}"
    matrix = load_text(f"{library}\nknown-leaks: {{scenario: {name}}}")
    assert matrix.known_leaks[0].scenarios == (name,)
