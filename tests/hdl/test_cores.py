import itertools

import numpy as np
import pytest

import fhe_accel as fa
from fhe_accel import lab
from fhe_accel.backends.rtl.cxxrtl import Cxxrtl
from fhe_accel.backends.rtl.roles import Job
from fhe_accel.backends.rtl.simulation import Memory, Stalls, attach
from fhe_accel.hdl.barrett import Barrett
from fhe_accel.hdl.product import Product

MULTIPLIERS = ["modmul", "modmul_montgomery", "modmul_shoup", "modmul_special"]
GENERAL = [x["name"] for x in lab.cores() if x["role"] in ("modadd", "modmul", "ntt", "stream")]
SHAPES = [
    *((name, {}) for name in GENERAL if name != "ntt_fused"),  # That has a file of its own.
    *((name, {"width": width}) for name in MULTIPLIERS for width in (27, 64)),
    ("modadd", {"width": 64, "lanes": 64}),  # Its beats have 4,096 bits.
    ("modmul_special", {"width": 32, "power": 20, "lanes": 3}),
    ("ntt", {"degree": 2, "width": 5, "butterflies": 1}),
    ("ntt", {"degree": 8, "width": 17, "butterflies": 4}),
    ("ntt", {"degree": 16, "width": 54, "butterflies": 1}),
    ("ntt", {"degree": 256, "width": 14, "butterflies": 2}),
]


@pytest.mark.parametrize(("name", "parameters"), SHAPES, ids=str)
def test_each_core_is_right_and_has_its_stated_timing(name, parameters):
    verdict = lab.verify(name, parameters, examples=30)
    assert verdict, verdict
    if (core := lab.core(name, **parameters)).role != "stream":
        stated = core._role_circuit().timing
        assert (verdict.latency, verdict.interval) == (stated.latency, stated.interval)


@pytest.mark.parametrize("name", MULTIPLIERS)
def test_docstrings_state_the_latency(name):
    circuit = lab.core(name)._role_circuit()
    assert f"Latency {circuit.timing.latency} at 32 bits" in " ".join(circuit.description.split())


@pytest.mark.parametrize("name", MULTIPLIERS)
def test_every_product_of_six_bit_words(name):
    circuit = lab.core(name, width=6)._role_circuit()
    with attach(Cxxrtl, circuit, Memory(), Stalls(input=30, output=30)) as simulation:
        for q in filter(circuit.accepts, range(2, 65)):
            a, b = np.array(list(itertools.product(range(64), range(q)))).T
            radix = 64 if name == "modmul_montgomery" else 1
            result = simulation.run(Job(q, 0, (a, b))).astype(int)
            assert result.max() < q
            assert (result * radix % q).tolist() == (a * b % q).tolist()


def test_a_beat_of_4096_bits_crosses_every_simulator(simulator):
    ring = fa.Ring(64, [2**64])
    top = ring.from_integers([*range(63), 2**63])
    with fa.use_backend(simulator, cores={"modadd": lab.core("modadd", width=64, lanes=64)}):
        assert ring.add(top, 0 * top).tolist() == top.tolist()


@pytest.mark.parametrize("width", [2, 17, 18, 26, 27, 32, 43, 54, 64])
def test_tiles_cover_each_wanted_bit_product_once_and_fit_a_dsp(width):
    for bits in (width, 2 * width):
        cover = np.zeros((width, width), int)
        for tile in Product(width, bits).tiles:
            cover[tile.x : tile.x + tile.width, tile.y : tile.y + tile.height] += 1
            assert max(tile[2:]) <= 26
            assert min(tile[2:]) <= 17
        assert (cover[np.add.outer(range(width), range(width)) < bits] == 1).all()


@pytest.mark.parametrize("width", range(2, 65))
def test_the_quotients_estimate_loses_less_than_its_slack(width):
    for headroom in range(5):
        product, bits = Barrett(width, headroom)._estimate, width + headroom
        loss = (2**bits - 1) * (2 ** (bits + 1) - 1)
        for (x, y, across, down), span in zip(product.tiles, product.spans, strict=True):
            loss -= (2**across - 1) * (2**down - 1) * 2 ** (x + y)
            loss += 2**span.start - 2 ** (x + y)
            assert len(span) > 0
        assert 0 <= loss < 2 ** (bits - 1)
