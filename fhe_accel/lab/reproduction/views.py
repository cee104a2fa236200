"""Cells as text."""

import itertools
import json
import re
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ...backends.report import clock_note
from ...hdl.pipeline import LOGIC_DEPTH
from ..rendering import render
from . import scorecard
from .causes import TOLERANCE
from .cells import Cell, tables_of
from .layout import Layout

COLUMNS = ["row", "column", "unit", "printed", "ours", "ratio", "source", "note", "cause"]
_EXPLANATION = ["function", "parameters", "clock_mhz", "size", "seed", "tools", "command"]
_EXPLANATION += ["evidence", "parts"]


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


def scorecards(cells: Sequence[Cell]) -> list[tuple[str, list[dict[str, Any]]]]:
    """Headings and rows. One table alone shows its own causes, and so needs no count of them."""
    is_several = len({(cell.paper, cell.table) for cell in cells}) > 1
    cards = {
        f"Cells within {TOLERANCE:.0%} of the paper's, and the causes of the rest": (
            scorecard.agreement(cells) * is_several
        ),
        "tuned() against the printed benchmarks, in times better": scorecard.tuning(cells),
    }
    return [(heading, rows) for heading, rows in cards.items() if rows]


def summary(cells: Sequence[Cell]) -> str:
    tables = {(cell.paper, cell.table) for cell in cells}
    numbered = sum(_is_numbered(name) for _, name in tables)
    sources = Counter(cell.source for cell in cells)
    counts = ", ".join(f"{count} {source}" for source, count in sources.most_common())
    clocks = f"{clock_note(LOGIC_DEPTH)}\n" if any(cell.clock_mhz for cell in cells) else ""
    off = sum(bool(cell.cause) for cell in cells)
    return clocks + (
        f"Tables: {numbered}. Figures and studies: {len(tables) - numbered}. "
        f"Cells over {TOLERANCE:.0%} off, each with its cause: {off}.\n"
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
    for heading, card in scorecards(cells):
        text = render(card, list(card[0]), "table" if style == "latex" else style)
        parts += [f"{mark}{heading}\n", textwrap.indent(text, "% " * (style == "latex"))]
    for heading, group in by_table(cells):
        if style != "markdown" and not explain:
            layout, width = Layout(heading, group), max(50, shutil.get_terminal_size((100, 0))[0])
            parts.append(layout.as_latex() if style == "latex" else layout.as_text(width))
            continue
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
