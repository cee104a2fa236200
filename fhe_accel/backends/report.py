"""What a run costs on hardware: as a table, a picture or a timeline."""

import html
import json
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from .. import files
from ..errors import InputError

K = TypeVar("K", bound=Hashable)

DEFAULT_CLOCK_MHZ = 250.0


class Usage(NamedTuple):
    """`busy` counts the cycles in which the unit's arithmetic had work."""

    cycles: int = 0
    busy: int = 0
    bytes_moved: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(self, other, strict=True)))


class Event(NamedTuple):
    """One kernel call's use of one unit, inside the composites `within`, each a (name, serial)."""

    kernel: str
    unit: str
    usage: Usage
    within: tuple[tuple[str, int], ...] = ()


def aligned(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> list[str]:
    """Each row as a line, with its columns set to the left or to the `right`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [">" if is_right else "<" for is_right in right]
    return ["  ".join(map("{:{}{}}".format, row, sides, widths)).rstrip() for row in rows]


def positive(name: str, value: float) -> float:
    if not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return value


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """Cycles, transfers included.

    `source` is "simulated" or "modelled". Host time is not counted.
    """

    backend: str
    source: str
    events: Sequence[Event]
    host_calls: Mapping[str, int]
    clock_mhz: float = DEFAULT_CLOCK_MHZ
    watts: float | None = None

    def __post_init__(self) -> None:
        positive("clock_mhz", self.clock_mhz)
        if self.watts is not None:
            positive("watts", self.watts)

    def _totals(self, key: Callable[[Event], K]) -> dict[K, Usage]:
        totals: dict[K, Usage] = {}
        for event in self.events:
            totals[key(event)] = totals.get(key(event), Usage()).plus(event.usage)
        return dict(sorted(totals.items(), key=lambda item: -item[1].cycles))

    @cached_property
    def usage(self) -> dict[tuple[str, str], Usage]:
        """By (kernel, unit), largest first."""
        return self._totals(lambda event: (event.kernel, event.unit))

    @property
    def kernels(self) -> dict[str, Usage]:
        return self._totals(lambda event: event.kernel)

    @property
    def units(self) -> dict[str, Usage]:
        return self._totals(lambda event: event.unit)

    @property
    def cycles(self) -> int:
        return sum(used.cycles for used in self.usage.values())

    @property
    def bytes_moved(self) -> int:
        return sum(used.bytes_moved for used in self.usage.values())

    @property
    def busy(self) -> dict[str, float]:
        """The share of the whole run in which each unit's arithmetic had work."""
        return {unit: used.busy / max(self.cycles, 1) for unit, used in self.units.items()}

    @property
    def seconds(self) -> float:
        return self.cycles / self.clock_mhz / 1e6

    @property
    def joules(self) -> float | None:
        """Modelled: the time, by the stated power."""
        return None if self.watts is None else self.seconds * self.watts

    def _rows(self) -> list[tuple[str, ...]]:
        rows = [("kernel", "unit", "cycles", "share", "busy", "bytes moved")]
        for (kernel, unit), used in self.usage.items():
            share, busy = used.cycles / max(self.cycles, 1), used.busy / max(used.cycles, 1)
            rows.append(
                (
                    kernel,
                    unit,
                    f"{used.cycles:,}",
                    f"{share:.1%}",
                    f"{busy:.0%}",
                    f"{used.bytes_moved:,}",
                )
            )
        return [*rows, *((kernel, "host", "", "", "", "") for kernel in sorted(self.host_calls))]

    def _title(self) -> str:
        title = f"{self.cycles:,} {self.source} cycles on {self.backend}"
        title += f": {self.seconds * 1e3:.4g} ms at {self.clock_mhz:g} MHz"
        return title + (f", {self.joules:.3g} J modelled at {self.watts:g} W" if self.watts else "")

    def __repr__(self) -> str:
        return "\n".join([self._title(), *aligned(self._rows(), [False] * 2 + [True] * 4)])

    def _repr_html_(self) -> str:
        header, *rows = ([html.escape(cell) for cell in row] for row in self._rows())
        lines = ["".join(f"<th>{cell}</th>" for cell in header)]
        for row in rows:
            bar = f'<div style="background:#4878a8;height:1em;width:{row[3] or 0}"></div>'
            lines.append(
                "".join(f"<td>{cell}</td>" for cell in row) + f'<td style="width:12em">{bar}</td>'
            )
        body = "".join(f"<tr>{line}</tr>" for line in lines)
        return f"<table><caption>{html.escape(self._title())}</caption>{body}</table>"

    def plot(self, *, axes: Any = None) -> Any:
        """Each kernel's cycles as a bar, split by unit. Returns the matplotlib axes."""
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.subplots(figsize=(7, 3), layout="constrained")[1]
        kernels = list(self.kernels)[::-1]
        starts = [0] * len(kernels)
        for unit in self.units:
            cycles = [self.usage.get((kernel, unit), Usage()).cycles for kernel in kernels]
            axes.barh(kernels, cycles, left=starts, label=unit)
            starts = [start + width for start, width in zip(starts, cycles, strict=True)]
        axes.set(xlabel=f"{self.source} cycles", title=self._title())
        axes.legend(title="unit")
        return axes

    def save_timeline(self, path: files.PathLike) -> None:
        """Write Trace Event JSON, which Perfetto opens: a track a unit, and one for composites."""
        tracks = {name: number for number, name in enumerate(["composites", *self.units], 1)}
        records: list[dict[str, Any]] = [
            {"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": {"name": name}}
            for name, number in tracks.items()
        ]

        def add(name: str, track: str, start: int, end: int, **details: int) -> None:
            # Whole nanoseconds, the viewer's own unit, so that rounding makes no slices overlap.
            first, last = (round(cycle * 1e3 / self.clock_mhz) for cycle in (start, end))
            times = {"ts": first / 1e3, "dur": (last - first) / 1e3}
            records.append(
                {"ph": "X", "pid": 1, "tid": tracks[track], "name": name, **times, "args": details}
            )

        now, spans = 0, dict[tuple[str, int], tuple[int, int]]()
        for event in self.events:
            start, now = now, now + event.usage.cycles
            add(event.kernel, event.unit, start, now, **event.usage._asdict())
            spans |= {call: (spans.get(call, (start,))[0], now) for call in event.within}
        for (name, _), (start, end) in spans.items():
            add(name, "composites", start, end, cycles=end - start)
        files.write_bytes(
            path, json.dumps({"traceEvents": records, "displayTimeUnit": "ns"}).encode()
        )
