"""The page, in real Chromium."""

import os
import shutil
from itertools import product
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


def answers(page):
    return page.locator("#answer li").evaluate_all(
        "items => items.map(item => item.innerText.split('\\n')[0])"
    )


def test_it_reads_without_javascript(visit):
    page = visit(java_script_enabled=False)
    expect(page.locator("h1")).to_have_text("8 new leaks")
    expect(page.locator(".grid td.leak").first).to_have_text("▲ new leak 592 B heap")
    expect(page.locator(".grid td.known").first).to_have_text("△ known leak 2 MiB heap")
    expect(page.get_by_text("Leaks only on PoCL 6.0").first).to_be_visible()
    expect(page.locator("#filters")).to_be_hidden()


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
    cell = page.locator("td.leak:visible").first
    cell.scroll_into_view_if_needed()
    header = page.locator("th:visible", has_text="0.13.0")
    assert header.bounding_box()["x"] == cell.bounding_box()["x"]
    cell.click()
    expect(page.locator("dialog")).to_contain_text("tinygrad-0.13.0-pocl-pthreads-7.1")


def test_the_picker_calls_clean_only_what_was_measured(visit):
    page = visit()
    page.select_option("[name=library]", "tinygrad")
    assert answers(page)[:2] == ["○ 0.9.2 clean in part, the rest not measured", "✓ 0.10.0 clean"]
    page.select_option("[name=icd]", "pocl-pthreads@6.0")
    assert answers(page)[::2] == ["○ 0.9.2 not measured", "✓ 0.12.0 clean", "▲ 0.14.0 leaks"]
    expect(page.locator("#answer li").first).to_contain_text("clean on pocl-pthreads@7.1")
    for query in ("?library=tinygrad&driver=580", "?library=tinygrad&driver=999"):
        assert all(text.endswith("not measured") for text in answers(visit(query)))
    on_gpu = answers(visit("?library=pyopencl&icd=nvidia&driver=580"))
    assert on_gpu[2:] == ["○ 2025.2 not measured", "△ 2026.1.5 leaks (recorded)"]


def test_a_cell_that_was_not_finished_is_not_called_clean(visit, tmp_path):
    published(tmp_path, result(clean(), whole("error", "stopped")), result(clean(), cell=axes("2")))
    page = visit("?library=lib", folder=tmp_path)
    assert answers(page) == ["○ 1.0 clean in part, the rest not measured", "✓ 2 clean"]
    expect(page.locator("tr", has_text="whole cell")).to_contain_text("error")


def test_a_cells_detail_by_keyboard_and_by_address(visit):
    page = visit()
    page.focus(".grid h2 a")
    while page.evaluate("document.activeElement.tagName") != "TD":
        page.keyboard.press("Tab")
    for key in ("ArrowDown", "ArrowRight", "Enter"):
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
    page.locator("#attention a", has_text="slice").first.click()
    found += Axe().run(page, "dialog").response["violations"]
    page.locator("dialog .cells a").last.click()
    found += Axe().run(page, "dialog").response["violations"]
    assert [(v["id"], v["nodes"][0]["html"]) for v in found if v["impact"] != "minor"] == []


def test_markup_stays_text(visit, tmp_path):
    published(tmp_path, *hostile())
    page = visit(folder=tmp_path)
    expect(page.locator(".grid tbody th", has_text="onerror").first).to_have_text(HOSTILE)
    page.locator("#attention a").first.click()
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
    assert page.locator("#attention li").first.bounding_box()["y"] < 300
    red = page.locator("#overview td.leak").first
    assert red.bounding_box()["y"] < 844
    assert red.inner_text().split("\n")[0] == "pocl-pthreads@6.0"  # a phone has no headings
    page.click("nav >> text=known leaks")
    assert rows(page) == {"context_with_kernel"}
    page.go_back()
    page.locator("#overview tr", has_text="0.13.0").locator("td.leak a").first.click()
    assert page.url.endswith("?library=tinygrad&icd=pocl-pthreads@6.0")
    assert rows(page) == {"slice", "pool"}
    cell = page.locator(".grid td.clean:visible").first
    cell.hover()
    expect(cell).to_have_attribute(
        "title", "After 20,000 steps, would have seen per step: 16 B heap"
    )


def test_a_leak_has_an_address_with_its_graphs_and_two_runs_a_difference(visit, tmp_path):
    for day, outcome in enumerate([clean(), leak(rate=1024), leak(rate=8192)]):
        old = result(clean(), cell=axes("0.9"), day=day)
        published(tmp_path, old, result(outcome, day=day))
    page = visit("?library=lib&leak=loop", tmp_path)
    assert page.locator("dialog .rates circle").all_text_contents() == [
        *("0.9: clean", "1.0: 8 KiB heap per step"),
        "1.0 · no OpenCL, 03-01: clean",
        "1.0 · no OpenCL, 03-02: 1 KiB heap per step",
        "1.0 · no OpenCL, 03-03: 8 KiB heap per step",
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
    assert answers(page) == ["✓ 1.0 clean"]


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


def test_an_answer_names_what_a_short_spelling_found(visit, tmp_path):
    published(tmp_path, on_gpu(clean(), "590@580", "590.48.01"))
    page = visit("?driver=590", tmp_path)
    assert page.locator("#answer li").inner_text() == "✓ 1.0 clean\nmeasured on 590@580"


def test_an_address_that_matches_nothing_says_so(visit):
    page = visit()
    for query, words in {
        "?driver=999": "No cell has the driver “999”.",
        "?version=<2025": "no range or wildcard",
        "?library=tinygrad&drivr=580": "“drivr” is no filter",
        "?icd=nvidia&icd=pocl-cuda": "Only the first “icd”",
        "?library=tinygrad&leak=pool": "no leak “pool” in “tinygrad”",
        "?cell=<img src=x>&scenario=slice": "No cell has the id “<img src=x>”.",
        "?cell=tinygrad-0.13.0-pocl-pthreads-7.1&scenario=typo": "no scenario “typo”",
        "?scenario=slice": "both a cell and a scenario",
    }.items():
        assert words in notice(go(page, query))
        expect(page.locator("dialog")).to_be_hidden()
    page.select_option("[name=library]", "tinygrad")
    expect(page.locator("#unmatched")).to_be_hidden()


def test_a_back_end_without_opencl_is_not_called_none(visit, tmp_path):
    leaking = result(leak(), cell=axes(icd="rusticl"))
    published(tmp_path, result(clean()), on_gpu(clean(), "580", "580.178.04"), leaking)
    page = visit("?library=lib", tmp_path)
    assert page.locator("#answer small").last.inner_text() == (
        "clean with no OpenCL, on GPU without OpenCL (driver 580)"
    )
    assert page.locator("[name=icd] [value=none]").text_content() == "no OpenCL"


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


def test_what_does_not_fail_the_run_does_not_look_as_if_it_did(visit, tmp_path):
    def attention(rate, day, *more):
        control = Outcome("loop[fix]", "error", reason="was killed", control_of="loop", log="abort")
        published(
            tmp_path, result(leak(rate=rate), control, *more, known={"loop": Known()}, day=day)
        )
        return visit(folder=tmp_path).locator("#attention")

    card = attention(1024, 0)
    assert card.count() == 0
    card.page.click("header >> text=Controls that failed")
    expect(card.page.locator(".notes li", has_text="was killed")).to_be_visible()
    red = "rgb(194, 31, 43)"
    card = attention(8192, 1)
    expect(card.locator(".chip")).to_have_text("▲ worse")
    expect(card.locator(".chip")).not_to_have_css("background-color", red)
    expect(card).not_to_have_css("border-left-color", red)
    card = attention(8192, 2, leak("other"), Outcome("broken", "error", reason="was killed"))
    expect(card).to_have_css("border-left-color", red)
    expect(card.locator(".topics")).to_have_text("Errors broken in lib-1.0-none: was killed")


@pytest.mark.parametrize("drivers", [4, 12])
def test_the_overview_shows_every_back_end_at_any_width(visit, tmp_path, drivers):
    icds = ("none", "intel-cpu", "oclgrind", "rusticl", "pocl-pthreads@6.0", "pocl-pthreads@7.1")
    fine = clean(quick=True, reach={"device": 255e3})
    results = [result(leak(), cell=axes(icd=icd)) for icd in icds]
    results += [result(fine, cell=axes(f"2.{n}")) for n in range(40)]
    results.append(on_gpu(Outcome("loop", "inconclusive"), "580", "580.178.04", icd="nvidia"))
    for icd, n in product(("none", "pocl-cuda"), range(590, 590 + drivers)):
        results.append(on_gpu(fine, f"{n}@580", f"{n}.1", icd=icd))
    published(tmp_path, *results)
    page = visit(folder=tmp_path, java_script_enabled=False)
    for width in (375, 800, 1100, 2400, 1400):
        page.set_viewport_size({"width": width, "height": 900})
        cut = page.locator("#overview :is(.wide, th, td)").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)"
        )
        assert (width, cut) == (width, [])
        headed = page.locator("#overview thead").is_visible()
        assert headed != page.locator("#overview small.narrow").first.is_visible()
    assert headed == (drivers == 4)
    if headed:
        page.locator("#overview tr").last.scroll_into_view_if_needed()
        expect(page.locator("#overview thead")).to_be_in_viewport()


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
        "12 clean < 16 B heap quick",
        "4 clean < 16 B heap quick (1) blind: device (1) model (1)",
        "20 clean < 16 B heap",
    ]
    expect(page.locator("#overview td.clean")).to_contain_text("quick not all seen")
    assert answers(go(page, "?library=lib")) == ["✓ 1.0 clean (quick; not all seen)"]
