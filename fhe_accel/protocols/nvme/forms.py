"""What is public about a ciphertext: its shape, its range, and each block's range and noise."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from ...container import Reader
from ...errors import InputError
from ...kernels import Array
from ...numbers import integer
from ...schemes.tfhe import Ciphertext, Parameters, digits
from ...schemes.tfhe.block import Block

#: The most samples in one value, and the most registers of a kind in one program.
MAX_SAMPLES = 1 << 20


class Bounds(NamedTuple):
    low: int
    high: int
    #: In the units of `Parameters.stored_noise`.
    noise: int


@dataclass(frozen=True)
class Form:
    """Its samples are in C order of `[*shape, block]`."""

    shape: tuple[int, ...]
    low: int
    high: int
    blocks: tuple[Bounds, ...]

    def __post_init__(self) -> None:
        if len(self.shape) > 30 or not 0 < self.samples <= MAX_SAMPLES:
            raise InputError(
                f"A value on the drive has 1 to {MAX_SAMPLES:,} samples, on at most 30 axes."
            )

    @classmethod
    def of(cls, x: Ciphertext) -> Self:
        noise = x.parameters._stored_noise
        blocks = tuple(Bounds(block.low, block.high, noise(block.deviation)) for block in x._blocks)
        return cls(x.shape, x.low, x.high, blocks)

    @classmethod
    def declared(cls, parameters: Parameters, low: int, high: int, shape: Any = ()) -> Self:
        """As `encrypt` lays out that range, with the noise of a lookup's result."""
        low = integer("The low end of a range", low)
        high = integer("The high end of a range", high, low)
        ranges = digits.layout(parameters, low, high)
        lengths = shape if isinstance(shape, tuple | list) else [shape]
        return cls(
            tuple(integer("A length", length, 1) for length in lengths),
            low,
            high,
            tuple(
                Bounds(*ends, parameters._stored_noise(parameters._deviation)) for ends in ranges
            ),
        )

    @property
    def samples(self) -> int:
        return math.prod(self.shape) * len(self.blocks)

    def __str__(self) -> str:
        shape = f", shape {'x'.join(map(str, self.shape))}" if self.shape else ""
        held = f", {len(self.blocks)} digits" if len(self.blocks) > 1 else ""
        return f"{self.low} to {self.high}{shape}{held}"

    def accepts(self, other: "Form") -> bool:
        """Whether code for this form is right on the samples of the other."""
        return (
            (self.shape, len(self.blocks)) == (other.shape, len(other.blocks))
            and (len(self.blocks) == 1 or self.low == other.low)
            and other.high <= self.high
            and all(
                ours.low <= its.low and its.high <= ours.high and its.noise <= ours.noise
                for ours, its in zip(self.blocks, other.blocks, strict=True)
            )
        )

    def holding(self, rows: Array, kind: type[Block], key: Any) -> Ciphertext:
        """The ciphertext of this form whose samples are `rows`."""
        parts = rows.reshape(*self.shape, len(self.blocks), -1)
        blocks = (
            kind(
                key=key,
                parts=parts[..., place : place + 1, :],
                low=low,
                high=high,
                deviation=key.parameters._deviation_of(noise),
            )
            for place, (low, high, noise) in enumerate(self.blocks)
        )
        return Ciphertext(low=self.low, high=self.high, _blocks=tuple(blocks))

    def fields(self) -> list[Any]:
        return [self.shape, self.low, self.high, self.blocks]

    @classmethod
    def read(cls, reader: Reader, fields: Any, parameters: Parameters) -> Self:
        try:
            shape, low, high, listed = fields
            blocks = tuple(Bounds(*bounds) for bounds in listed)
            numbers = [*shape, low, high, *(number for bounds in blocks for number in bounds)]
            is_sound = (
                all(type(number) is int for number in numbers)
                and min(shape, default=1) > 0
                and len(blocks) <= digits.MAX_BITS
                and all(0 <= b.high - b.low < 2 * parameters.size for b in blocks)
                and all(0 <= b.noise < 1 << 256 for b in blocks)
                and (
                    (low, high) == blocks[0][:2]
                    if len(blocks) == 1
                    else 0 <= high - low < digits.BASE ** len(blocks)
                    and all(0 <= b.low <= b.high < digits.BASE for b in blocks)
                )
            )
            if is_sound:
                return cls(tuple(shape), low, high, blocks)
        except (ValueError, TypeError):
            pass
        raise reader.error("a value's shape or range is malformed")
