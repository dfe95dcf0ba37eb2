from leakmatrix.model.meters import MIB
from leakmatrix.model.records import Curve, Finding, Outcome
from leakmatrix.probe.verdict.peaks import Stretch, peaks_of, without_growth


def test_a_container_that_still_fills_counts_as_full_after_any_number_of_steps():
    def run(steps):
        ends = range(1, steps)
        stretches = [Stretch(n, {"heap": MIB + n, "resident": MIB}, {"heap": 500}) for n in ends]
        return peaks_of(stretches, {"heap": 50 * MIB})

    assert run(30) == run(3000)
    assert run(30)["peaks"] == {"heap": 51 * MIB + 502, "resident": 51 * MIB}


def test_a_leaking_programs_peak_is_a_lower_bound_from_its_first_steps():
    def run(steps):
        points = tuple(range(0, steps, steps // 20))
        curve = Curve("heap", points, tuple(MIB + 1000 * n * bool(n) for n in points), base=MIB)
        findings = (Finding("heap", 1000, "bytes", 990, 1010, per_second=9),)
        peaks = {"heap": 1000 * steps, "cl-bytes": 7}
        return without_growth(Outcome("a", "leak", findings=findings, curves=(curve,), peaks=peaks))

    assert run(10_000).peaks == run(90_000).peaks == {"heap": 2 * MIB, "cl-bytes": 7}
    assert run(10_000).sampled == ("heap",)
