"""Packaged drivers: which host they run on, and those that no host can serve."""

import json

import pytest

from leakmatrix.cli import main
from leakmatrix.errors import Unavailable
from leakmatrix.matrix.jobs import machines, served
from leakmatrix.runners.gpus import Gpu
from leakmatrix.runners.machine import fitting

CARD = Gpu(uuid="GPU-1", name="NVIDIA H200", driver="580.178.04")


@pytest.fixture
def cells(load_text):
    library = "{lib: {gpu: true, scenarios: scenarios}}"
    return lambda drivers: load_text(f"drivers: {drivers}\nlibraries: {library}").cells


@pytest.mark.parametrize(
    ("host", "packaged"), [("580", "590@580"), ("580.178", "590@580"), ("580", "590@580.178")]
)
@pytest.mark.parametrize("labels", ["runs-on: mine", ""])
def test_a_packaged_driver_runs_where_its_host_does(cells, host, packaged, labels):
    both = cells(f"{{{packaged}: {{}}, {host}: {{gpu: H200, {labels}}}}}")
    assert [cell.driver.gpu for cell in both] == ["H200", "H200"]
    assert len(set(machines(both).values())) == 1
    assert served(both, host) == list(both)
    assert both[0].axes.driver == packaged


@pytest.mark.parametrize(
    ("hosts", "gpu"),
    [
        ("580.178: {gpu: A}, 580: {gpu: B}", "B"),
        ("580.178: {gpu: A}, 580.159: {gpu: B}", "A"),
        ("58: {gpu: A}, 5800: {gpu: A}, 595@580: {gpu: A}", None),
    ],
)
def test_the_host_is_the_one_spelled_alike_or_else_the_first_that_fits(cells, hosts, gpu):
    assert cells(f"{{{hosts}, 590@580: {{}}}}")[-1].driver.gpu == gpu


@pytest.mark.parametrize(
    ("driver", "job"),
    [
        *((driver, False) for driver in ("570@580", "580@580", "580@580.178", "580.9@580.178")),
        *((driver, True) for driver in ("590@580", "580.200@580", "1000@580")),
    ],
)
def test_a_package_that_is_not_newer_gets_no_job(cells, project, capsys, driver, job):
    cells(f"[{driver}]")
    assert main(["plan", "--json", "--github-output", "jobs", "--gpu-runners", "all"]) == 0
    [cell] = json.loads(capsys.readouterr().out)
    assert (cell["expected"], "gpu=[]" not in (project / "jobs").read_text()) == (job, job)
    assert job or "is not newer than the host's 580" in cell["reason"]


@pytest.mark.parametrize("driver", ["580@580", "580.178@580", "580.178.04@580.178"])
def test_the_hosts_own_driver_cannot_pass_for_a_package(cells, driver):
    with pytest.raises(Unavailable, match=r"is not newer than the host's 580\.178\.04"):
        fitting(cells(f"[{driver}]")[0], [CARD])


def test_a_newer_package_of_the_hosts_series_runs(cells):
    [card] = fitting(cells("[580.200@580]")[0], [CARD])
    assert card.user_driver == "580.200"
