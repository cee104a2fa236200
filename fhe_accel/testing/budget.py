"""Stops a test that has taken too many cycles."""

from typing import Any

import pytest

from ..kernels import Array, Backend, Kernel

TOO_LARGE = "too large for a simulator"


class Budget(Backend):
    """Passes kernels to `subject` until `machine`, the RTL backend behind it, is past `limit`."""

    def __init__(self, subject: Backend, machine: Any, limit: int) -> None:
        self.name, self.is_spent = subject.name, False
        self._subject, self._machine, self._left, self._counted = subject, machine, limit, 0

    def run(self, kernel: Kernel[...], operands: tuple[Any, ...]) -> Array:
        if kernel.is_composite and not self._machine.implements(kernel):
            return kernel.expand(self, operands)
        events = self._machine.events[self._counted :]
        self._counted += len(events)
        self._left -= sum(event.usage.cycles for event in events)
        if self._left < 0:
            self.is_spent = True
            pytest.skip(TOO_LARGE)
        return self._subject.run(kernel, operands)
