"""The search, on scripted answers, and what counts as a change."""

from operator import ne

from hypothesis import given, settings
from hypothesis import strategies as st

from leakmatrix.bisect.bisection import differences
from leakmatrix.bisect.search import GIVE_UP, LEAST, find_changes
from leakmatrix.model.meters import unit_of
from leakmatrix.model.records import Finding, Outcome


def differ(one, other):
    return len({*one}) == len({*other}) == 1 and one[0] != other[0]


def twice(*_):
    return 2


def search(answers, least=LEAST):
    asked = []

    def judge(point):
        asked.append(point)
        return answers[point]

    return find_changes(len(answers), judge, differ, twice, least), asked


def test_one_commit_in_64_takes_ten_builds_wherever_the_broken_one_lies():
    for first in range(1, 64):
        for broken in range(1, 63):
            answers = [None if point == broken else point >= first for point in range(64)]
            found, asked = search(answers)
            assert found.changes == [(first - 1 - (broken == first - 1), first + (broken == first))]
            assert len(set(asked)) <= 10


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([0, 1, 2, None]), min_size=2, max_size=40), st.booleans())
def test_each_change_is_confirmed_and_has_nothing_decidable_inside(answers, every):
    found, asked = search(answers, 50 if every else LEAST)
    for low, high in found.changes:
        assert None not in (answers[low], answers[high])
        assert answers[low] != answers[high]
        assert set(answers[low + 1 : high]) <= {None}
        assert asked.count(low) == asked.count(high) == 2
    if every:
        decided = [answer for answer in answers if answer is not None]
        assert len(found.changes) == sum(map(ne, decided, decided[1:]))


def test_a_small_old_leak_hides_no_large_new_one():
    assert search([0] * 20 + [1] * 30 + [2] * 14)[0].changes == [(19, 20), (49, 50)]


def test_a_leak_that_came_and_went_is_found_between_ends_that_agree():
    assert search([0, 0, 1, 0, 0])[0].changes == [(1, 2), (2, 3)]
    assert search([0] * 60 + [1] * 15 + [0] * 25)[0].changes == [(59, 60), (74, 75)]
    assert len(search([0] * 100)[1]) == LEAST


def test_it_steps_in_from_an_end_with_no_verdict():
    assert search([None, None, True, False, False, None])[0].changes == [(2, 3)]


def test_it_does_not_walk_through_old_versions_on_which_nothing_runs():
    assert len(search([None] * 100 + [False] * 100)[1]) < 18


def test_a_long_broken_stretch_is_not_walked_through():
    found, asked = search([False] * 10 + [True] * 10 + [None] * 170 + [True] * 10)
    assert found.changes == [(9, 10)]
    assert len(asked) < 25


def test_it_gives_up_when_nothing_has_a_verdict():
    found, asked = search([None] * 100)
    assert (found.changes, len(asked)) == ([], GIVE_UP)


def test_a_side_that_contradicts_itself_is_stepped_over():
    answers = [[False, False], [True, False], [True, True]]
    assert find_changes(3, lambda point: answers[point].pop(0), differ, twice).changes == [(0, 2)]


def test_a_side_may_be_inconclusive_once():
    answers = [[False, False], [True, None, True], [True]]
    assert find_changes(3, lambda point: answers[point].pop(0), differ, twice).changes == [(0, 1)]


def test_a_drift_whose_neighbours_are_alike_is_a_range():
    found = find_changes(9, lambda point: point, lambda a, b: b[0] - a[0] > 5, twice)
    assert found.changes == [(0, 6)]


def leak(reach=(), **rates):
    found = [Finding(m, r, unit_of(m), 0.9 * r, 1.1 * r) for m, r in rates.items()]
    reach = {"heap": 2, "mapped": 8, "fds": 0.001, **dict(reach)}
    return Outcome("loop", "leak" if rates else "clean", findings=tuple(found), reach=reach)


def changed(before, after):
    return {quantity.meter: order for quantity, order in differences([before], [after]).items()}


def test_a_change_is_of_verdict_or_of_rate():
    assert changed(leak(), leak(fds=1, heap=90)) == {"fds": "above", "heap": "above"}
    assert changed(leak(heap=1000), leak(heap=1600)) == {"heap": "above"}
    assert changed(leak(heap=1e6), leak(heap=866)) == {"heap": "below"}
    assert changed(leak(heap=866), leak(fds=1, heap=900)) == {"fds": "above"}


def test_what_one_side_could_not_have_seen_is_no_change():
    assert not changed(leak(heap=1e6), leak(mapped=1e6))
    assert not changed(leak({"heap": 1000}, device=1e8), leak(device=1e8, heap=200))
    assert not changed(leak(heap=900), leak(pool=1e6, heap=900))
