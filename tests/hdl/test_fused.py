# amaranth: UnusedElaboratable=no
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fhe_accel as fa
from fhe_accel import hdl, lab
from fhe_accel.backends.rtl.cxxrtl import Cxxrtl
from fhe_accel.backends.rtl.simulation import Memory, Stalls, attach
from fhe_accel.numbers import bit_reversal, negacyclic_root

SHAPES = [
    {"degree": 2, "width": 5, "fusion": 1},
    {"degree": 128, "width": 14, "fusion": 1, "blocks": 4},
    {"degree": 32, "width": 17, "fusion": 2, "blocks": 2},
    {"degree": 1024},
    {"degree": 128, "width": 14, "fusion": 2, "blocks": 2, "twist": True},
    {"degree": 256, "width": 14, "fusion": 1, "blocks": 8},
    pytest.param({"degree": 1024, "width": 14, "fusion": 2, "blocks": 8}, marks=pytest.mark.full),
    pytest.param({"degree": 4, "width": 7, "fusion": 2, "twist": True}, marks=pytest.mark.full),
    pytest.param({"degree": 512, "width": 14, "fusion": 4}, marks=pytest.mark.full),
    pytest.param({"degree": 256, "width": 54, "fusion": 3, "blocks": 2}, marks=pytest.mark.full),
]


@pytest.mark.parametrize("parameters", SHAPES, ids=str)
def test_it_is_right_and_has_its_stated_timing(parameters):
    verdict = lab.verify("ntt_fused", parameters, examples=20)
    assert verdict, verdict
    stated = lab.core("ntt_fused", **parameters)._role_circuit().timing
    assert (verdict.latency, verdict.interval) == (stated.latency, stated.interval)


def test_signs_leave_22_of_a_radix_8_blocks_products():
    counts = [len(hdl.FusedNtt(fusion=k)._block.entries) for k in (1, 2, 3, 4)]
    assert counts == [2, 6, 22, 86]


@pytest.mark.parametrize(
    ("degree", "size"), [(2, 8), (4, 1024), (8, 8), (16, 64), (256, 256), (256, 1024), (512, 512)]
)
@pytest.mark.parametrize("twist", [False, True])
def test_one_build_runs_batches_of_any_shorter_length(degree, size, twist):
    core, q = hdl.FusedNtt(twist=twist), 65537
    root = negacyclic_root(q, degree)
    x = np.random.default_rng(degree).integers(0, q, (size // degree, degree))
    points = [pow(root, 2 * int(k) + 1, q) for k in bit_reversal(degree)]
    values = x @ np.array([[pow(point, j, q) for point in points] for j in range(degree)]) % q
    circuit = lab.core("ntt_fused", **{"twist": True} if twist else {})._role_circuit()
    with attach(Cxxrtl, circuit, Memory(), Stalls()) as simulation:
        for inverse, operand, expected in ((0, x, values), (1, values, x)):
            settings = {**core.settings(q, degree=degree, size=size), "inverse": inverse}
            table = np.array(core.twiddle_table(q, degree, root, inverse, size=size), np.uint32)
            simulation.transact(table.reshape(-1, 8), 0, stream="twiddles", settings=settings)
            beats = operand.astype(np.uint32).reshape(-1, 8)
            result = simulation.transact(beats, len(beats), settings=settings)
            assert_array_equal(result.reshape(x.shape), expected)
            assert simulation.last_cycles == core.timing(degree=degree, size=size)[0] + len(beats)


def test_the_twist_takes_the_papers_table_from_three_and_a_half_limbs_to_one_and_a_half():
    cores = [hdl.FusedNtt(degree=65536, blocks=64, twist=twist) for twist in (False, True)]
    # Rows of three beats, by phase from the lowest up. The twist has a beat for each of 128 steps.
    beats = [3 * (128 + 16 + 2 + 1 + 1 + 1), 3 * (16 + 2 + 1 + 1 + 1) + 128]
    assert [core._plan.table_beats(65536) for core in cores] == beats
    assert cores[0].timing() == cores[1].timing()


def test_it_stands_in_for_the_ntt_on_every_simulator(simulator):
    ring = fa.Ring(32, [12289])
    a = ring.random(seed=1)
    core = lab.core("ntt_fused", width=17, fusion=2, blocks=2)
    with fa.use_backend(simulator, cores={"ntt": core}, check=True):
        assert_array_equal(ring.intt(ring.ntt(a)), a)
