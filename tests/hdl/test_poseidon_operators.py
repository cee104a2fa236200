# amaranth: UnusedElaboratable=no
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fhe_accel import lab
from fhe_accel.backends.rtl.simulation import Memory, Stalls, attach, simulator_named
from fhe_accel.kernels import Basis
from fhe_accel.numbers import bit_reversal

SMALL = {"degree": 256, "width": 13}


def direct(x, g, q):
    """Eq. 4: coefficient i goes to i g mod N, negated if i g mod 2N is above N."""
    result, degree = np.zeros_like(x), len(x)
    for i, word in enumerate(x.tolist()):
        result[i * g % degree] = (-word if i * g % (2 * degree) > degree else word) % q
    return result


def on_values(x, g):
    order, degree = bit_reversal(len(x)), len(x)
    return x[order][(g * np.arange(degree) + (g - 1) // 2) % degree][order]


def check(simulation, circuit, q, degree, g):
    x = np.random.default_rng(g).integers(0, q, degree, np.uint32)
    x[g % degree] = 0
    for mode, expected in (("automorphism", direct(x, g, q)), ("permute", on_values(x, g))):
        result = circuit.driver.run(simulation, circuit.component, mode, Basis((q,)), x, g)
        assert_array_equal(result, expected)
        assert simulation.last_cycles == circuit.component.cycles(degree)


@pytest.mark.parametrize(("name", "lanes"), [("hfauto", 2), ("hfauto", 16), ("auto", 4)])
def test_it_is_the_direct_automorphism_for_every_odd_exponent(name, lanes):
    circuit = lab.core(name, lanes=lanes, **SMALL)._circuit()
    with attach(simulator_named("rtl"), circuit, Memory(), Stalls()) as simulation:
        for degree in (n for n in (2, 8, 16, 64, 256) if n >= lanes):
            for g in range(1, 2 * degree, 2):
                check(simulation, circuit, 7681, degree, g)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("mm", {"lanes": 2}),
        ("mm", {"lanes": 2, "shifted": False}),
        ("sbt", {"lanes": 2, "width": 17}),
        ("sbt", {"lanes": 2, "shifted": False, "headroom": 3}),
        ("sbt", {"width": 5, "headroom": 4}),
        ("hfauto", {"lanes": 16, **SMALL}),
        ("auto", {"lanes": 4, **SMALL}),
    ],
)
def test_it_is_right_under_stalls_and_resets(name, parameters):
    verdict = lab.verify(name, parameters)
    assert verdict, verdict


def test_hfauto_states_at_most_517_cycles_at_the_papers_size():
    assert lab.core("hfauto", degree=65536, lanes=512)._circuit().component.cycles(65536) <= 517


@pytest.mark.full
def test_hfauto_takes_at_most_517_cycles_at_the_papers_size():
    circuit = lab.core("hfauto", degree=65536, lanes=512)._circuit()
    with attach(simulator_named("rtl:icarus"), circuit, Memory(), Stalls()) as simulation:
        check(simulation, circuit, 1073479681, 65536, pow(5, 1234, 131072))
    print(f"{simulation.last_cycles} cycles")
    assert simulation.last_cycles <= 517
