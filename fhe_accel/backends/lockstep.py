"""Runs any backend beside the reference, and stops at the first difference."""

from typing import Any

import numpy as np

from ..errors import LockstepError
from ..kernels import Array, Backend, Kernel
from .reference import Reference


class Lockstep(Backend):
    def __init__(self, subject: Backend) -> None:
        self.name = subject.name
        self.subject = subject
        self.checked = 0
        self._reference = Reference()

    def run(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        if kernel.is_composite and not self.subject.implements(kernel):
            return kernel.expand(self, operands)
        expected = self._reference.run(kernel, operands)
        result = self.subject.run(kernel, operands)
        self.checked += 1
        if difference := first_difference(result, expected):
            raise LockstepError(
                f"{self.name} differs from the reference in kernel {kernel.name} "
                f"(call {self.checked}) {difference}."
            )
        return result


def first_difference(result: Array, expected: Array) -> str | None:
    """Where a result first departs from the reference's, in words."""
    if (result.shape, result.dtype) != (expected.shape, expected.dtype):
        return (
            f"in form: it gave {result.dtype}{list(result.shape)}, "
            f"and the reference {expected.dtype}{list(expected.shape)}"
        )
    wrong = result != expected
    if not wrong.any():
        return None
    index = tuple(int(axis) for axis in np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"at index {list(index)}: it gave {result[index]}, and the reference {expected[index]} "
        f"({np.count_nonzero(wrong)} of {wrong.size} values differ)"
    )
