"""The NVMe TFHE engine at the paper's own size. All of these share one long build."""

import numpy as np
import pytest

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.accelerators.nvme_tfhe import NvmeTfhe
from fhe_accel.experiments.nvme_tfhe.machine import PARAMETERS
from fhe_accel.experiments.nvme_tfhe.times import one_cmux
from fhe_accel.kernels.lwe import lwe_key_switch
from fhe_accel.kernels.torus import programmable_bootstrap
from fhe_accel.numbers import GOLDILOCKS

pytestmark = pytest.mark.full
MACHINES = {"paper": NvmeTfhe.paper(), "tuned": NvmeTfhe.tuned()}


@pytest.mark.parametrize(("name", "limit"), [("paper", 62_490), ("tuned", 0.75 * 62_490)])
def test_a_cmux_is_within_the_papers_cycles(name, limit):
    run = one_cmux(MACHINES[name])
    print(f"{name}: {run.cycles:,} cycles")
    assert 43_008 < run.cycles <= limit
    assert run.host_kernels == []
    assert lab.model(run.trace, accelerator=MACHINES[name]).cycles == run.cycles


@pytest.mark.parametrize("name", MACHINES)
def test_a_bootstrap_of_four_cmuxes_follows_the_model(name):
    generator, n, degree = np.random.default_rng(1), 4, PARAMETERS.degree
    x, vector, switching_key = (
        generator.integers(0, 2**32, shape, np.uint32)
        for shape in [(1, n + 1), (2, 1, degree), (degree, PARAMETERS.switching_digits, 1, n + 1)]
    )
    keys = generator.integers(0, GOLDILOCKS, (n, 2 * PARAMETERS.digits, 2, 1, degree), np.uint64)
    with fa.use_backend("rtl", accelerator=MACHINES[name], check=True, trace=True) as run:
        programmable_bootstrap(PARAMETERS._layout, x, vector, keys, switching_key)
    print(f"{name}: {run.cycles:,} cycles")
    assert lab.model(run.trace, accelerator=MACHINES[name]).cycles == run.cycles


def test_the_whole_key_switch_follows_the_model():
    generator, degree, length = (
        np.random.default_rng(1),
        PARAMETERS.degree,
        PARAMETERS.dimension + 1,
    )
    x = generator.integers(0, 2**32, (1, degree + 1), np.uint32)
    key = generator.integers(
        0, 2**32, (degree, PARAMETERS.switching_digits, 1, 1, length), np.uint32
    )
    with fa.use_backend("rtl", accelerator=NvmeTfhe.paper(), check=True, trace=True) as run:
        lwe_key_switch(PARAMETERS._layout.switching, x, key)
    print(f"key switch: {run.cycles:,} cycles")
    assert run.host_kernels == []
    assert lab.model(run.trace, accelerator=NvmeTfhe.paper()).cycles == run.cycles


def test_every_operation_is_right_at_the_papers_width():
    assert lab.verify("nvme_tfhe", butterflies=16, examples=24)
