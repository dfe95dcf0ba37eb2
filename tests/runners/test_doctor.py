import sys
from datetime import UTC, datetime

from leakmatrix.commands.doctor import diagnose
from leakmatrix.matrix.icds import parse_icd
from leakmatrix.model.axes import Axes
from leakmatrix.model.records import Identity, Outcome, Proof
from leakmatrix.results.store import WHOLE_CELL, CellResult


def faults(outcomes=(), **fields):
    result = CellResult(cell=Axes(id="nvidia"), date=datetime.now(UTC), outcomes=outcomes, **fields)
    return [
        (check.found, check.remedy)
        for check in diagnose(result, parse_icd("nvidia"))
        if check.state == "FAULT"
    ]


def test_each_meter_is_proven(project):
    project.scenarios(unused="")
    output = project.run("--python", sys.executable, command="doctor", expect=0)
    proven = {line.split()[1] for line in output.splitlines() if line.startswith("ok")}
    assert proven >= {"heap", "mapped", "resident", "fds", "threads"}


def test_an_engine_that_was_asked_for_and_is_absent(project):
    project.scenarios(unused="")
    project.variables["DOCKER_HOST"] = f"unix://{project.folder}/absent"
    output = project.run("--runner", "docker", command="doctor", expect=3)
    assert "to do: start Docker" in output


def test_each_fault_has_its_remedy():
    proofs = (Proof("heap", True, "moved"), Proof("device", False, "moved by 0"))
    proofs += (Proof("cuda-bytes", False, "another meter covers it"),)
    [(found, remedy)] = faults(identity=Identity(), proofs=proofs)
    assert found == "blind: moved by 0"
    assert "565.57" in remedy

    [(_, remedy)] = faults(identity=Identity(mismatches=("no platform",)))
    assert "libnvidia-opencl.so.1" in remedy

    [(_, remedy)] = faults((Outcome(WHOLE_CELL, "error", reason="the build failed"),))
    assert "leakmatrix clean" in remedy
