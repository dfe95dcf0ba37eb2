"""JUnit XML: what leakmatrix writes, and what other tools do."""

import json
from collections import Counter
from xml.etree import ElementTree

import pytest
from reports.made_up import LINK, axes, clean, leak, published, result, showcase, whole

from leakmatrix.commands._publish import publish
from leakmatrix.errors import UsageError
from leakmatrix.model.records import Outcome
from leakmatrix.reports.junit import cell_xml
from leakmatrix.results import inputs, xml_input
from leakmatrix.results.store import Known

MIXED = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="173" failures="0">
  <testsuite name="outer" tests="0">
    <testsuite name="inner"><testcase classname="café" name="deep" time="1,234.5"/></testsuite>
    <testcase name="twice" time="soon"/>
    <testcase name="twice" time="0,5"><failure/></testcase>
    <testcase name="all at once"><skipped/><failure message="f"/><error message="e"/></testcase>
    <testcase name="flaky"><flakyFailure><system-out>x</system-out></flakyFailure></testcase>
    <testcase name="rerun"><failure/><rerunError/></testcase>
    <testcase name="xfail"><skipped type="pytest.xfail"/></testcase>
    <testcase name="off" status="disabled"/>
    <testcase name="never" status="notrun"/>
    <testcase name="hushed" status="run" result="suppressed"/>
    <testcase name="said so" status="failed"/>
    <testcase name="hung" status="TIMEOUT"/>
    <testcase name="later" status="pending"/>
    <testcase time="0.000"/>
  </testsuite>
</testsuites>
"""
VERDICTS = {
    "café::deep": "passed",
    "twice": "passed",
    "twice (2)": "failed",
    "all at once": "error",
    "flaky": "passed",
    "rerun": "failed",
    "xfail": "skipped",
    "off": "skipped",
    "never": "skipped",
    "hushed": "skipped",
    "said so": "failed",
    "hung": "error",
    "later": "skipped",
    "(no name)": "error",
}
PASSING = '<testsuite name="s"><testcase name="t"/></testsuite>'
FAILING = '<testsuite name="s"><testcase name="t"><failure/></testcase></testsuite>'


def write(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def report(out, *paths):
    publish(paths, out)
    return json.loads((out / "table.json").read_bytes())


def verdicts(document):
    return {row["scenario"]: row["verdict"] for row in document["results"]}


@pytest.mark.parametrize(
    "data",
    [
        *(MIXED.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        MIXED.encode("cp1252"),
        MIXED.replace("UTF-8", "UTF-16").encode(),
        MIXED.replace("UTF-8", "ISO-8859-1").encode("latin-1"),
        MIXED.replace("\n", "\r\n").encode(),
        MIXED.replace("\n", "\r").encode(),
        f"\n\n {MIXED}\x1a".encode(),
        MIXED.replace(">x<", ">\x1b[31m&#27;&#x0;<").encode(),
        MIXED.replace(
            "<testsuites ", '<!DOCTYPE a SYSTEM "no.dtd"><testsuites xsi:a="b" '
        ).encode(),
        MIXED.replace("testcase", "testCase").replace("failure/", "FAILURE/").encode(),
        MIXED.replace("<testsuites ", '<!DOCTYPE testsuites><testsuites xmlns="urn:x" ').encode(),
    ],
    ids=lambda data: str(len(data)),
)
def test_every_case_counts_once_however_the_file_was_saved(tmp_path, data):
    write(tmp_path / "mes résultats" / "TEST one.XML", data)
    document = report(tmp_path / "out", tmp_path / "mes résultats")
    assert verdicts(document) == VERDICTS
    assert (document["problems"], document["exit_code"]) == ([], 1)


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ('<testsuites tests="3"/>', "no test case"),
        (MIXED[:300], "line 6: it ends too early"),
        (b"\x89PNG\r\n\x1a\n\x00", "not whole XML"),
        ("<html><testcase/></html>", "its root is <html>"),
        (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><testsuite>&e12;</testsuite>', "entities"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><testsuite>&e;</testsuite>', "entities"),
        (f'<!DOCTYPE a [<!ATTLIST b c CDATA "{"x" * 999}">]><testsuite>{"<b/>" * 99}', "defaults"),
        ("<testsuite>" * 100_000, "nest more than 100 deep"),
        ('<testsuite><error message="no setup"/><testcase name="t"/></testsuite>', "no setup"),
    ],
    ids=range(10),
)
def test_a_broken_file_is_named_and_never_a_pass(tmp_path, capsys, content, cause):
    paths = write(tmp_path / "good.xml", PASSING), write(tmp_path / "bad.xml", content)
    document = report(tmp_path / "out", *paths)
    (problem,) = document["problems"]
    assert "bad.xml" in problem
    assert cause in problem
    assert "bad.xml" in capsys.readouterr().out
    assert (verdicts(document), document["exit_code"]) == ({"t": "passed"}, 3)
    assert report(tmp_path / "again", tmp_path / "out") == document


@pytest.mark.parametrize("date", ["0001-01-01T00:00:00+05:00", "9999-12-31T23:00:00-05:00"])
def test_a_result_with_an_impossible_date_costs_that_file_alone(tmp_path, date):
    path = showcase()[0].save(tmp_path)
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"date": date}))
    document = report(tmp_path / "out", path, write(tmp_path / "good.xml", PASSING))
    assert "is out of range" in document["problems"][0]
    assert (verdicts(document), document["exit_code"]) == ({"t": "passed"}, 3)


def test_input_past_the_limits_is_refused(tmp_path, monkeypatch):
    with (tmp_path / "huge.xml").open("wb") as file:
        file.truncate(inputs.MAX_BYTES + 1)
    monkeypatch.setattr(xml_input, "MAX_ELEMENTS", 10)
    write(tmp_path / "many.xml", MIXED)
    huge, many = report(tmp_path / "out", tmp_path)["problems"]
    assert "larger than 128 MiB" in huge
    assert "more than 10 elements" in many


def test_files_that_look_alike_stay_apart_and_a_repeat_counts_once(tmp_path):
    linux = write(tmp_path / "linux" / "junit.xml", PASSING)
    write(tmp_path / "mac" / "junit.xml", FAILING)
    write(tmp_path / "mac" / "coverage.xml", "<coverage/>")
    document = report(tmp_path / "out", linux, tmp_path)
    rows = [(row["cell"], row["verdict"]) for row in document["results"]]
    assert rows == [("linux/junit.xml", "passed"), ("mac/junit.xml", "failed")]
    assert document["problems"] == []
    assert "tests in 2 files" in (tmp_path / "out" / "index.html").read_text()


def test_passing_tests_do_not_answer_for_cells_that_never_ran(tmp_path):
    write(tmp_path / "tests.xml", PASSING)
    assert report(tmp_path / ".a", tmp_path)["exit_code"] == 0
    result(whole("not-run")).save(tmp_path)
    assert report(tmp_path / ".b", tmp_path)["exit_code"] == 3


def test_reporting_into_the_folder_that_is_read_follows_the_files(tmp_path):
    write(tmp_path / "tests.xml", FAILING)
    assert report(tmp_path, tmp_path) == report(tmp_path, tmp_path)
    write(tmp_path / "tests.xml", PASSING)
    assert [row["verdict"] for row in report(tmp_path, tmp_path)["results"]] == ["passed"]


@pytest.mark.parametrize("out", [".", "site"])
def test_the_last_report_does_not_keep_a_fixed_file_broken(tmp_path, out):
    write(tmp_path / "tests.xml", "")
    assert [len(report(tmp_path / out, tmp_path)["problems"]) for _ in range(2)] == [1, 1]
    write(tmp_path / "tests.xml", PASSING)
    assert report(tmp_path / out, tmp_path)["exit_code"] == 0


def test_the_last_report_does_not_stand_in_for_a_file_that_has_gone(tmp_path):
    tests = write(tmp_path / "tests.xml", PASSING)
    assert report(tmp_path / "site", tmp_path)["exit_code"] == 0
    tests.unlink()
    assert report(tmp_path / "site", tmp_path)["exit_code"] == 3


def test_another_tools_file_in_the_output_folder_is_read_and_never_replaced(tmp_path):
    theirs = write(tmp_path / "build" / "junit.xml", FAILING)
    with pytest.raises(UsageError, match=r"build/junit\.xml"):
        report(tmp_path / "build", tmp_path)
    assert theirs.read_text() == FAILING
    theirs.rename(theirs.with_name("tests.xml"))
    assert report(tmp_path / "build", tmp_path)["exit_code"] == 1


def test_our_own_output_read_again_is_the_same_table(tmp_path):
    results = showcase()
    paths = [each.save(tmp_path / "cells") for each in results]
    for each in results:
        write(tmp_path / "xml" / f"{each.cell.id}.xml", cell_xml(each))
    mixed = write(tmp_path / "mixed.xml", MIXED)
    first = report(tmp_path / "out", *paths, mixed)
    assert report(tmp_path / "a", tmp_path / "out" / "junit.xml") == first
    assert report(tmp_path / "b", tmp_path / "xml", mixed) == first
    assert report(tmp_path / "c", tmp_path) == first


def test_a_missing_cell_stays_missing_until_its_result_comes(tmp_path):
    published(tmp_path / "out", result(clean()), required=[axes("2.0")])
    assert report(tmp_path / "a", tmp_path / "out")["exit_code"] == 3
    late = result(clean(), cell=axes("2.0")).save(tmp_path / "late")
    assert report(tmp_path / "b", tmp_path / "out", late)["counts"] == {"clean": 2}


def test_only_clean_looks_like_a_pass_to_other_readers():
    outcomes = [
        clean("clean"),
        leak("new"),
        leak("known"),
        leak("new[control]", control_of="new"),
        Outcome("inconclusive", "inconclusive"),
        Outcome("error", "error", log="\x00\x1b[0m]]>\uffff", reason="\ufffe\x07"),
        Outcome("skipped", "skipped"),
        whole("not-run"),
    ]
    root = ElementTree.fromstring(cell_xml(result(*outcomes, known={"known": Known(link=LINK)})))
    marks = {
        case.get("name"): "".join(c.tag for c in case if c.tag in ("failure", "error", "skipped"))
        for case in root.iter("testcase")
    }
    assert marks == {
        "clean": "",
        "new": "failure",
        "known": "skipped",
        "new[control]": "skipped",
        "inconclusive": "error",
        "error": "error",
        "skipped": "skipped",
        "(cell)": "skipped",
    }
    counts = Counter(marks.values())
    header = [int(root.get(key)) for key in ("tests", "failures", "errors", "skipped")]
    assert header == [8, counts["failure"], counts["error"], counts["skipped"]]
    assert LINK in root.find(".//testcase[@name='known']/skipped").get("message")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("ÀÉÎÕÜ" * 10, "utf-8"), ("Ã©", "utf-8"), ("тест", "windows-1251"), ("日本語", "Shift_JIS")],
)
def test_a_name_is_read_as_it_was_written(name, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?><testcase name="{name}"/>'
    for padding in ("", " "):  # a file of even length could be UTF-16
        assert xml_input.parse((text + padding).encode(encoding)).get("name") == name
    own = xml_input.parse(cell_xml(result(clean(name, log=f'encoding="koi8-r" {name}'))))
    assert own.find(".//testcase").get("name") == name


def test_a_failure_has_text_and_jenkins_finds_the_library_and_the_cell():
    root = ElementTree.fromstring(cell_xml(result(leak(), cell=axes("1.2.3"))))
    assert root.find(".//testcase").get("classname") == "lib.lib-1_2_3-none"
    text = root.findtext(".//failure")
    assert "1 KiB heap per step" in text
    assert "leakmatrix run --only cell=lib-1.2.3-none --only scenario=loop" in text
