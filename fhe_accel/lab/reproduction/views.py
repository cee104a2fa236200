"""Cells as text and as figures."""

import io
import itertools
import json
import math
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..rendering import render
from .cells import TOLERANCE, Cell, tables_of

COLUMNS = ["row", "column", "unit", "printed", "ours", "ratio", "source", "note"]
_EXPLANATION = ["function", "parameters", "clock_mhz", "size", "seed", "tools", "command"]


def _is_numbered(name: str) -> bool:
    """Whether it is one of a paper's own tables, and not a figure or a study of its text."""
    return re.fullmatch(r"\d+|[IVX]+", name) is not None


def by_table(cells: Sequence[Cell]) -> Iterator[tuple[str, list[Cell]]]:
    """Each table's heading and cells."""
    for (paper, name), group in itertools.groupby(cells, lambda cell: (cell.paper, cell.table)):
        title = next((table.title for table in tables_of(paper) if table.name == name), "")
        yield f"{paper}, {'table ' * _is_numbered(name)}{name}: {title}", list(group)


def with_notes(cells: Sequence[Cell]) -> tuple[list[dict[str, Any]], list[str]]:
    """A table's rows, and the notes whose numbers they hold."""
    notes = list(dict.fromkeys(cell.note for cell in cells if cell.note))
    rows = [
        cell.as_dict()
        | {"ratio": cell.ratio, "note": notes.index(cell.note) + 1 if cell.note else None}
        for cell in cells
    ]
    return rows, notes


def summary(cells: Sequence[Cell]) -> str:
    tables = {(cell.paper, cell.table) for cell in cells}
    numbered = sum(_is_numbered(name) for _, name in tables)
    sources = Counter(cell.source for cell in cells)
    counts = ", ".join(f"{count} {source}" for source, count in sources.most_common())
    return (
        f"Tables: {numbered}. Figures and studies: {len(tables) - numbered}. "
        f"Cells over {TOLERANCE:.0%} off, each with its cause: {sum(c.is_off for c in cells)}.\n"
        f"{len(cells)} cells: {counts or 'none'}.\n"
    )


def as_text(cells: Sequence[Cell], style: str, explain: bool = False) -> str:
    if style == "json":
        return json.dumps([cell.as_dict() for cell in cells], indent=2) + "\n"
    columns = COLUMNS + _EXPLANATION * explain
    if style == "csv":
        return render(
            [cell.as_dict() | {"ratio": cell.ratio} for cell in cells],
            ["paper", "table", *columns],
            style,
        )
    parts, mark = [], {"table": "", "markdown": "## ", "latex": "% "}[style]
    for heading, group in by_table(cells):
        rows, notes = with_notes(group)
        parts += [f"{mark}{heading}\n", render(rows, columns, style)]
        if notes:
            parts.append(
                render(
                    [{"note": i, "text": note} for i, note in enumerate(notes, 1)],
                    ["note", "text"],
                    style,
                )
            )
    return "\n".join([*parts, textwrap.indent(summary(cells), "% " * (style == "latex"))])


def figure(heading: str, cells: Sequence[Cell], make: Callable[..., Any] | None = None) -> Any:
    """A table's numbers, ours beside the paper's, with a panel for each unit.

    None if it has none. `make` gives the figure, if it is to be pyplot's.
    """
    from matplotlib.figure import Figure

    if not (cells := [cell for cell in cells if isinstance(cell.ours, int | float)]):
        return None
    units = Counter(cell.unit for cell in cells)
    drawing = (make or Figure)(
        figsize=(8, 1 + 0.7 * len(units) + 0.45 * len(cells)), layout="constrained"
    )
    panels = drawing.subplots(len(units), squeeze=False, height_ratios=list(units.values()))
    for axes, unit in zip(panels[:, 0], units, strict=True):
        own = [cell for cell in cells if cell.unit == unit]
        for offset, side in ((-0.2, "printed"), (0.2, "ours")):
            values = [getattr(cell, side) for cell in own]
            widths = [x if isinstance(x, int | float) else math.nan for x in values]
            bars = axes.barh([i + offset for i in range(len(own))], widths, 0.4, label=side)
            axes.bar_label(
                bars,
                fmt=lambda x: f"{x:,.0f}" if 1e4 <= x < 1e9 else f"{x:.4g}",
                padding=2,
                fontsize=8,
            )
        axes.set_yticks(
            range(len(own)), [f"{cell.row}, {cell.column} ({cell.source})" for cell in own]
        )
        axes.set_xlabel(unit)
        axes.margins(x=0.15)
        axes.invert_yaxis()
    drawing.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower right", ncols=2)
    drawing.suptitle(heading, wrap=True)
    return drawing


def image_bytes(drawing: Any, kind: str = "png") -> bytes:
    drawing.savefig(content := io.BytesIO(), format=kind, dpi=150)
    return content.getvalue()
