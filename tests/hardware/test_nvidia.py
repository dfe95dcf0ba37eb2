"""The host's and the probe's view of NVIDIA's cards, on the stand-ins."""

import shutil

import pytest

START = "cuda = Cuda()\ncuda.enter()\n"
IDLE = START + "def step(): pass"
LEAK = START + "def step(): cuda.allocate(1 << 20)"
SURVEY = """\
from leakmatrix.hardware import VENDORS
cards, _, faults = VENDORS["nvidia"].survey()
print(*(card.name for card in cards), *(fault.found for fault in faults), sep="; ")
"""
FIRST = "GPU-00000001-0000-0000-0000-000000000000"


@pytest.mark.parametrize(
    ("traits", "visible", "found"),
    [
        (["two-cards"], None, "Card 1; Card 2"),
        (["two-cards"], "0", "Card 2"),  # CUDA's first, and NVML's second
        (["two-cards"], FIRST[:12], "Card 1"),
        (["two-cards"], "", ""),
        ([], "0", "Card 1"),
        ([], "1", ""),
        (["mig"], None, "Card 11; Card 12"),
        (
            ["two-cards", "first-card-lost"],
            None,
            (
                "Card 2; NVIDIA card 0 cannot be opened: "
                "nvmlDeviceGetHandleByIndex failed: GPU is lost"
            ),
        ),
        (["mismatch"], None, "NVIDIA's driver is loaded, but nvmlInitWithFlags failed: RM has"),
        (["two-cards", "error-803"], "0", "CUDA cannot say which card CUDA_VISIBLE_DEVICES=0"),
    ],
)
def test_the_survey_names_each_card_and_each_fault(machine, monkeypatch, traits, visible, found):
    machine.has(*traits)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    said = machine.python(SURVEY)
    assert said == found or (" failed" in said and said.startswith(found))


@pytest.mark.parametrize(
    ("traits", "folders", "scope"),
    [
        ([], [], "per process"),
        (["mig"], [], "per process"),
        ([], ["no-v3"], "per process"),
        (["no-per-process"], [], "device-wide"),
    ],
)
def test_the_device_meter_proves_itself_and_finds_a_leak(machine, traits, folders, scope):
    machine.has(*traits)
    machine.loads(*folders, "host")
    first = machine.probe(LEAK, uses_gpu=True, driver="580").findings[0]
    assert (first.meter, first.per_step) == ("device", pytest.approx(1 << 20, rel=0.05))
    assert machine.proofs["device"].ok
    assert scope in machine.proofs["device"].detail
    assert (machine.identity.driver, machine.identity.user_driver) == ("580.1.2", "580.1.2")


@pytest.mark.parametrize("trait", ["frozen", "mismatch"])
def test_a_card_that_cannot_be_read_spoils_only_work_on_it(machine, trait):
    machine.has(trait)
    blind = machine.probe(LEAK)
    assert (blind.verdict, list(blind.blind)) == ("inconclusive", ["device"])
    assert machine.probe("def step(): pass").verdict == "clean"


def test_a_card_that_fails_during_a_scenario_is_blind(machine):
    outcome = machine.probe(f"open({str(machine.root / 'traits/lost-later')!r}, 'w')\n{LEAK}")
    assert outcome.verdict == "inconclusive"
    assert "GPU is lost" in outcome.blind["device"]


def test_work_on_another_card_is_not_clean(machine, monkeypatch):
    machine.has("two-cards")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", FIRST)
    outcome = machine.probe(f"del os.environ['CUDA_VISIBLE_DEVICES']\n{LEAK}")
    assert outcome.verdict == "inconclusive"
    assert "works on Card 2" in outcome.reason


def test_a_packaged_driver_is_proven_by_the_file_that_was_mapped(machine):
    cell = {"uses_gpu": True, "driver": "580"}
    shadowed = machine.probe(IDLE, user_driver="590", **cell)
    assert (shadowed.verdict, shadowed.reason) == (
        "error",
        "the user-mode driver is 580.1.2, not the packaged 590",
    )
    machine.loads("packaged", "host")
    assert "590.48.01, not the host's 580.1.2" in machine.probe(IDLE, **cell).reason
    idle = machine.probe(IDLE, user_driver="590", **cell)
    assert (idle.verdict, idle.unseen) == ("clean", {"CUDA objects": "CUPTI is not installed"})
    assert {"device", "cuda-bytes"} & set(idle.reach) == {"device"}
    assert (machine.identity.driver, machine.identity.user_driver) == ("580.1.2", "590.48.01")

    own = f"ctypes.CDLL({str(machine.libraries / 'host/libcuda.so.1')!r})\n{LEAK}"
    astray = machine.probe(own, user_driver="590", **cell)
    assert (astray.verdict, astray.reason) == (
        "error",
        "the scenario mapped the user-mode driver 580.1.2, not 590.48.01",
    )


def test_a_copy_of_libcuda_that_names_no_version_is_not_the_packaged_driver(machine, tmp_path):
    machine.loads("packaged", "host")
    copy = shutil.copy(machine.libraries / "host/libcuda.so.1", tmp_path)
    own = f"ctypes.CDLL({copy!r})\n{IDLE}"
    astray = machine.probe(own, uses_gpu=True, driver="580", user_driver="590")
    assert (astray.verdict, astray.reason) == (
        "error",
        "the scenario mapped the user-mode driver of unknown version, not 590.48.01",
    )


@pytest.mark.parametrize("code", [803, 804])
def test_a_host_that_cannot_take_a_packaged_driver_is_not_run(machine, code):
    machine.has(f"error-{code}")
    machine.loads("packaged", "host")
    outcome = machine.probe(IDLE, uses_gpu=True, driver="580", user_driver="590")
    assert outcome.verdict == "not-run"
    assert f"cannot take 590.48.01 (cuInit failed with CUDA error {code}" in outcome.reason
