"""What a run cost on hardware, as a table for a terminal or a notebook."""

import html
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Usage:
    cycles: int = 0
    bytes_moved: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            cycles=self.cycles + other.cycles, bytes_moved=self.bytes_moved + other.bytes_moved
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """Simulated cycles by (kernel, unit), transfers included, and the host's calls by kernel."""

    backend: str
    usage: Mapping[tuple[str, str], Usage]
    host_calls: Mapping[str, int]

    @property
    def cycles(self) -> int:
        return sum(used.cycles for used in self.usage.values())

    def _rows(self) -> list[tuple[str, ...]]:
        rows = [("kernel", "unit", "cycles", "share", "bytes moved")]
        for (kernel, unit), used in sorted(self.usage.items(), key=lambda item: -item[1].cycles):
            share = f"{used.cycles / max(self.cycles, 1):.1%}"
            rows.append((kernel, unit, f"{used.cycles:,}", share, f"{used.bytes_moved:,}"))
        return [*rows, *((kernel, "host", "", "", "") for kernel in sorted(self.host_calls))]

    def _title(self) -> str:
        return f"{self.cycles:,} simulated cycles on {self.backend}"

    def __repr__(self) -> str:
        lines = ["{:<24}{:<8}{:>14}{:>8}{:>16}".format(*row).rstrip() for row in self._rows()]
        return "\n".join([self._title(), *lines])

    def _repr_html_(self) -> str:
        cells = ("".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in self._rows())
        body = "".join(f"<tr>{row}</tr>" for row in cells)
        return f"<table><caption>{html.escape(self._title())}</caption>{body}</table>"
