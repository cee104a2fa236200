"""A table read at an encrypted index: the CMUX tree with vertical packing (Wang et al., 2.4.3)."""

from collections.abc import Callable

import numpy as np

from ...kernels import Array
from ...kernels.gadget import Gadget
from ...kernels.rotation import blind_rotate
from .rgsw import cmux

#: A tree is folded in pieces of 2^this many polynomials, so a table is never in memory whole.
_PIECE_BITS = 5

#: Gives polynomials `start` to `stop` of the table, as `[..., polynomial, limb, coefficient]`.
Table = Callable[[int, int], Array]


def cmuxes(index_bits: int, degree: int) -> int:
    """How many one lookup takes."""
    rotations = min(index_bits, degree.bit_length() - 1)
    return (1 << index_bits - rotations) - 1 + rotations


def _fold(gadget: Gadget, nodes: Array, selectors: Array, bit: int) -> Array:
    """Halve `[..., node, *RLWE]` by one bit."""
    selector = selectors[..., bit, np.newaxis, :, :, :, :]
    return cmux(gadget, selector, nodes[..., ::2, :, :, :], nodes[..., 1::2, :, :, :])


def _tree(gadget: Gadget, table: Table, selectors: Array, start: int, height: int) -> Array:
    """The one of 2^height polynomials from `start` that the lowest selectors choose."""
    if height > _PIECE_BITS:
        starts = start, start + (1 << height - 1)
        halves = [_tree(gadget, table, selectors, first, height - 1) for first in starts]
        return _fold(gadget, np.concatenate(halves, axis=-4), selectors, height - 1)
    bodies = gadget.to_working_form(table(start, start + (1 << height)))
    nodes = np.stack([bodies, np.zeros_like(bodies)], axis=-3)
    for bit in range(height):
        nodes = _fold(gadget, nodes, selectors, bit)
    return nodes


def look_up(gadget: Gadget, table: Table, selectors: Array) -> Array:
    """An RLWE ciphertext whose constant term is the table's entry at the index.

    `selectors` is `[..., bit, *RGSW]`, lowest bit first. Entry i is coefficient i mod N of
    polynomial i div N. The high bits choose the polynomial, and the low bits rotate it.
    """
    bits, degree = selectors.shape[-5], selectors.shape[-1]
    low_bits = min(bits, degree.bit_length() - 1)
    chosen = _tree(gadget, table, selectors[..., low_bits:, :, :, :, :], 0, bits - low_bits)
    keys = selectors[..., :low_bits, np.newaxis, :, :, :, :]
    return blind_rotate(gadget, chosen[..., 0, :, :, :], -(1 << np.arange(low_bits)), keys)
