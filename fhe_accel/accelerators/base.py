"""What every accelerator with a top level of its own has."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from ..backends.rtl.core import Core
from ..backends.rtl.design import identifier
from ..backends.rtl.driven import DrivenCircuit, DrivenCore, Driver
from ..backends.rtl.simulation import Memory, Simulation
from ..errors import InputError
from ..hdl.pipeline import LOGIC_DEPTH
from ..kernels import KERNELS, Array
from ..numbers import plain
from .host import Lowering
from .host.backends import HostedModel, HostedRtl
from .host.lowering import run_on


class Accelerator:
    """One configuration of a machine with a top level of its own: a paper's, or yours.

    A subclass is a frozen dataclass, whose fields are its unit counts and sizes, each with a
    default. It has a `name`, a `top` level and a `lowering`. It then works as `accelerator=` in
    `use_backend` and `lab.model`, and in `compare`, `sweep`, `emit`, `verify` and `synth`.
    docs/extending.md has an example. If units round a scratchpad will do, an `Architecture` needs
    no code at all.
    """

    name: ClassVar[str]
    #: Says which kernels it takes, and turns them into instructions.
    lowering: ClassVar[type[Lowering]]
    #: The clock and the memory of `compare`, and of its paper's tables.
    paper_clock_mhz: ClassVar[float] = 250.0
    paper_memory: ClassVar[Memory] = Memory()

    #: Where the paper's fields differ from the defaults, and the tuned ones from the paper's.
    _paper: ClassVar[Mapping[str, Any]] = {}
    _tuned: ClassVar[Mapping[str, Any]] = {}

    def __post_init__(self) -> None:
        vars(self).update({name: plain(value) for name, value in vars(self).items()})
        self._circuit()

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The configuration that its paper evaluates. `changes` gives any field another value."""
        return cls(**{**cls._paper, **changes})

    @classmethod
    def tuned(cls, **changes: Any) -> Self:
        """A faster configuration than `paper` for the same device, with any further `changes`.

        The class's docstring says what it costs, and `fhe-accel reproduce PAPER tuned` the gain.
        """
        return cls.paper(**{**cls._tuned, **changes})

    def top(self) -> Any:
        """The top level: an Amaranth component with the streams `i` and `o`.

        Any other inputs are settings. For external memory it has `memory: Out(hdl.Axi(width))`. It
        may state its `patience`, the most cycles that it works without moving a beat.
        """
        return self._circuit().component

    def _circuit(self, *sizes: Any) -> DrivenCircuit:
        """The papers' machines take theirs from the catalogue, and any other is made by `top`."""
        kind = type(self)
        if kind.top is Accelerator.top or not all(hasattr(kind, x) for x in ("name", "lowering")):
            raise InputError(f"{kind.__name__} needs a `name`, a `top` method and a `lowering`.")
        if not (is_dataclass(self) and vars(kind).get("__hash__", hash) is not None):
            raise InputError(f"{kind.__name__} must be a frozen dataclass.")
        return _own_circuit(self)

    def _known_depth(self) -> int | None:
        """The bound that tests hold a paper's top level to. Nothing is known of a user's own."""
        return LOGIC_DEPTH if type(self).top is Accelerator.top else None

    def _summary(self) -> str:
        """One line that names it and its size."""
        kind = type(self)
        sizes = {"the small default, far below paper()": kind(), "paper()": kind.paper()}
        sizes["tuned()"] = kind.tuned()
        known = [label for label, size in sizes.items() if size == self and kind._paper]
        return ", ".join([repr(self), *known[:1]])

    def _machine(self, backend: str, **options: Any) -> HostedRtl:
        """The RTL backend that runs on it. `options` are those of `Rtl`."""
        return HostedRtl(self, backend, **options)

    def _model(self, **options: Any) -> HostedModel:
        """The cycle model of that backend. `options` are `cores` and `memory`."""
        return HostedModel(self, **options)

    def _whole_model(self, **options: Any) -> HostedModel:
        """The same, for a machine that can keep operands on the chip between kernels."""
        return self._model(**options)


class _Kernels(Driver):
    """Tests a user's top level on the kernels that its lowering takes."""

    name = "accelerator"

    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator = accelerator
        self._lowering = accelerator.lowering(accelerator, None)  # type: ignore[arg-type]
        self.modes = tuple(filter(self._lowering.takes, KERNELS))  # type: ignore[misc]

    def sample(
        self, core: Any, mode: str, items: int, generator: np.random.Generator
    ) -> tuple[Any, ...]:
        return self._lowering.sample(mode, items, generator)

    def run(self, simulation: Simulation, core: Any, mode: str, *operands: Any) -> Array:
        return run_on(simulation, type(self._lowering), mode, operands, self._accelerator)


@lru_cache(maxsize=64)
def _own_circuit(accelerator: Accelerator) -> DrivenCircuit:
    name = identifier("An accelerator's name", accelerator.name)
    circuit = DrivenCore(name, accelerator.top, _Kernels(accelerator))._circuit()
    return replace(circuit, parameters=dict(vars(accelerator)))


class AcceleratorCore(DrivenCore):
    """A configuration's top level as a core, whose parameters are its fields."""

    def __init__(self, accelerator: Accelerator) -> None:
        Core.__init__(self, accelerator.name, "accelerator", vars(accelerator))
        self._accelerator = accelerator

    def _circuit(self, **parameters: Any) -> DrivenCircuit:
        return type(self._accelerator)(**self._completed(parameters))._circuit()
