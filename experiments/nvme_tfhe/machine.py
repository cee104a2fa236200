"""The paper's machine, parameters and clock, and the time of a program on them."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

import fhe_accel as fa
from fhe_accel.accelerators.nvme_tfhe import NvmeTfhe
from fhe_accel.kernels.placeholder import placeholder
from fhe_accel.kernels.torus import Instruction, Operation, run_program
from fhe_accel.lab.reproduction import Value
from fhe_accel.schemes import tfhe

PAPER, CLOCK_MHZ = NvmeTfhe.paper(), NvmeTfhe.paper_clock_mhz
PRESET = "paper-14bit"
PARAMETERS = tfhe.PRESETS[PRESET]


def program_cycles(program: Sequence[Instruction], machine: NvmeTfhe = PAPER) -> int:
    """On the cycle model, which takes placeholders. The program has four slots and one table."""
    n, degree = PARAMETERS.dimension, PARAMETERS.degree
    memory = placeholder((4, 1, n + 1), np.uint32)
    test_vectors = placeholder((1, 2, 1, degree), np.uint32)
    keys = placeholder((n, 2 * PARAMETERS.digits, 2, 1, degree), np.uint64)
    switching_key = placeholder((degree, PARAMETERS.switching_digits, 1, n + 1), np.uint32)
    with fa.use_backend(machine._model()) as run:
        run_program(
            PARAMETERS._layout, tuple(program), memory, 0, test_vectors, keys, switching_key
        )
    return run.cycles


def instruction_cycles(operation: Operation, machine: NvmeTfhe = PAPER) -> int:
    """What one more such instruction adds to a program."""
    once = [Instruction(operation, 0, 1)]
    return program_cycles(2 * once, machine) - program_cycles(once, machine)


def bootstrap_seconds(machine: NvmeTfhe = PAPER) -> float:
    return instruction_cycles(Operation.BOOTSTRAP, machine) / CLOCK_MHZ / 1e6


def modelled(ours: float, note: str = "", machine: NvmeTfhe = PAPER) -> Value:
    return Value(ours, "modelled", note, {"preset": PRESET, **asdict(machine)}, CLOCK_MHZ)
