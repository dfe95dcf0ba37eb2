"""The search, on scripted answers, and what counts as a change."""

from operator import ne

from hypothesis import given, settings
from hypothesis import strategies as st

from leakmatrix.bisect.rates import changed_meter
from leakmatrix.bisect.search import GIVE_UP, LEAST, find_changes
from leakmatrix.model.meters import unit_of
from leakmatrix.model.records import Finding, Outcome


def search(answers, least=LEAST):
    asked = []

    def judge(point):
        asked.append(point)
        return answers[point]

    return find_changes(len(answers), judge, ne, least), asked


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


def test_a_long_broken_stretch_is_not_walked_through():
    found, asked = search([False] * 10 + [True] * 10 + [None] * 170 + [True] * 10)
    assert found.changes == [(9, 10)]
    assert len(asked) < 25


def test_it_gives_up_when_nothing_has_a_verdict():
    found, asked = search([None] * 100)
    assert (found.changes, len(asked)) == ([], GIVE_UP)


def test_a_side_that_contradicts_itself_is_stepped_over():
    answers = [[False, False], [True, False], [True, True]]
    assert find_changes(3, lambda point: answers[point].pop(0), ne).changes == [(0, 2)]


def test_a_side_may_be_inconclusive_once():
    answers = [[False, False], [True, None, True], [True]]
    assert find_changes(3, lambda point: answers[point].pop(0), ne).changes == [(0, 1)]


def leak(steps=1000, blind=(), **rates):
    found = [Finding(m, r, unit_of(m), 0.9 * r, 1.1 * r) for m, r in rates.items()]
    return Outcome("loop", "leak", findings=tuple(found), steps=steps, blind=dict.fromkeys(blind))


def test_a_change_is_of_verdict_or_a_large_one_of_rate():
    assert changed_meter(Outcome("loop", "clean"), leak(fds=1, heap=90)) == "fds"
    assert changed_meter(leak(heap=866), leak(heap=2000)) is None
    assert changed_meter(leak(heap=1e6), leak(heap=866)) == "heap"
    assert changed_meter(leak(heap=866), leak(pool=1e6, heap=1e6)) == "pool"
    assert changed_meter(leak(heap=866), leak(fds=1, heap=900)) == "fds"


def test_what_one_side_could_not_have_seen_is_no_change():
    assert changed_meter(leak(heap=1e6), leak(mapped=1e6)) is None
    assert changed_meter(leak(device=1e8, steps=30), leak(device=1e8, heap=200)) is None
    assert changed_meter(leak(heap=900, blind=["pool"]), leak(pool=1e6, heap=900)) is None
