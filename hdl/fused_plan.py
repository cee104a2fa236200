"""A fused NTT's phases, and the twiddle table that follows from them."""

from . import rules
from .fused_block import FusedBlock


def _log2(value: int) -> int:
    return value.bit_length() - 1


class FusedPlan:
    """Which index bits each phase of `FusedNtt` works on, and what its `blocks` multiply by."""

    def __init__(self, degree: int, blocks: int, block: FusedBlock, twists: bool) -> None:
        self.degree, self.blocks, self._block = degree, blocks, block
        self.fusion, self.lanes = block.fusion, blocks * block.radix
        self.bits, self.lane_bits = _log2(degree), _log2(self.lanes)
        #: Each phase's lowest index bit.
        self.starts = list(range(0, self.bits, self.fusion))
        #: The index bit of the twisting phase. Without one, it is above every index.
        self.twist = self.bits
        if twists:
            self.twist = max(self.bits - 2, 0) // self.fusion * self.fusion
            upper = range(self.twist + 1, self.bits, self.fusion)
            self.starts = [*range(0, self.twist + 1, self.fusion), *upper]
            # A row of the twist is one beat, which fills the first entries.
            block.entries.sort(key=lambda entry: entry[0] != entry[1])
        #: The beats in one row of the table.
        self.row_beats = -(-len(block.entries) >> self.fusion)

    def phases(self, degree: int | None, size: int | None) -> tuple[int, int, list[int]]:
        """log2 of both sizes, and the lowest index bit that each phase's rows span."""
        degree = rules.power_of_two("A polynomial's degree", degree or self.degree, 2, self.degree)
        least = max(degree, self.lanes)
        size = rules.power_of_two("A buffer's size", size or least, least, self.degree)
        highest = _log2(size) - self.lane_bits
        starts = (start for start in self.starts if start < _log2(degree))
        return _log2(degree), _log2(size), [min(start, highest) for start in starts]

    def period(self, bits: int, start: int) -> int:
        """log2 of the indices after which the twiddles of the phase at `start` repeat."""
        return min(bits, self.twist + 1) if start < self.twist else bits

    def _phase_rows(self, bits: int, start: int, window: int) -> int:
        return 1 << max(0, self.period(bits, start) - window - self.lane_bits)

    def table_rows(self, degree: int | None = None, size: int | None = None) -> int:
        """Of whole rows, which those of the twist are not."""
        bits, _, windows = self.phases(degree, size)
        phases = zip(self.starts, windows, strict=False)
        return sum(self._phase_rows(bits, *phase) for phase in phases if phase[0] != self.twist)

    def table_beats(self, degree: int) -> int:
        """Of the whole table, with the twist's."""
        twist = max(degree // self.lanes, 1) * (_log2(degree) > self.twist)
        return self.table_rows(degree) * self.row_beats + twist

    def twiddle_table(
        self, modulus: int, degree: int, root: int, inverse: bool, size: int | None
    ) -> list[int]:
        """As `FusedNtt.twiddle_table` gives it."""
        bits, size_bits, windows = self.phases(degree, size)
        powers = [1]
        for _ in range(2 * degree - 1):
            powers.append(powers[-1] * root % modulus)
        points = [2 * int(f"{index:0{bits}b}"[::-1], 2) + 1 for index in range(degree)]
        radix, table, twist = self._block.radix, [], []
        scale = pow(degree, -1, modulus) if inverse else 1

        def twiddle(exponent: int, start: int) -> int:
            power = powers[(-exponent if inverse else exponent) % (2 * degree)]
            return power if start else power * scale % modulus

        phases = list(zip(self.starts, windows, strict=False))
        for start, window in phases if inverse else reversed(phases):
            if start == self.twist:
                places = (divmod(x % degree, 2 << start) for x in self._visits(window, size_bits))
                twist = [twiddle(points[run << start + 1] * place, start) for run, place in places]
                continue
            active = (1 << min(self.fusion, bits - start)) - 1
            # After the twist, each run is a transform modulo X^length - 1.
            period, is_cyclic = 1 << self.period(bits, start), start < self.twist < bits
            # For each twiddle: its place among the values, and the power of X that it stands for.
            pairs = [entry[:: -1 if inverse else 1] for entry in self._block.entries]
            terms = [
                ((value & value - 1 & active) << start, (term & active) << start)
                if (value ^ term) & ~active == 0
                else None
                for value, term in pairs
            ]
            terms += [None] * (self.row_beats * radix - len(terms))
            for row in range(self._phase_rows(bits, start, window)):
                words = []
                for block in range(self.blocks):
                    base = row << (window + self.lane_bits) | block * radix << start
                    words.append([0] * len(terms))
                    for place, term in enumerate(terms):
                        if term is not None:
                            point = points[(base | term[0]) % period] - is_cyclic
                            words[-1][place] = twiddle(point * term[1], start)
                for beat in range(0, len(terms), radix):
                    table += [word for block in words for word in block[beat : beat + radix]]
        return table + twist

    def _visits(self, window: int, size_bits: int) -> list[int]:
        """The index at each port of each block, for each step of the twisting phase."""
        bits, below = self.lane_bits, (1 << window) - 1
        targets = [window + (self.twist + bit - window) % bits for bit in range(bits)]
        lanes = [
            sum((lane >> bit & 1) << target for bit, target in enumerate(targets))
            for lane in range(self.lanes)
        ]
        steps = range(1 << size_bits - bits)
        return [(step & ~below) << bits | step & below | lane for step in steps for lane in lanes]
