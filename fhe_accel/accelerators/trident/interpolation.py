"""Interpolation with every intermediate value in the scratchpad.

The kernel's definition sends each product and each sum through external memory. Here every pass is
a b + c: 2 n^2 of them for n nodes, and n^2 for each polynomial. With Z_k = prod_(j<k) (Y - u_j) and
the weights w_k = value_k / Z_n'(u_k), it starts from R = leading and takes each node in turn:

    R <- (Y - u_k) R + w_k Z_k
"""

from typing import Any

from ...hdl.trident.top import Op, Trident
from ...kernels import Array
from .program import Program


def most_rows(core: Trident, count: int, polynomials: int) -> int:
    """The rows of positions that one tile can hold, beside the nodes, their slopes and Z."""
    return core.scratchpad_rows // ((polynomials + 3) * (count + 1))


class _Tile:
    """The scratchpad as slots of `rows` rows. A slot is one node or coefficient, at each position.

    A polynomial keeps its leading coefficient in its last slot, and grows downwards into zeros.
    """

    def __init__(self, program: Program, q: int, count: int, rows: int) -> None:
        self.program, self.q, self.count, self.rows = program, q, count, rows
        self._settings = program.core.fhe.pom._block.reducer.settings(q)
        self.nodes, self.inverses, self.vanishing, self.first = (i * (count + 1) for i in range(4))
        self.spare = self.nodes + count

    def at(self, slot: int, slots: int = 1) -> dict[str, int]:
        return {"start": slot * self.rows, "rows": slots * self.rows}

    def _add(
        self, op: Op, source: int, target: int, slots: int, b: Any, c: Any = 0, **more: int
    ) -> None:
        b, c = ({"constant": x} if isinstance(x, int) else x for x in (b, c))
        rows = slots * self.rows
        self.program.add(op, source, rows, target, rows, b=b, c=c, **more, **self._settings)

    def load(self, target: int, source: int, b: Any = 1) -> None:
        self._add(Op.LANES, source, target * self.rows, 1, to_scratchpad=1, b=b)

    def store(self, target: int, slot: int) -> None:
        self._add(Op.LOCAL, self.rows << 16 | slot * self.rows, target, 1, b=1)

    def compute(self, target: int, slots: int, a: dict[str, int], b: Any, c: Any = 0) -> None:
        """a b + c. It may work in place, if no operand lies before the target."""
        source = a["rows"] << 16 | a["start"]
        self._add(Op.LOCAL, source, target * self.rows, slots, to_scratchpad=1, b=b, c=c)

    def fill(self, target: int, slots: int, constant: int) -> None:
        self.compute(target, slots, self.at(self.nodes), 0, constant)

    def start_vanishing(self) -> None:
        self.fill(self.vanishing, self.count, 0)
        self.fill(self.vanishing + self.count, 1, 1)

    def accumulate(self, target: int, source: int, k: int, factor: int) -> None:
        """Add a polynomial of degree k, times one slot, to the low end of one of degree k + 1."""
        low = target + self.count - k - 1
        a = self.at(source + self.count - k, k + 1)
        self.compute(low, k + 1, a, self.at(factor), self.at(low, k + 1))

    def extend(self, polynomial: int, k: int) -> None:
        """Multiply by Y - u_k. The nodes are held negated."""
        self.accumulate(polynomial, polynomial, k, self.nodes + k)

    def invert_slopes(self) -> None:
        """1 / Z_n'(u_k), or 0 at a repeated node. The slopes borrow the first result's slots."""
        count, q = self.count, self.q
        self.start_vanishing()
        for k in range(count):
            self.extend(self.vanishing, k)
        nodes, slopes, inverses = (
            self.at(x, count) for x in (self.nodes, self.first, self.inverses)
        )
        # Horner's rule at -u_k, so the coefficients of odd powers change sign.
        self.fill(self.first, count, 0)
        for power in reversed(range(count)):
            factor = (power + 1) * (-1) ** power % q
            self.compute(self.spare, 1, self.at(self.vanishing + power + 1), factor)
            self.compute(self.first, count, slopes, nodes, self.at(self.spare))
        self.compute(self.inverses, count, slopes, 1)
        for bit in f"{q - 2:b}"[1:]:
            self.compute(self.inverses, count, inverses, inverses)
            if bit == "1":
                self.compute(self.inverses, count, inverses, slopes)


def interpolate(program: Program, q: int, nodes: Array, values: Array, leading: Array) -> int:
    """The address of `[polynomial, coefficient, position]`, with positions padded to whole rows."""
    polynomials, count, _, positions = values.shape
    rows = program.rows(positions)
    u, y, top = (program.store_rows(x) for x in (nodes, values, leading))
    target = program.reserve(polynomials * (count + 1) * rows)
    tiles = -(-rows // most_rows(program.core, count, polynomials))
    for number in range(tiles):
        start = rows * number // tiles
        tile = _Tile(program, q, count, rows * (number + 1) // tiles - start)
        results = [tile.first + p * (count + 1) for p in range(polynomials)]
        for k in range(count):
            tile.load(tile.nodes + k, u + k * rows + start, q - 1)
        tile.invert_slopes()
        tile.start_vanishing()
        for p, result in enumerate(results):
            tile.fill(result, count, 0)
            tile.load(result + count, top + p * rows + start)
        for k in range(count):
            for p, result in enumerate(results):
                tile.extend(result, k)
                tile.load(
                    tile.spare, y + (p * count + k) * rows + start, tile.at(tile.inverses + k)
                )
                tile.accumulate(result, tile.vanishing, k, tile.spare)
            if k + 1 < count:
                tile.extend(tile.vanishing, k)
        for slot in range(polynomials * (count + 1)):
            tile.store(target + slot * rows + start, tile.first + slot)
    return target
