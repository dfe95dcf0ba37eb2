"""The first screen: the conclusion, the advice, the public reports and the overview."""

from dataclasses import replace

import pytest
from reports.made_up import LINK, axes, clean, leak, published, result, table_of, whole

from leakmatrix.model.axes import Axes
from leakmatrix.model.meters import GIB, MIB
from leakmatrix.model.records import Outcome
from leakmatrix.reports.grid import grids
from leakmatrix.reports.headings import as_spans
from leakmatrix.reports.overview import overview
from leakmatrix.reports.report import Report
from leakmatrix.reports.severity import roughly, severity
from leakmatrix.results import history
from leakmatrix.results.store import Known


def report(*results):
    return Report.of(table_of(*results), history.EMPTY)


def leaking(**rates):
    findings = tuple(leak(rate=r, meter=m.replace("_", "-")).findings[0] for m, r in rates.items())
    return replace(leak(), findings=findings, reach={}, steps=24)


def known(*outcomes, **fields):
    return result(*outcomes, known={each.scenario: Known() for each in outcomes}, **fields)


def timed(outcome):
    return replace(outcome, findings=(replace(outcome.findings[0], timed=True),))


@pytest.mark.parametrize(
    ("outcome", "card", "fills"),
    [
        (leaking(mapped=2 * GIB, device=518 * MIB, fds=18), "A", "a 24 GiB card in 47 steps"),
        (leaking(device=MIB, fds=18), "A", "a limit of 1,024 fds in 56 steps"),
        (leaking(mapped=2 * GIB), None, "the 128 TiB address space in 65,000 steps"),
        (leaking(mapped=4096), None, "a 64 GiB host in 16 million steps"),  # may be resident too
        (leaking(cl_objects=1, cl_bytes=MIB), None, "a 64 GiB host in 65,000 steps"),
        (leaking(cl_objects=1, cl_bytes=MIB), "A", "a 24 GiB card in 24,000 steps"),
        (timed(leaking(heap=MIB)), None, "a 64 GiB host in 18 hours"),
        (leaking(cl_objects=1), None, ""),
    ],
)
def test_the_memory_that_runs_out_first_leads(outcome, card, fills):
    [(_, entry)] = table_of(result(outcome, card=card)).entries
    assert severity(entry).fills.removeprefix("fills ") == fills


def test_steps_are_never_rounded_up():
    numbers = (0.3, 47.9, 999, 24_999, 1.39e6, 7e9)
    assert [roughly(n, short=True) for n in numbers] == ["1", "47", "990", "24k", "1.3M", "7G"]


@pytest.mark.parametrize(
    ("results", "words"),
    [
        ([], "Could not tell: nothing was measured"),
        ([result(clean())], "No leak found in 1 cell"),
        ([result(clean(quick=True, model=True))], "No leak found in 1 cell (quick, model)"),
        ([result(clean(blind={"device": "stuck"}))], "No leak found in 1 cell (not all seen)"),
        (
            [result(clean()), result(whole("not-run"), cell=axes("2"))],
            "No leak found in 1 cell (not all measured)",
        ),
        ([result(clean()), result(whole("error"), cell=axes("2"))], "Could not tell: 1 error"),
        ([known(leak(rate=GIB))], "lib leaks; the worst case fills a 64 GiB host in 64 steps"),
        ([result(leak(rate=2, meter="handles"))], "lib leaks 2 handles per step"),
        ([result(leak(), cell=Axes(id="watch"))], "loop leaks 1 KiB of host memory per step"),
        (
            [result(replace(clean(), over_peak_limit=True, reason="8 to 10 MiB"))],
            "1 peak over the limit",
        ),
    ],
)
def test_the_conclusion(results, words):
    assert report(*results).conclusion == words


def test_advice_names_the_jump_and_takes_in_the_lesser_leaks_there():
    def version(name, *outcomes):
        return known(*outcomes, cell=axes(name))

    later = leak("big", MIB), clean("big[detach]", control_of="big"), leak("small")
    [advice] = report(
        version("1.0", leak("big", 1024), clean("small")),
        version("2.0", *later),
        version("3.0", *later),
    ).advice
    assert (advice.title, advice.remedy) == ("Avoid lib from 2.0 on", "Stopped by: detach.")
    assert "1 MiB of host memory per step. That is 1,000 times as much as on 1.0." in advice.text
    assert [each.row.scenario for each in advice.also] == ["small"]


def test_the_nearest_clean_cell_is_not_one_that_leaks_as_much_and_keeps_its_marks():
    found = report(
        known(leak("a", MIB), clean("b"), cell=axes("1.0")),
        known(clean("a"), leak("b", MIB), cell=axes("2.0")),
        known(clean("a", quick=True), clean("b"), cell=axes("3.0")),
    )
    assert found.advice[0].title == "Avoid lib 1.0"
    assert found.advice[0].text.endswith("Nearest clean: 3.0 (quick).")


def test_a_new_leak_comes_before_a_worse_one_that_is_known():
    found = report(known(leak("old", GIB)), result(leak("new"), cell=axes(library="other")))
    assert [each.scenario for each in found.advice] == ["new", "old"]


def test_a_peak_that_rose_is_advice(tmp_path, capsys):
    sizes = {"1.11": 141, "1.12": 1097, "1.13": 1100, "1.14": 147}
    results = [result(clean(peaks={"heap": n * MIB}), cell=axes(v)) for v, n in sizes.items()]
    published(tmp_path, *results)
    for text in (capsys.readouterr().out, (tmp_path / "summary.md").read_text()):
        assert "but lib needs more memory on 1.12 than on 1.11" in text
        assert "(7.8 times). It is lower again on 1.14." in " ".join(text.split())
    assert 'name="peak.heap" value="147849216"' in (tmp_path / "junit.xml").read_text()
    assert report(*results[1:]).advice == []
    died = result(Outcome("loop", "error", peaks={"heap": MIB}), cell=axes("1.14"))
    [advice] = report(*results[:3], died).advice
    assert "lower again" not in advice.text


def test_each_public_report_says_whether_it_reproduced():
    forge = "https://forge.example/team/fire/issues/"
    others = [
        clean("model", link=f"{forge}2", model=True, quick=True),
        Outcome("never", "skipped", link=f"{forge}3"),
        leak("untitled", 64),
    ]
    rate = "1 GiB of host memory per step"
    titled = {"untitled": Known(report="a report with no address")}
    found = report(
        result(leak(rate=1024, link=LINK), *others, cell=axes(icd="rusticl"), known=titled),
        result(
            leak(rate=GIB, link=LINK),
            clean("loop[once]", control_of="loop"),
            cell=axes(icd="nvidia"),
        ),
    )
    assert {each.name: (each.word, each.text) for each in found.public} == {
        "example.org #196": (
            "reproduced",
            f"Leaks in 2 of 2 cells. Worst: lib on the nvidia ICD, {rate}. Stopped by: once.",
        ),
        "fire #2": (
            "not reproduced by a model",
            "Clean in 1 cell, on rusticl (quick). The library itself did not run.",
        ),
        "fire #3": ("not measured", "No cell gave a verdict on it."),
        "a report with no address": (
            "reproduced",
            "Leaks in 1 of 1 cell. Worst: 64 B of host memory per step.",
        ),
    }


def test_a_version_is_marked_with_the_leaks_that_never_ran_there():
    skipped = Outcome("b", "skipped"), Outcome("gpu", "skipped", file="s/gpu.py")
    [grid] = grids(
        table_of(
            result(leak("a"), leak("b"), leak("c", file="s/gpu.py"), clean()),
            result(clean(), cell=axes("2.0")),
            result(clean(), *skipped, cell=axes("3.0")),
            result(clean("a"), *skipped, cell=axes("4.0"), known={"b": Known()}),
        )
    )
    assert [grid.untried([column]) for column in grid.columns] == [
        *([], ["3 leaks not run"], ["1 leak not run"], ["1 leak not run"])
    ]


def test_the_overview_heads_both_drivers_and_marks_what_is_quick_or_of_another_release():
    def cell(driver, user, *outcomes, **fields):
        where, inside = axes(driver=driver, variant="cuda"), {"user_driver": user}
        seen = {"card": "NVIDIA H200", "seen": "580.1", "inside": inside}
        return result(*outcomes, cell=where, **seen, **fields)

    table = table_of(
        result(leak(quick=True), cell=axes(variant="plain")),
        cell("580", "580.1", clean("a", quick=True), clean("b")),
        cell("590@580", "590.4", clean(), release="0.2.0"),
    )
    ends, rows, _ = overview(grids(table))
    assert as_spans(list(ends.values())) == {
        "back end": [("CPU", 1), ("CUDA", 2)],
        "user-mode driver": [("", 1), ("580", 1), ("590", 1)],
        "kernel module": [("", 1), ("580", 2)],
        "card": [("", 1), ("H200", 2)],
    }
    [squares] = rows.values()
    marks = [squares[end].marks(squares[end].entries) for end in ends]
    assert marks == [["quick"], ["partly quick"], ["by 0.2.0"]]
