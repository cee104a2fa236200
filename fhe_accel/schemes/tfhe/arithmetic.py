"""Arithmetic on single blocks. Operands are refreshed as needed, so a result can be looked up."""

from typing import Any

from ...kernels import Array
from ...kernels.torus import TORUS
from .block import Block, extremes, product_range


def fits(block: Block, low: int, high: int) -> bool:
    """Whether one block can hold this range."""
    return high - low < 2 * block.parameters.size


def _allowance(block: Block, low: int, high: int) -> float:
    """The most noise that a lookup takes. Folding a wide block adds that of one result."""
    parameters = block.parameters
    return parameters._max_deviation - parameters._deviation * (high - low >= parameters.size)


def _quiet(blocks: list[Block], allowance: float) -> list[Block]:
    """Refreshes the noisiest blocks until their sum is within the allowance, if it can be."""
    for place in sorted(range(len(blocks)), key=lambda place: -blocks[place].deviation):
        block = blocks[place]
        if (
            sum(b.deviation for b in blocks) > allowance
            and block.deviation > block.refreshed_deviation
        ):
            blocks[place] = block.mapped(lambda value: value)
    return blocks


def add(a: Block, b: Block, sign: int) -> Block:
    a, b = _quiet([a, b], _allowance(a, a.low + b.low, a.high + b.high))
    return a.plus(b) if sign > 0 else a.minus(b)


def ready_for(block: Block, low: int, high: int) -> Block:
    """Quiet enough for a lookup on this wider range."""
    return _quiet([block], _allowance(block, low, high))[0]


def add_public(block: Block, values: Any) -> Block:
    least, most = extremes(values)
    return ready_for(block, block.low + least, block.high + most).shifted(values)


def _is_quiet_product(block: Block, least: int, most: int) -> bool:
    low, high = product_range((block.low, block.high), (least, most))
    factor = min(max(most, -least), TORUS.product)
    return factor * block.deviation <= _allowance(block, low, high)


def scale(block: Block, factor: int) -> Block:
    """By a lookup, if the plain product would be too noisy."""
    if _is_quiet_product(block, factor, factor):
        return block.times(factor)
    return block.mapped(lambda value: value * factor)


def multiply_public(block: Block, factors: Array) -> Block | None:
    """None if the product needs digits."""
    least, most = extremes(factors)
    if not fits(block, *product_range((block.low, block.high), (least, most))):
        return None
    if not factors.shape:
        return scale(block, least)
    return block.times(factors) if _is_quiet_product(block, least, most) else None


def multiply(a: Block, b: Block, low: int, high: int) -> Block | None:
    """By quarter squares (Table 5), or None if a + b or the product does not fit.

    a + b and a - b have the same parity, so the floors cancel.
    """
    if a.count + b.count - 1 > a.parameters.size or not fits(a, low, high):
        return None
    a, b = _quiet([a, b], a.parameters._max_deviation)
    return a.difference(lambda z: z * z // 4, a.plus(b), a.minus(b), low, high)
