"""The page, in real Chromium."""

import os
import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path
from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from reports.made_up import (
    HOSTILE,
    LINK,
    axes,
    clean,
    hostile,
    leak,
    long_leak,
    published,
    result,
    showcase,
    whole,
)

from leakmatrix.commands._publish import publish
from leakmatrix.matrix.matcher import Filter
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Outcome
from leakmatrix.results.store import Known

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = os.environ.get("LEAKMATRIX_TEST_CHROMIUM") or shutil.which("chromium")
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    fixed = result(leak("slice"), cell=axes("0.12.0", "pocl-pthreads@7.1", library="tinygrad"))
    published(folder / "before", fixed)
    for each in showcase(day=1):
        each.save(folder / "cells")
    (folder / "cells" / "unit.xml").write_text('<testsuite><testcase name="t"/></testsuite>')
    publish([folder / "cells"], folder, history=folder / "before" / "history.json")
    return folder


@pytest.fixture
def visit(browser, site):
    """Open a page. It must raise nothing, and ask for nothing but itself."""
    pages, faults = [], []

    def open_page(query="", folder=site, **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url))
        page.goto((folder / "index.html").as_uri() + query)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


def rows(page):
    shown = page.locator(".grid:not([hidden]) .scroll:not([hidden]) tbody tr:not([hidden], .under)")
    return set(shown.evaluate_all("rows => rows.map(row => row.dataset.scenario)"))


def squares(page, section="overview"):
    return [" ".join(t.split()) for t in page.locator(f"#{section} td a:visible").all_inner_texts()]


def test_it_reads_without_javascript(visit):
    page = visit(java_script_enabled=False)
    expect(page.locator("h1")).to_contain_text("fills a 24 GiB card in 46 steps")
    expect(page.locator("#counts b")).to_have_text("8 new leaks")
    expect(page.locator(".grid td.leak").first).to_have_text("▲ 110M steps, new leak 592 B heap")
    expect(page.locator(".grid td.known").first).to_have_text("32k steps, known leak 2 MiB heap")
    expect(page.get_by_text("Leaks only on PoCL 6.0").first).to_be_visible()
    expect(page.locator("#filters")).to_be_hidden()


def test_the_first_screen_of_the_record_holds_its_answers(visit, tmp_path):
    publish([Path(__file__).parents[2] / "reports/recorded"], tmp_path, search=True, show=False)
    page = visit(folder=tmp_path, viewport={"width": 1400, "height": 900})
    for words in (
        ("Avoid tinygrad from 0.13.0 on", "frozen_layer", "times as much"),
        ("arraycontext #196", "on the nvidia ICD"),
        ("arrayfire #3286", "not reproduced"),
        ("tinygrad: assigning to a slice", "Leaks in 11 of 11 cells"),
    ):
        item = page.locator("#answer li", has_text=words[0])
        expect(item).to_be_in_viewport(ratio=1)
        assert all(word in item.inner_text() for word in words)


def test_filters_live_in_the_address(visit):
    page = visit()
    everything = rows(page)
    page.select_option("[name=show]", "new")
    assert rows(page) == {"svm_free", "slice"}
    page.fill("[name=q]", "SVM")
    assert rows(page) == {"svm_free"}
    assert page.url.endswith("?show=new&q=SVM")
    page.reload()
    assert rows(page) == {"svm_free"}
    page.select_option("[name=icd]", "pocl-pthreads@7.1")
    expect(page.locator("#shown")).to_have_text("No result matches.")
    page.click("text=Show everything")
    page.wait_for_url("**/index.html")
    assert rows(page) == everything


def test_headers_stay_over_their_columns_when_some_are_hidden(visit):
    page = visit("?library=tinygrad&icd=pocl-pthreads@7.1&q=slice")
    cell = page.locator(".grid td.leak:visible").first
    cell.scroll_into_view_if_needed()
    header = page.locator(".grid th:visible", has_text="0.13.0")
    assert header.bounding_box()["x"] == cell.bounding_box()["x"]
    cell.click()
    expect(page.locator("dialog")).to_contain_text("tinygrad-0.13.0-pocl-pthreads-7.1")


def test_a_chosen_back_end_is_outlined_among_the_others(visit):
    page = visit()
    page.select_option("[name=library]", "tinygrad")
    assert squares(page)[:2] == ["! 1 error", "✓ 2 clean < 16 B heap model"]
    page.select_option("[name=icd]", "pocl-pthreads@6.0")
    assert (len(squares(page)), page.locator("td.chosen").count()) == (10, 5)
    assert go(page, "?library=tinygrad&driver=580").locator("td.chosen").count() == 0


def test_a_cell_that_was_not_finished_is_not_called_clean(visit, tmp_path):
    published(tmp_path, result(clean(), whole("error", "stopped")), result(clean(), cell=axes("2")))
    page = visit("?library=lib", folder=tmp_path)
    assert squares(page) == ["! 1 error", "✓ 1 clean < 16 B heap"]
    expect(page.locator("tr", has_text="whole cell")).to_contain_text("error")


def test_a_cells_detail_by_keyboard_and_by_address(visit):
    page = visit()
    keys = ["Tab", "Tab", "Enter"]  # the link to the tables
    for key in keys:
        page.keyboard.press(key)
    while not page.evaluate("document.activeElement.matches('.grid td')"):
        page.keyboard.press("Tab")
        keys.append("Tab")
    assert len(keys) < 16
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    dialog = page.locator("dialog")
    for words in (
        *("context_with_kernel", "pyopencl-2023.1-pocl-pthreads-6.0", "2 MiB heap per step", LINK),
        *("stops it", "3.12.1", "numpy 2.4.1", "compiled 1 kernel", "--only version=2023.1"),
    ):
        expect(dialog).to_contain_text(words)
    expect(dialog.locator("svg .readings")).to_have_count(1)
    expect(dialog.locator("svg .fit")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator("td:focus")).to_contain_text("known leak")
    page = visit("?cell=tinygrad-0.9.2-pocl-pthreads-6.0&scenario=slice")
    expect(page.locator("dialog").get_by_text("ld: cannot find -lOpenCL")).to_be_visible()


@pytest.mark.parametrize(("scheme", "width"), [("light", 1300), ("dark", 375)])
def test_no_serious_accessibility_finding(visit, scheme, width):
    page = visit(color_scheme=scheme, viewport={"width": width, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.add_style_tag(content=".scroll { content-visibility: visible }")
    found = Axe().run(page).response["violations"]
    page.locator("#advice a", has_text="slice").first.click()
    found += Axe().run(page, "dialog").response["violations"]
    page.locator("dialog .cells a").last.click()
    found += Axe().run(page, "dialog").response["violations"]
    assert [(v["id"], v["nodes"][0]["html"]) for v in found] == []


def test_markup_stays_text(visit, tmp_path):
    published(tmp_path, *hostile())
    page = visit(folder=tmp_path)
    expect(page.locator(".grid tbody th", has_text="onerror").first).to_have_text(HOSTILE)
    page.locator("#advice a").first.click()
    expect(page.locator("dialog h2")).to_have_text(HOSTILE)
    assert page.locator("img, a[href^=javascript]").count() == 0
    page.keyboard.press("Escape")
    for cell in page.locator(".grid tbody td").all():
        cell.click()
        expect(page.locator("dialog")).to_contain_text(HOSTILE)
        assert page.locator("img, a[href^=javascript]").count() == 0
        page.keyboard.press("Escape")


def test_what_is_new_comes_first_and_each_count_is_a_filter(visit):
    page = visit(viewport={"width": 390, "height": 844})
    expect(page.locator("#advice li").first).to_contain_text("Avoid tinygrad from 0.13.0 on")
    expect(page.locator("#advice li").first).to_be_in_viewport(ratio=1)
    page.click("#counts >> text=known leaks")
    assert rows(page) == {"context_with_kernel"}
    page.go_back()
    page.locator("#overview tr", has_text="0.13.0").locator("td.leak a").first.click()
    assert page.url.endswith("?library=tinygrad&icd=pocl-pthreads@6.0")
    assert rows(page) == {"slice", "pool"}
    page.locator(".grid td.clean:visible").first.click()
    expect(page.locator("dialog")).to_contain_text("that would have shown: 16 B heap")


def test_a_leak_has_an_address_with_its_graphs_and_two_runs_a_difference(visit, tmp_path):
    for day, outcome in enumerate([clean(), leak(rate=1024), leak(rate=8192)]):
        old = result(clean(), cell=axes("0.9"), day=day)
        published(tmp_path, old, result(outcome, day=day))
    page = visit("?library=lib&leak=loop", tmp_path)
    assert page.locator("dialog .rates circle").all_text_contents() == [
        *("0.9: clean", "1.0: 8 KiB heap"),
        *(f"1.0 · CPU, 03-0{each}" for each in ("1: clean", "2: 1 KiB heap", "3: 8 KiB heap")),
    ]
    expect(page.locator("dialog")).to_contain_text("--library lib --from 0.9 --to 1.0")
    page = visit("?from=2026-03-01 00:00:00", tmp_path)
    expect(page.locator("#difference")).to_contain_text("loop in lib-1.0-none (clean → 8 KiB")
    page.select_option("[name=from]", index=1)
    expect(page.locator("#difference .chip")).to_have_text("▲ worse")


def test_the_difference_of_two_runs_compares_every_meter(visit, tmp_path):
    for day, heap in enumerate([64, 640]):
        published(tmp_path, result(long_leak(device=1 << 20, heap=heap), day=day))
    page = visit("?from=2026-03-01 00:00:00", tmp_path)
    expect(page.locator("#difference .chip")).to_have_text("▲ worse")
    expect(page.locator("#difference")).to_contain_text("→ 1 MiB device per step, 640 B heap")


def test_a_column_keeps_its_graph_when_its_name_changes(visit, tmp_path):
    published(tmp_path, result(leak()))
    published(tmp_path, result(leak(), day=1), result(clean(), inside={"python": "3.9.1"}, day=1))
    page = visit("?library=lib&leak=loop", tmp_path)
    expect(page.locator("dialog .rates circle", has_text="03-0")).to_have_count(2)


def test_a_long_suite_is_rolled_up_and_python_is_a_filter(visit, tmp_path):
    def suite(python):
        tests = [clean(f"{file}::t{n}", file=file) for file in ("a.py", "b.py") for n in range(20)]
        last = (leak if python == "3.14t" else clean)("b.py::last", file="b.py")
        return result(
            *tests, last, cell=axes(python=python), inside={"python": f"{python[:4]}.0{python[4:]}"}
        )

    published(tmp_path, suite("3.14"), suite("3.14t"))
    page = visit(folder=tmp_path)
    shown = page.locator(".grid tr[data-scenario]:visible")
    expect(shown).to_have_count(1)
    page.click("button >> text=a.py (20)")
    expect(shown).to_have_count(21)
    page.fill("[name=q]", "b.py::t19")
    expect(shown).to_have_count(1)
    page.select_option("[name=python]", "3.14")
    expect(page.locator("td.chosen")).to_contain_text("41 clean")


def on_gpu(outcome, driver, user, card="NVIDIA H200", icd="none"):
    cell, inside = axes(icd=icd, driver=driver), {"user_driver": user}
    return result(outcome, cell=cell, card=card, seen="580.178.04", inside=inside)


def go(page, query):
    page.goto(page.url.partition("?")[0] + query)
    return page


def notice(page):
    return " ".join(page.locator("#unmatched p").all_inner_texts())


def test_an_address_spells_a_cell_as_only_does(visit, tmp_path):
    cells = {
        "host": axes(driver="580"),
        "packaged": axes(driver="590@580"),
        "old": axes(icd="pocl-pthreads@6.0", dependency="torch==2.9.1, numpy==2.0"),
        "new": axes("2.0", icd="pocl-pthreads@7.1", variant="Lazy"),
    }
    published(
        tmp_path,
        on_gpu(leak("host"), "580", "580.178.04"),
        on_gpu(leak("packaged"), "590@580", "590.48.01"),
        *(result(leak(name), cell=cells[name]) for name in ("old", "new")),
    )
    page = visit(folder=tmp_path)

    def shown(term):
        go(page, "?" + urlencode(dict([term.split("=", 1)])))
        return set(page.locator(".grid tr:has(td.leak:visible) th").all_inner_texts())

    for term in (
        *("driver=590", "driver=580", "driver=590@580", "driver=59", "driver=none"),
        *("icd=pocl-pthreads", "icd=POCL-pthreads@6", "icd=pocl", "icd=none", "library=LIB"),
        *("dependency=torch", "dependency=numpy==2.0", "version=2", "variant=lazy"),
    ):
        wanted = {name for name, cell in cells.items() if Filter.parse([term]).matches(cell)}
        assert (term, shown(term), bool(notice(page))) == (term, wanted, not wanted)
    assert shown("driver=590.48.01") == {"packaged"}
    assert shown("driver=580.178.04") == {"host"}  # the packaged cell's kernel module is 580 too
    assert shown("driver=590.44") == set()


def test_an_address_that_matches_nothing_says_so(visit):
    page = visit()
    for query, words in {
        "?driver=999": "No cell has the driver “999”.",
        "?version=<2025": "no range or wildcard",
        "?library=tinygrad&drivr=580": "“drivr” is no filter",
        "?icd=nvidia&icd=pocl-cuda": "Only the first “icd”",
        "?library=tinygrad&leak=typo": "no scenario “typo” in “tinygrad”",
        "?cell=<img src=x>&scenario=slice": "No cell has the id “<img src=x>”.",
        "?cell=tinygrad-0.13.0-pocl-pthreads-7.1&scenario=typo": "no scenario “typo”",
        "?scenario=slice": "both a cell and a scenario",
    }.items():
        assert words in notice(go(page, query))
        expect(page.locator("dialog")).to_be_hidden()
    page.select_option("[name=library]", "tinygrad")
    expect(page.locator("#unmatched")).to_be_hidden()


def test_a_gpu_cells_id_opens_its_worst_result_and_names_the_others(visit, tmp_path):
    cards = {"NVIDIA A100": clean(), "NVIDIA H200": leak()}
    published(tmp_path, *(on_gpu(o, "580", "580.178.04", card) for card, o in cards.items()))
    page = visit("?cell=lib-1.0-none-580&scenario=loop", tmp_path)
    verdict = page.locator("dialog p .chip")
    assert verdict.all_inner_texts() == ["▲ new leak"]
    page.click("dialog >> text=lib-1.0-none-580 on NVIDIA A100")
    page.reload()
    expect(verdict).to_have_text("✓ clean")
    expect(page.locator("dialog .cells .chip")).to_have_text("▲ new leak")


def test_what_is_worse_or_undecided_is_told_above_the_advice(visit, tmp_path):
    def attention(rate, day, *more):
        control = Outcome("loop[fix]", "error", reason="was killed", control_of="loop", log="abort")
        published(
            tmp_path, result(leak(rate=rate), control, *more, known={"loop": Known()}, day=day)
        )
        return visit(folder=tmp_path).locator("#attention")

    card = attention(1024, 0)
    assert card.count() == 0
    expect(card.page.locator(".notes li", has_text="was killed")).to_be_visible()
    card = attention(8192, 1)
    expect(card).to_contain_text("Worse than in the last run loop")
    expect(card.page.locator("#counts")).to_contain_text("CI passes")
    card = attention(8192, 2, leak("other"), Outcome("broken", "error", reason="was killed"))
    expect(card).to_have_text("Errors broken in lib-1.0-none: was killed")
    expect(card.page.locator("#counts")).to_contain_text("CI fails")


@pytest.mark.parametrize("drivers", [4, 12])
def test_every_column_shows_at_any_width(visit, tmp_path, drivers):
    icds = ("none", "intel-cpu", "oclgrind", "rusticl", "pocl-pthreads@6.0", "pocl-pthreads@7.1")
    fine = clean(quick=True, reach={"device": 255e3})
    results = [result(leak(), cell=axes(icd=icd)) for icd in icds]
    results += [result(fine, cell=axes(f"2.{n}")) for n in range(3)]
    results.append(on_gpu(Outcome("loop", "inconclusive"), "580", "580.178.04", icd="nvidia"))
    for icd, n in product(("none", "pocl-cuda"), range(590, 590 + drivers)):
        results.append(on_gpu(fine, f"{n}@580", f"{n}.1", icd=icd))
    published(tmp_path, *results)
    page = visit(folder=tmp_path, java_script_enabled=False)
    for width in (375, 800, 1100, 2400, 1400):
        page.set_viewport_size({"width": width, "height": 900})
        cut = page.locator("html, .scroll, tbody td").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)"
        )
        assert (width, cut) == (width, [])
        assert page.locator("#overview td a:visible").count() == len(results)
    assert page.locator(".upright:visible").count() == 0
    page.locator("#overview tr").last.scroll_into_view_if_needed()
    expect(page.locator("aside")).to_be_in_viewport()


def test_a_date_chooses_the_run_that_stood_on_that_day(visit, tmp_path):
    published(tmp_path, result(leak()))
    page = visit("?from=2026-03-01", tmp_path)
    alone = notice(page)
    for day, rate in ((4, 4096), (4.5, 16384), (9, 65536)):
        published(tmp_path, result(leak(rate=rate), day=day))
    for query, (before, after) in {
        "?from=2026-03-01&to=2026-03-05": (1, 16),
        "?from=2026-03-05&to=2026-03-05": (4, 16),
        "?from=2026-03-03&to=2026-03-26": (1, 64),
        "?from=2026-01-01&to=2026-03-05T06:00": (1, 4),
        "?to=2026-03-07&library=lib": (4, 16),
    }.items():
        said = go(page, query).locator("#difference").inner_text()
        assert f"({before} KiB heap per step → {after} KiB" in said
        expect(page.locator("#difference")).to_be_visible()
        assert not notice(page)
    assert "fewer than two runs" in alone
    for query, words in {
        "?from=yesterday": "“yesterday” is not a date",
        "?from=2026-13-01": "is not a date",
        "?to=2026-02-01": "no two runs",
        "?from=2026-04-01": "no two runs",
        "?from=2026-03-06&to=2026-03-08": "no two runs",
    }.items():
        assert words in notice(go(page, query))
        expect(page.locator("#difference")).to_be_hidden()


def test_a_summary_keeps_the_marks_of_the_results_in_it(visit, tmp_path):
    files = {
        "a.py": [{"quick": True}] * 12,
        "b.py": [{"quick": True}, {"blind": {"device": "did not move"}}, {"model": True}, {}],
        "c.py": [{}] * 20,
    }
    tests = [
        clean(f"{file}::t{n}", file=file, **fields)
        for file, each in files.items()
        for n, fields in enumerate(each)
    ]
    published(tmp_path, result(*tests, clean("pool", unseen={"pool": "no meter"})))
    page = visit(folder=tmp_path)
    assert page.locator(".roll td").all_text_contents() == [
        "✓ 12 clean < 16 B heap quick",
        "✓ 4 clean < 16 B heap quick (1) blind: device (1) model (1)",
        "✓ 20 clean < 16 B heap",
    ]
    expect(page.locator("h1")).to_have_text(
        "No leak found in 1 cell (partly quick, not all seen, model)"
    )


def test_peaks_say_which_version_fits_and_are_drawn_by_version_and_over_time(visit, tmp_path):
    def needing(gibibytes, outcome):
        return replace(outcome, peaks={"pool": int(gibibytes * 2**30), "heap": 2**27})

    for day in range(2):
        outcomes = {"1": needing(8 + day, clean()), "2": needing(30, clean())}
        outcomes |= {"3": needing(9, leak()), "4": needing(9, clean(quick=True)), "5": clean()}
        outcomes["6"] = needing(1, Outcome("loop", "error", reason="ran out of memory"))
        outcomes["7"] = needing(1, Outcome("loop", "inconclusive"))
        published(
            tmp_path, *(result(o, cell=axes(v), card="A", day=day) for v, o in outcomes.items())
        )
    page = visit(folder=tmp_path)
    expect(page.locator("#fits")).to_have_text(
        "lib. Failed, so it may need more: 6. Fits: 1. Fits as far as measured: 4; 7."
        " Fits at first, but leaks: 3. Too large: 2."
    )
    assert squares(page, "peaks")[4] == "? failed ≥ 1 GiB card ≥ 128 MiB host error"
    assert squares(page, "peaks")[1] == "✗ too large 30 GiB card 128 MiB host"
    assert not [v["id"] for v in Axe().run(page).response["violations"]]
    page.fill("[name=card]", "80")
    expect(page.locator("#fits")).to_contain_text("Fits: 1; 2.")
    page.click(".grid th a")
    drawn = page.locator("dialog circle").all_text_contents()
    assert {"2: 30 GiB pool", "1 · GPU · A, 03-01: 8 GiB pool"} <= set(drawn)


def test_a_watched_program_has_its_answer_and_its_timeline(visit, tmp_path):
    outcome = leak("train.py", 2**23, notes=("The card is full in 6 minutes.",))
    told = {"process": "worker 2", "holder": "trainer.outputs", "stack": ("train.py:41",)}
    seconds = tuple(map(float, range(48)))
    curve = replace(outcome.curves[0], seconds=seconds, process="worker 2", base=2**30, line=None)
    outcome = replace(outcome, findings=(replace(outcome.findings[0], **told),), curves=(curve,))
    command = "leakmatrix watch -- python train.py"
    published(tmp_path, result(outcome, cell=Axes(id="watch"), command=command))
    page = visit(folder=tmp_path)
    expect(page.locator("h1")).to_have_text(
        "train.py leaks 8 MiB of host memory per step, held by trainer.outputs"
    )
    expect(page.get_by_role("img")).to_have_attribute(
        "aria-label", "heap: from 1 GiB at 0 s to 38.5 GiB at 47 s"
    )
    expect(page.locator("#program pre")).to_have_text(command)
    assert not [v["id"] for v in Axe().run(page).response["violations"]]
    for each in (page, visit(folder=tmp_path, java_script_enabled=False)):
        text = each.locator("main").inner_text()
        assert all(words in text for words in ("worker 2", "train.py:41", "in 6 minutes"))
