"""Running programs in the drive."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ... import progress, use_backend
from ...errors import InputError
from ..psi.options import Encoding, NoHeader, Separator, Sheet
from ..streams import deliver, say
from .columns import Scale, read_columns
from .options import (
    Backend,
    Check,
    DrivePath,
    Insecure,
    MemoryPages,
    SecretPath,
    Threads,
    addresses_of,
    check_output,
    in_steps,
    open_drive,
    range_of,
    secret_key,
)

_PAGES = 1 << 14
Range = Annotated[
    str | None,
    Option(metavar="LOW:HIGH[:STEP]", help="The column's public range, and its step if not 1."),
]


def _check_engine(
    path: Path, backend: str, check: bool, threads: int | None, pages: int = _PAGES
) -> None:
    if addresses_of(path) and (backend, check, threads, pages) != ("native", False, None, _PAGES):
        raise InputError(
            "A target has its own engine. Give --backend, --check, --threads and --memory-pages "
            "to nvme serve."
        )


@contextmanager
def _engine(drive: Any, backend: str, check: bool, threads: int | None) -> Iterator[dict[str, Any]]:
    """The block adds the run's statistics to the figures, which are then reported."""
    from ...backends.report import clock_note
    from ...hdl.pipeline import LOGIC_DEPTH
    from ...protocols.nvme import Platform
    from ...protocols.nvme.tcp.initiator import Initiator

    accelerator = "nvme_tfhe" if backend.startswith("rtl") else None
    device = drive.blobs.driver if hasattr(drive, "blobs") else None
    figures: dict[str, Any] = {"backend": backend}
    if isinstance(device, Initiator):
        figures["backend"], cycles = device.engine()
    before = device and device._work()
    with use_backend(backend, accelerator=accelerator, check=check, threads=threads) as run:
        started = time.perf_counter()
        with progress.bars():
            yield figures
    figures["seconds"] = time.perf_counter() - started
    say(
        f"Ran {figures['instructions']:,} instructions, {figures['bootstraps']:,} of them "
        f"bootstraps, and paged out {figures['page_outs']:,} pages: {figures['seconds']:.1f} s."
    )
    if accelerator:
        figures |= {"cycles": run.cycles, "host_kernels": run.host_kernels}
        say(repr(run.report()))
    elif isinstance(device, Initiator) and figures["backend"].startswith("rtl"):
        figures["cycles"] = device.engine()[1] - cycles
    if device:
        work = device._work().since(before)
        figures |= work._asdict()
    if "cycles" in figures:
        timing = Platform()._timing(figures["cycles"], work)
        figures["modelled_seconds"] = timing._asdict() | {"whole": timing.seconds}
        say(
            f"Modelled: {timing.seconds:.3g} s, of which the engine takes {timing.engine:.3g}, "
            f"the host link {timing.link:.3g} and the SSD {timing.ssd:.3g}."
        )
        figures["logic_depth"] = LOGIC_DEPTH
        if not accelerator:  # Its report has said so.
            say(clock_note(LOGIC_DEPTH))


def run(
    path: DrivePath,
    program: Annotated[str, Argument(metavar="PROGRAM", help="A stored program's name.")],
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Stored ciphertexts' names.")],
    into: Annotated[
        list[str], Option(metavar="NAME", help="Where an output goes. Repeat it for each.")
    ],
    replace: Annotated[bool, Option("--replace", help="Replace what has those names.")] = False,
    memory_pages: MemoryPages = _PAGES,
    backend: Backend = "native",
    check: Check = False,
    threads: Threads = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write the run's figures as JSON.")
    ] = None,
) -> None:
    """Run a stored program on stored ciphertexts. It needs no key but the drive's."""
    from ...protocols import nvme

    if report is not None:
        check_output(report, path)
    _check_engine(path, backend, check, threads, memory_pages)
    with open_drive(path, nvme.MainMemory(pages=memory_pages)) as drive:
        for name in into:
            if not replace and drive.blobs.named(name):
                raise InputError(f"The drive has {name!r} already. Choose another, or --replace.")
        with _engine(drive, backend, check, threads) as figures:
            figures |= drive.run(program, *inputs, into=into)._asdict()
    if report is not None:
        deliver(json.dumps(figures, indent=2) + "\n", report)


def _scale(text: str) -> Scale:
    low, high, given = range_of(text, "STEP")
    if not re.fullmatch(r"\d{1,18}(\.\d{1,18})?", given or "1", re.ASCII) or not (
        step := Fraction(given or 1)
    ):
        raise InputError(f"Expected a step above 0, such as 0.1, not {given!r:.40}.")
    first, last = (in_steps(end, step, "An end of the range") for end in (low, high))
    return Scale(first, last, step)


def regress(
    path: DrivePath,
    key: SecretPath,
    source: Annotated[
        Path | None, Argument(metavar="[FILE]", help="A table. By default, Auto-MPG.")
    ] = None,
    x: Annotated[str, Option(metavar="NAME", help="The explaining column.")] = "horsepower",
    y: Annotated[str, Option(metavar="NAME", help="The explained column.")] = "mpg",
    x_range: Range = None,
    y_range: Range = None,
    rows: Annotated[
        int | None, Option(min=2, help="The first so many. By default all, or 15 of Auto-MPG.")
    ] = None,
    no_header: NoHeader = False,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    backend: Backend = "native",
    check: Check = False,
    threads: Threads = None,
    allow_insecure: Insecure = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler, for several targets.")
    ] = None,
) -> None:
    """Fit y = slope x + intercept exactly. The drive computes the sums, encrypted.

    DRIVE may be several targets with commas between. Each then takes a share of the rows.
    """
    from ...protocols import nvme
    from ...protocols.nvme import regression
    from ...schemes import tfhe

    _check_engine(path, backend, check, threads)
    if not (is_cluster := len(addresses := addresses_of(path)) > 1) and scheduler:
        raise InputError("--scheduler is for several targets, with commas between.")
    if source is None:
        if x_range or y_range or (x, y) != ("horsepower", "mpg"):
            raise InputError("Columns and ranges are for a FILE of your own.")
        data = [column[: rows or 15] for column in regression.auto_mpg()]
        is_whole = all(value.denominator == 1 for value in data[1])
        scales = [_scale("0:255"), _scale("0:63" if is_whole else "0:51.1:0.1")]
        columns = [
            [int(v / s.step) for v in column] for column, s in zip(data, scales, strict=True)
        ]
        say("Note: The data is Auto-MPG, from the StatLib cars set of E. Ramos and D. Donoho.")
    elif not (x_range and y_range) or x == y:
        raise InputError("Give two columns, with public ranges in --x-range and --y-range.")
    else:
        scales = [_scale(x_range), _scale(y_range)]
        named = dict(zip((x, y), scales, strict=True))
        columns = read_columns(
            source, named, separator, encoding=encoding, sheet=sheet, header=not no_header
        )
    if len(columns[0]) < (rows or 0):
        raise InputError(f"The data has {len(columns[0]):,} rows, not {rows:,}.")
    xs, ys = (column[:rows] for column in columns)
    if len(set(xs)) < 2:
        raise InputError("A line needs two rows with different x.")
    with nvme.Cluster(addresses, scheduler=scheduler) if is_cluster else open_drive(path) as drive:
        secret = secret_key(key, allow_insecure)
        name = f"keys/{secret.public.identity}"
        if isinstance(drive, nvme.Cluster) or all(item.name != name for item in drive.items()):
            drive.store_keys(secret.public)
        with _engine(drive, backend, check, threads) as figures:
            keys = tfhe.Keys(secret, secret.public)
            fit = regression.fit(drive, keys, xs, ys, scales[0][:2], scales[1][:2])
            figures |= fit.statistics._asdict()
    dx, dy = (scale.step for scale in scales)
    found = {
        "rows": Fraction(fit.rows),
        "sum_x": fit.x * dx,
        "sum_y": fit.y * dy,
        "sum_xx": fit.xx * dx * dx,
        "sum_xy": fit.xy * dx * dy,
        "slope": fit.slope * dy / dx,
        "intercept": fit.intercept * dy,
    }
    numbers = {name: int(v) if v.denominator == 1 else float(v) for name, v in found.items()}
    deliver(json.dumps(numbers, indent=2) + "\n")
