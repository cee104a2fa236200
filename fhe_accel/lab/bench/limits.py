"""The NTT and the key switch against this CPU's multiply and memory limits."""

from collections.abc import Callable

import numpy as np

from ...backends.native import Native
from ...kernels import active_backend
from ...ring import Ring
from ...schemes import ckks
from .comparison import Comparison, best_time, require_right

_PRODUCTS = 1 << 24


def _product_seconds() -> float:
    """Of one product by a constant modulo a 30-bit prime, with every operand in a register."""
    backend = active_backend()
    assert isinstance(backend, Native)
    return best_time(lambda: backend.spin_products(_PRODUCTS), 3) / _PRODUCTS


def _byte_seconds(memory: np.ndarray) -> float:
    return best_time(memory.max, 3) / memory.nbytes


def _against_limits(
    name: str, work: Callable[[], object], products: float, size: int, quick: bool
) -> Comparison:
    """The limit is the time of the products alone. The bytes' time is given beside it."""
    row, memory = Comparison(work=name, peer="multiply limit"), np.ones(1 << 26, np.uint32)
    for _ in range(3 if quick else 9):
        row.ours.append(best_time(work, 5))
        row.theirs.append(products * _product_seconds())
    row.their_figures["memory limit in ms"] = 1e3 * size * _byte_seconds(memory)
    return row


def _butterflies(degree: int) -> int:
    return degree // 2 * (degree.bit_length() - 1)


def ntt(quick: bool) -> Comparison:
    """A butterfly has one product. Each word is read once and written once."""
    parameters = ckks.PRESETS["n16384"]
    ring = Ring(parameters.degree, parameters._at(parameters.levels).basis.moduli)
    x, limbs = ring.random(seed=0), len(ring.moduli)
    require_right(np.array_equal(ring.intt(ring.ntt(x)), x), "fhe_accel")
    name, products = f"NTT, N={ring.degree}, {limbs} limbs", limbs * _butterflies(ring.degree)
    return _against_limits(name, lambda: ring.ntt(x), products, 2 * x.nbytes, quick)


def key_switch(quick: bool) -> Comparison:
    """A term of a long sum is not reduced, and counts as a third of a product."""
    parameters, values = ckks.PRESETS["n16384"], np.linspace(-1, 1, 8192)
    keys, level = ckks.keygen(parameters, rotations=[1]), parameters._at(parameters.levels)
    x, gadget, degree = keys.public.encrypt(values), level.gadget, parameters.degree
    require_right(
        np.allclose(keys.secret.decrypt(x.rotate(1)), np.roll(values, -1), atol=1e-5), "fhe_accel"
    )
    limbs, wide, digits = len(gadget.basis), len(gadget.extended), len(gadget.digits)
    transforms = digits * wide + 2 * wide
    raising = sum(len(digit) * (wide - len(digit)) for digit in gadget.digits)
    terms = raising + 2 * digits * wide + 2 * (wide - limbs) * limbs
    products = transforms * _butterflies(degree) + terms * degree / 3
    size = 4 * degree * (2 * digits * wide + 4 * limbs)
    return _against_limits("CKKS n16384, rotate", lambda: x.rotate(1), products, size, quick)


WORKS = {"limits-ntt": ntt, "limits-key-switch": key_switch}
