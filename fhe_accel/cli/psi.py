"""`fhe-accel psi`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from .. import files, progress, use_backend
from ..errors import InputError
from .options import assignments
from .streams import deliver, say

if TYPE_CHECKING:
    from ..protocols.psi import Report
    from ..tables.table import Table

app = typer.Typer(help="Private set intersection.", no_args_is_help=True)

Names = list[str] | None


class Protocol(StrEnum):
    APSI = "apsi"


@app.command()
def local(
    sender: Annotated[Path, Argument(help="The sender's CSV, TSV, .txt, xlsx or Parquet file.")],
    receiver: Annotated[Path, Argument(help="The receiver's file, whose matching rows print.")],
    column: Annotated[
        Names, Option(metavar="NAME", help="A key column. Repeat it for more.")
    ] = None,
    sender_column: Annotated[
        Names, Option(metavar="NAME", help="As --column, for the sender alone.")
    ] = None,
    receiver_column: Annotated[
        Names, Option(metavar="NAME", help="As --column, for the receiver alone.")
    ] = None,
    ignore_case: Annotated[bool, Option("--ignore-case", help="Match keys in any case.")] = False,
    no_header: Annotated[
        bool, Option("--no-header", help="The first row is data; columns go by number.")
    ] = False,
    separator: Annotated[str | None, Option(help="The separator, if it is ambiguous.")] = None,
    encoding: Annotated[
        str | None, Option(help="The encoding of text that is not Unicode.")
    ] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook that has several.")] = None,
    protocol: Annotated[Protocol, Option(help="The protocol.")] = Protocol.APSI,
    preset: Annotated[str | None, Option(help="A BFV preset. By default the sizes choose.")] = None,
    backend: Annotated[
        str, Option(help="reference, native, rtl, rtl:icarus or rtl:verilator.")
    ] = "native",
    core: Annotated[
        Names, Option(metavar="ROLE=CORE", help="Replace a core: ntt=file.py:NAME.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Hold every kernel to the reference.")] = False,
    seed: Annotated[int | None, Option(help="Repeatable randomness, for experiments only.")] = None,
    threads: Annotated[int | None, Option(help="Native threads. By default, every CPU.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write the run's figures as JSON.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the rows here.")
    ] = None,
    no_escape: Annotated[
        bool, Option("--no-escape", help="Leave cells that look like formulas.")
    ] = False,
) -> None:
    """Run both parties here, and print the receiver's rows that the sender has too."""
    from ..protocols.psi.matching import match_keys
    from ..protocols.psi.planner import preset_parameters
    from ..tables.pair import read_pair
    from ..tables.source import ReadOptions

    _check_destinations([sender, receiver], output, report)
    encryption = preset_parameters(preset)
    separator = "\t" if separator in ("\\t", "tab") else separator
    options = ReadOptions(encoding=encoding, separator=separator, sheet=sheet, header=not no_header)
    columns = sender_column or column or [], receiver_column or column or []
    notes: list[str] = []
    with use_backend(backend, check=check, threads=threads, cores=assignments(core)) as run:
        tables = read_pair((sender, receiver), columns, options, notes)
        keys = [table.keys(ignore_case) for table in tables]
        if seed is not None:
            notes.append(
                "Whoever knows --seed can decrypt this run, so use it for experiments only."
            )
        for note in notes:
            say(f"Note: {note}")
        with progress.bars():
            positions, figures = match_keys(keys[0], keys[1], preset=encryption, seed=seed)

    _write_rows(tables[1], positions, output, escape=not no_escape)
    _summarise(figures)
    record = {"protocol": protocol.value, "backend": backend, "checked": check, **figures.as_dict()}
    if backend.startswith("rtl"):
        record |= {"cycles": run.cycles, "host_kernels": run.host_kernels}
        say(repr(run.report()))
    if check:
        say("Every kernel matched the reference, bit for bit.")
    if report is not None:
        deliver(json.dumps(record, indent=2) + "\n", report)


def _check_destinations(inputs: list[Path], output: Path | None, report: Path | None) -> None:
    taken = list(inputs)
    for path in filter(None, (output, report)):
        files.check_writable(path)
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.is_file() and other.is_file() and path.samefile(other)
            ):
                raise InputError(f"Writing {path} would overwrite {other}. Choose another name.")
        taken.append(path)
    if output is not None and output.suffix.lower() in (".xlsx", ".xls", ".parquet"):
        raise InputError(
            f"The rows are written as text, so name a .csv or .txt file, not {output}."
        )


def _write_rows(table: "Table", positions: list[int], path: Path | None, *, escape: bool) -> None:
    from ..tables.output import is_formula, render

    rows = ([table.header] if table.header else []) + [table.rows[i].cells for i in positions]
    by_suffix = {".tsv": "\t", ".csv": ","}.get(path.suffix.lower() if path else "")
    deliver(
        render(rows, separator=by_suffix or (None if table.is_list else ","), escape=escape), path
    )
    if escape and (count := sum(is_formula(cell) for row in rows for cell in row)):
        say(f"Note: an apostrophe was put before {count:,} formula-like cells (see --no-escape).")


def _summarise(report: "Report") -> None:
    for party, items, repeats, skipped in (
        ("Sender", report.sender_items, report.sender_duplicates, report.sender_skipped),
        ("Receiver", report.receiver_items, report.receiver_duplicates, report.receiver_skipped),
    ):
        say(f"{party}: {items:,} keys, {repeats:,} repeats, {skipped:,} empty and skipped.")
    traffic = (report.bytes_to_sender + report.bytes_to_receiver) / 1e6
    say(
        f"{report.matches:,} matches in {report.matching_rows:,} rows. "
        f"{report.offline_seconds:.2f} s offline, {report.online_seconds:.2f} s online, "
        f"{traffic:.2f} MB exchanged. The chance of an error is at most 2^{report.error_log2:.1f}."
    )
