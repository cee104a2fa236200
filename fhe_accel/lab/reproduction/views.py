"""Cells as text and as figures."""

import io
import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ..rendering import render
from .cells import Cell, tables_of

_COLUMNS = ["row", "column", "unit", "printed", "ours", "ratio", "source", "note"]
_EXPLANATION = ["function", "parameters", "clock_mhz", "size", "seed", "tools", "command"]


def by_table(cells: Sequence[Cell]) -> Iterator[tuple[str, list[Cell]]]:
    """Each table's heading and cells."""
    for (paper, name), group in itertools.groupby(cells, lambda cell: (cell.paper, cell.table)):
        title = next((table.title for table in tables_of(paper) if table.name == name), "")
        yield f"{paper}, table {name}: {title}", list(group)


def as_text(cells: Sequence[Cell], style: str, explain: bool = False) -> str:
    if style == "json":
        return json.dumps([cell.as_dict() for cell in cells], indent=2) + "\n"
    columns = _COLUMNS + _EXPLANATION * explain
    if style == "csv":
        return render(
            [cell.as_dict() | {"ratio": cell.ratio} for cell in cells],
            ["paper", "table", *columns],
            style,
        )
    parts, mark = [], {"table": "", "markdown": "## ", "latex": "% "}[style]
    for heading, group in by_table(cells):
        notes = list(dict.fromkeys(cell.note for cell in group if cell.note))
        rows = [
            cell.as_dict()
            | {"ratio": cell.ratio, "note": notes.index(cell.note) + 1 if cell.note else None}
            for cell in group
        ]
        parts += [f"{mark}{heading}\n", render(rows, columns, style)]
        if notes:
            parts.append(
                render(
                    [{"note": i, "text": note} for i, note in enumerate(notes, 1)],
                    ["note", "text"],
                    style,
                )
            )
    counts = ", ".join(
        f"{count} {source}" for source, count in Counter(cell.source for cell in cells).items()
    )
    return "\n".join([*parts, f"{'% ' * (style == 'latex')}{len(cells)} cells: {counts}.\n"])


def figure(heading: str, cells: Sequence[Cell]) -> Any:
    """A table's numbers, ours beside the paper's, with a panel for each unit.

    None if it has none.
    """
    from matplotlib.figure import Figure

    if not (cells := [cell for cell in cells if isinstance(cell.ours, int | float)]):
        return None
    units = Counter(cell.unit for cell in cells)
    drawing = Figure(figsize=(8, 1 + 0.7 * len(units) + 0.45 * len(cells)), layout="constrained")
    panels = drawing.subplots(len(units), squeeze=False, height_ratios=list(units.values()))
    for axes, unit in zip(panels[:, 0], units, strict=True):
        own = [cell for cell in cells if cell.unit == unit]
        for offset, side in ((-0.2, "printed"), (0.2, "ours")):
            values = [getattr(cell, side) for cell in own]
            widths = [x if isinstance(x, int | float) else math.nan for x in values]
            bars = axes.barh([i + offset for i in range(len(own))], widths, 0.4, label=side)
            axes.bar_label(bars, fmt="%.4g", padding=2, fontsize=8)
        axes.set_yticks(
            range(len(own)), [f"{cell.row}, {cell.column} ({cell.source})" for cell in own]
        )
        axes.set_xlabel(unit)
        axes.margins(x=0.1)
        axes.invert_yaxis()
    drawing.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower right", ncols=2)
    drawing.suptitle(heading, wrap=True)
    return drawing


def image_bytes(drawing: Any, kind: str = "png") -> bytes:
    drawing.savefig(content := io.BytesIO(), format=kind, dpi=150)
    return content.getvalue()
