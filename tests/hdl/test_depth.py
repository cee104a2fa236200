"""Every core in the catalogue has a logic depth of at most 6, by Yosys for UltraScale+."""

import pytest
from bus_support import TOPS

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.backends.rtl.design import to_rtlil
from fhe_accel.hdl.axi import AxiWrapper
from fhe_accel.lab.synthesis import counting, fpga

#: Where the defaults take minutes to synthesise. SHAPER keeps its paper's 72-bit blocks.
SIZES = {
    "ntt": {"degree": 64, "butterflies": 2},
    "ntt_fused": {"degree": 64, "fusion": 2, "width": 16},
    "fhew": {"degree": 64, "width": 20, "inverses": 2, "accumulators": 2},
    "fhew_ntt": {"degree": 64, "width": 20},
    "nvme_tfhe": {"butterflies": 1, "degree": 64, "words": 16},
    "hfauto": {"degree": 64, "lanes": 4},
    "auto": {"degree": 64, "lanes": 4},
    "poseidon": {"degree": 16, "lanes": 2, "fusion": 1, "scratchpad_limbs": 4},
    "shaper_mm": {"width": 80},
    "shaper": {"width": 80, "integer_engines": 1},
    "blake2b": {"rounds": 1},
    "trident": {"degree": 64, "scratchpad_rows": 64},
}
DEVICES = {
    "fhew": "vu9p",
    "nvme_tfhe": "vu47p",
    "poseidon": "u280",
    "shaper": "vu13p",
    "trident": "u280",
}
QUICK = {"modmul", "sbt"}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in QUICK else pytest.mark.full)
        for name in (entry["name"] for entry in lab.cores())
    ],
)
def test_no_path_is_deeper_than_the_bound(name):
    assert 0 < lab.synth(name, SIZES.get(name), route=False).depth <= 6


@pytest.mark.full
@pytest.mark.parametrize("size", ["paper", "tuned"])
@pytest.mark.parametrize("machine", DEVICES)
def test_each_whole_machine_keeps_the_bound_and_fits_its_papers_device(machine, size):
    area = lab.synth(f"{machine}:{size}", device=DEVICES[machine])
    assert area.fits, area
    assert 0 < area.depth <= 6


@pytest.mark.full
def test_the_axi_wrapper_keeps_the_bound():
    core = TOPS["own_machine"].circuit()
    rtlil = core.design.rtlil.replace("attribute \\top 1\n", "")
    rtlil += to_rtlil("wrapper", AxiWrapper(core.name, core.ports))
    assert (
        0 < fpga.resources(rtlil, "wrapper", counting.FAMILIES["ultrascale+"], True)["depth"] <= 6
    )


def test_a_time_on_a_papers_machine_states_the_depth(cli):
    ring = fa.Ring(16, [12289])
    trace = lab.dry_run(lambda: ring.ntt(ring.random(seed=1)))
    assert "logic depth of at most 6" in repr(lab.model(trace, accelerator="poseidon"))
    assert "logic depth of at most 6" in cli("compare", "bfv-multiply", "poseidon").err
    assert lab.model(trace).logic_depth is None
