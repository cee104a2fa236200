"""`fhe-accel ppml`."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from .. import files, progress, use_backend
from ..errors import InputError
from .psi.results import check_destinations
from .streams import deliver, say

if TYPE_CHECKING:
    from ..protocols.transport import Connection
    from ..tables.dataset import Dataset

app = typer.Typer(help="Logistic regression between two parties.", no_args_is_help=True)

#: The two halves of a local run's model, in its folder.
_HALVES = "features.model", "labels.model"
_CONNECT_SECONDS = 30

Files = Annotated[
    list[Path],
    Argument(
        metavar="FILE [FILE]",
        help="CSV, xlsx, Parquet or LIBSVM. Give two to run both parties here, the label holder's "
        "last. Give one with --listen or --connect.",
    ),
]
Identifier = Annotated[
    str | None,
    Option("--id", metavar="NAME", help="A column that both files have, to check the rows by."),
]
Listen = Annotated[
    str | None,
    Option(metavar="[HOST:]PORT", help="Wait for the other party, on 127.0.0.1 by default."),
]
Connect = Annotated[str | None, Option(metavar="HOST:PORT", help="Call the other party.")]
Timeout = Annotated[float, Option(metavar="SECONDS", help="The longest wait for the other party.")]
NoHeader = Annotated[
    bool, Option("--no-header", help="The first row is data; columns go by number.")
]
Separator = Annotated[str | None, Option(help="The separator, if it is ambiguous.")]
Encoding = Annotated[str | None, Option(help="The encoding of text that is not Unicode.")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook that has several.")]


def _is_local(paths: list[Path], listen: str | None, connect: str | None) -> bool:
    if (len(paths), (listen is not None) + (connect is not None)) not in ((2, 0), (1, 1)):
        raise InputError(
            "Give two files to run both parties here, or one with either --listen or --connect."
        )
    return len(paths) == 2


def _read(
    paths: list[Path], choices: list[dict[str, Any]], separator: str | None, **reading: Any
) -> list["Dataset"]:
    from ..tables.features import read_features
    from ..tables.source import ReadOptions

    options = ReadOptions(separator="\t" if separator in ("\\t", "tab") else separator, **reading)
    notes: list[str] = []
    data = [read_features(p, options, notes, **c) for p, c in zip(paths, choices, strict=True)]
    for note in notes:
        say(f"Note: {note}")
    return data


@contextmanager
def _other_party(listen: str | None, connect: str | None, timeout: float) -> Iterator["Connection"]:
    from ..protocols import transport

    address = transport.Address.parse(listen if listen is not None else connect or "")
    if address.host not in (transport.LOOPBACK, "localhost", "::1"):
        say(
            "Warning: this link is not authenticated or encrypted. Prefer a tunnel, such as ssh -L."
        )
    if listen is None:
        connection = transport.connect(address, timeout=timeout, patience=_CONNECT_SECONDS)
    else:
        with transport.Listener(address) as listener:
            say(f"Listening on {listener.address}.")
            connection = listener.accept(timeout=timeout)
    with connection:
        yield connection


def _model_paths(model: Path, is_local: bool) -> list[Path]:
    return [model / name for name in _HALVES] if is_local else [model]


@app.command()
def train(
    paths: Files,
    output: Annotated[
        Path,
        Option(
            "--output", "-o", metavar="MODEL", help="A folder for both halves, or one party's file."
        ),
    ],
    label: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The label's column; with two files, `label` by default. Over a socket, only the "
            "label holder gives it. For LIBSVM any name means the first field.",
        ),
    ] = None,
    identifier: Identifier = None,
    ignore: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A column that is no feature. Repeat it for more."),
    ] = None,
    epochs: Annotated[
        int | None, Option(help="Passes over the rows: 2, or enough for 48 steps.")
    ] = None,
    batch_size: Annotated[int, Option(help="The most rows in a step.")] = 64,
    learning_rate: Annotated[float, Option(help="On the scaled features; at most 8.")] = 4.0,
    l2: Annotated[float, Option(help="The penalty on weights, which keeps scores small.")] = 0.002,
    key_bits: Annotated[int, Option(help="The size of each party's Paillier key.")] = 2048,
    allow_insecure: Annotated[
        bool, Option("--allow-insecure", help="Permit keys that are too small to keep a secret.")
    ] = False,
    listen: Listen = None,
    connect: Connect = None,
    timeout: Timeout = 600,
    mbps: Annotated[float, Option(help="The modelled link's Mbit/s each way.")] = 40,
    latency_ms: Annotated[float, Option(help="The modelled link's delay one way.")] = 40,
    no_header: NoHeader = False,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    backend: Annotated[
        str, Option(help="reference, native, rtl, rtl:icarus or rtl:verilator.")
    ] = "native",
    accelerator: Annotated[str | None, Option(help="With an RTL backend: shaper.")] = None,
    check: Annotated[bool, Option("--check", help="Hold every kernel to the reference.")] = False,
    seed: Annotated[int | None, Option(help="Repeatable randomness, for experiments only.")] = None,
    threads: Annotated[int | None, Option(help="Native threads. By default, every CPU.")] = None,
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write the run's figures as JSON.")
    ] = None,
) -> None:
    """Train a model on two parties' columns of the same rows. Each learns only its own weights."""
    from ..protocols import dialogue, ppml
    from ..protocols.ppml.caesar import Party
    from ..schemes import paillier

    is_local = _is_local(paths, listen, connect)
    settings = ppml.Settings(
        encryption=paillier.Parameters(bits=key_bits, allow_insecure=allow_insecure),
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        l2=l2,
    )
    link = ppml.Link(mbps=mbps, latency_ms=latency_ms)
    labels = [None, label or "label"] if is_local else [label]
    choices = [
        {"label": name, "identifier": identifier, "ignored": ignore or ()} for name in labels
    ]
    data = _read(paths, choices, separator, encoding=encoding, sheet=sheet, header=not no_header)
    if is_local:
        if (name := label or "label") in data[0].names:
            raise InputError(
                f"{paths[0]} has the column {name!r} too, and the model would learn the label "
                "from itself. Leave it out of that file."
            )
        files.make_folder(output)
    targets = _model_paths(output, is_local)
    for target in targets:
        check_destinations(paths, target, report)
    if seed is not None:
        say("Note: Whoever knows --seed can decrypt this run, so use it for experiments only.")
    if backend.startswith("rtl"):
        accelerator = accelerator or "shaper"
    figures: dict[str, Any] = {"rows": len(data[0]), "batches": settings.steps(len(data[0]))}
    started = time.perf_counter()
    with use_backend(backend, accelerator=accelerator, check=check, threads=threads) as run:
        if is_local:
            with progress.bars():
                training = ppml.train(data[0], data[1], settings=settings, seed=seed)
            models, transcript = list(training.models), training.transcript
            figures |= {"bytes": [transcript.bytes_from(party) for party in (0, 1)]}
            figures |= {
                "link_seconds": link.seconds(transcript),
                "transcript_sha256": transcript.sha256,
            }
        else:
            party = Party(data[0], settings, seed)
            with _other_party(listen, connect, timeout) as connection, progress.bars():
                started = time.perf_counter()
                models = [dialogue.run_over(connection, party.train())]
            figures["bytes"] = [connection.bytes_sent, connection.bytes_received]
    figures["seconds"] = time.perf_counter() - started
    for model, target in zip(models, targets, strict=True):
        model.save(target)
    say(
        f"Trained on {figures['rows']:,} rows in {figures['batches']:,} batches: "
        f"{figures['seconds']:.1f} s, {sum(figures['bytes']) / 1e6:.2f} MB exchanged."
    )
    if is_local:
        say(
            f"Modelled on two machines at {mbps:g} Mbit/s and {latency_ms:g} ms: "
            f"{figures['link_seconds']:.1f} s."
        )
    if backend.startswith("rtl"):
        figures |= {"cycles": run.cycles, "host_kernels": run.host_kernels}
        say(repr(run.report()))
    if report is not None:
        deliver(
            json.dumps({"backend": backend, **settings._fields(), **figures}, indent=2) + "\n",
            report,
        )


@app.command()
def predict(
    paths: Files,
    model: Annotated[Path, Option(metavar="MODEL", help="What `train -o` wrote.")],
    label: Annotated[
        str | None, Option(metavar="NAME", help="The true labels' column, to report the accuracy.")
    ] = None,
    identifier: Identifier = None,
    listen: Listen = None,
    connect: Connect = None,
    timeout: Timeout = 600,
    no_header: NoHeader = False,
    separator: Separator = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write the CSV here.")
    ] = None,
) -> None:
    """Score new rows. The label holder gets each row's probability and prediction, as CSV."""
    from ..protocols import dialogue, ppml
    from ..protocols.ppml.caesar import score
    from ..tables.output import render

    is_local = _is_local(paths, listen, connect)
    halves = _model_paths(model, is_local)
    check_destinations([*paths, *halves], output, None)
    models = [ppml.Model.load(half) for half in halves]
    choices = [
        {"label": label if m.has_labels else None, "identifier": identifier, "columns": m.names}
        for m in models
    ]
    data = _read(paths, choices, separator, encoding=encoding, sheet=sheet, header=not no_header)
    if is_local:
        probabilities: Any = ppml.predict(models, *data)
    else:
        with _other_party(listen, connect, timeout) as connection:
            probabilities = dialogue.run_over(connection, score(models[0], data[0]))
    if probabilities is None:
        say(f"Sent this party's part of {len(data[0]):,} scores. The label holder has the results.")
        return
    own, predictions = data[-1], probabilities > 0.5
    names = own.identifiers or map(str, range(1, len(own) + 1))
    rows = zip(names, probabilities, predictions, strict=True)
    header = ["id" if own.identifiers else "sample", "probability", "prediction"]
    deliver(render([header, *([name, f"{p:.6f}", str(int(y))] for name, p, y in rows)]), output)
    if own.labels is not None:
        say(f"Accuracy: {(predictions == own.labels).mean():.2%} of {len(own):,} rows.")
