"""Making programs, and reading them."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ... import files
from ...errors import Error, InputError
from ..streams import deliver, say
from .options import Preset, Target, check_output, parameters_of, whole_range

KeyPath = Annotated[
    Path | None, Option("--key", metavar="FILE", help="Take the parameters from this key.")
]


def compile_function(
    function: Annotated[
        str, Argument(metavar="FILE.py:NAME", help="A function of ciphertexts. The file is run.")
    ],
    inputs: Annotated[
        list[str],
        Option(
            "--input",
            metavar="LOW:HIGH[:SHAPE]",
            help="Each argument's range, and a shape such as 15 or 3x4.",
        ),
    ],
    output: Target,
    preset: Preset = None,
    key: KeyPath = None,
) -> None:
    """Compile a Python function into a program."""
    from ...backends.rtl.catalogue import load_name
    from ...protocols import nvme

    check_output(output, Path(function.rpartition(":")[0]))
    forms = []
    for low, high, shape in (whole_range(text, "SHAPE") for text in inputs):
        if shape and not re.fullmatch(r"\d{1,9}(x\d{1,9})*", shape, re.ASCII):
            raise InputError(f"Expected a shape such as 15 or 3x4, not {shape[:40]!r}.")
        forms.append((low, high, tuple(map(int, shape.split("x"))) if shape else ()))
    try:
        program = nvme.compile(load_name(function), parameters_of(preset, key), *forms)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"{function}: {type(error).__name__}: {error}") from error
    program.save(output)
    say(f"Compiled {len(program.code):,} instructions, {program.bootstraps:,} of them bootstraps.")


def assemble(
    source: Annotated[Path, Argument(metavar="FILE", help="Directives, and then instructions.")],
    output: Target,
    preset: Preset = None,
    key: KeyPath = None,
) -> None:
    """Assemble a program, and check its ranges and noise."""
    from ...protocols import nvme
    from ...protocols.nvme.assembler import MAX_TEXT
    from ...tables.text import decode

    check_output(output, source)
    # Only comments go beyond ASCII, so any legacy encoding serves.
    text = decode(files.read_bytes(source, limit=MAX_TEXT), str(source), "latin-1", [])
    parameters = parameters_of(preset, key)
    try:
        program = nvme.compile_assembly(text, parameters)
    except Error as error:
        raise InputError(f"{source}: {error}") from None
    program.save(output)
    say(f"Assembled {len(program.code):,} instructions, {program.bootstraps:,} of them bootstraps.")


def disassemble(path: Annotated[Path, Argument(metavar="PROGRAM")]) -> None:
    """Print a program's signature and instructions."""
    from ...protocols import nvme

    deliver(str(nvme.Program.load(path)))
