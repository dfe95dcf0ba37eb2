from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakmatrix.errors import UsageError
from leakmatrix.matrix.keys import FILTERS
from leakmatrix.matrix.matcher import CellIndex, Filter, value_matches
from leakmatrix.matrix.shards import Shard
from leakmatrix.model.axes import Axes

seeded = settings(derandomize=True, deadline=None, database=None)

VALUES = {
    "driver": [None, "535.10", "580", "580.159"],
    "icd": ["none", "nvidia", "pocl-pthreads", "pocl-pthreads@6.0", "pocl-cuda@7.1"],
    "library": ["torch", "pytorch"],
    "version": [None, "3.1", "3.10", "latest", "./src"],
}
PATTERNS = [
    *(f"{axis}={value}" for axis, values in VALUES.items() for value in values),
    *("driver>=565", "icd=pocl-*", "icd=*@<7", "version<3.5", "version!=3.1", "library=*torch"),
]
cells = st.builds(Axes, id=st.just("x"), **{k: st.sampled_from(v) for k, v in VALUES.items()})
terms = st.lists(st.sampled_from(PATTERNS), max_size=4)
releases = st.tuples(st.integers(0, 12), st.integers(0, 12))


@pytest.mark.parametrize(
    ("term", "matched", "unmatched"),
    [
        ("version=3.10", ["3.10", "3.10.0"], ["3.1", "3.10.1", "latest", None]),
        ("version=<2025", ["2024.3", "2024.4rc1"], ["2025", "latest", "./src", None]),
        ("version>=1,<2", ["1", "1.9"], ["0.9", "2"]),
        ("version>=2025", ["2026.1.5", "latest"], ["2024.3", "git+https://example.org/a@2026"]),
        ("version=2.*", ["2.9.1"], ["20.1"]),
        ("driver=580", ["580", "580.159"], ["5801", "535", None]),
        ("driver=580.159", ["580.159"], ["580", "580.15"]),
        ("driver==580", ["580"], ["580.159"]),
        ("driver=none", [None], ["580"]),
        ("ICD=PoCL-pthreads", ["pocl-pthreads", "pocl-pthreads@6.0"], ["pocl-cuda@6.0"]),
        ("icd=pocl-pthreads@6.0", ["pocl-pthreads@6.0"], ["pocl-pthreads", "pocl-pthreads@7.1"]),
        ("icd=pocl-*@<7", ["pocl-cuda@6.0"], ["pocl-cuda@7.1", "pocl-cuda", "nvidia"]),
        ("library=torch", ["Torch"], ["pytorch", "torch-cpu"]),
        ("library=a[1]*", ["a[1]b"], ["a1b"]),
        ("dependency=torch", ["torch==2.9.1"], ["torchvision==2.9.1", None]),
        ("dependency=torch<2.10", ["torch==2.9.1"], ["torch==2.10.0", "jax==2.9.1"]),
        ("dependency=torch2", [], ["torch==2"]),
        ("cell=a_1", ["a_1"], ["a_10"]),
    ],
)
def test_patterns(term, matched, unmatched):
    [(axis, [pattern])] = Filter.parse([term]).patterns.items()
    assert [v for v in matched + unmatched if value_matches(axis, pattern, v)] == matched


@pytest.mark.parametrize("term", ["icd", "icd=", "=nvidia", "idc=nvidia"])
def test_a_bad_term_is_refused(term):
    with pytest.raises(UsageError):
        Filter.parse([term])


@seeded
@given(st.sampled_from(FILTERS), st.text(), st.text())
def test_any_text_matches_itself_and_none_raises(axis, text, other):
    assert value_matches(axis, text, text)
    assert value_matches(axis, text, other) in (True, False)


@seeded
@given(releases, releases)
def test_ranges_order_versions_as_numbers(version, bound):
    value, limit = (".".join(map(str, each)) for each in (version, bound))
    assert value_matches("version", f"<{limit}", value) == (version < bound)
    assert value_matches("version", f">={limit}", value) == (version >= bound)
    assert value_matches("version", limit, value) == (version == bound)


@seeded
@given(cells, terms)
def test_axes_narrow_and_repeats_of_an_axis_widen(cell, terms):
    holds = {}
    for single in (Filter.parse([term]) for term in terms):
        [axis] = single.patterns
        holds[axis] = holds.get(axis, False) or single.matches(cell)
    assert Filter.parse(terms).matches(cell) == all(holds.values())
    assert Filter.parse(t.upper() for t in terms[::-1] * 2).matches(cell) == all(holds.values())


@seeded
@given(st.lists(cells, min_size=1, max_size=12), terms)
def test_the_index_agrees_with_the_filter_or_refuses_it(cells, terms):
    cells = [replace(cell, id=str(number)) for number, cell in enumerate(cells)]
    wanted = Filter.parse(terms)
    expected = {cell.id for cell in cells if wanted.matches(cell)}
    if expected and all(any(map(Filter.parse([term]).matches, cells)) for term in terms):
        assert CellIndex(cells).find(wanted) == expected
    else:
        with pytest.raises(UsageError, match="no cell has"):
            CellIndex(cells).find(wanted)


@seeded
@given(st.integers(0, 200), st.integers(1, 30))
def test_shards_are_even_and_hold_every_cell_once(size, count):
    parts = [Shard.parse(f"{n}/{count}").of(range(size)) for n in range(1, count + 1)]
    assert [cell for part in parts for cell in part] == list(range(size))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
