"""One point of a sweep, evaluated wherever it is sent."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ...accelerators import ACCELERATORS
from ...backends.rtl.core import Core
from ...backends.rtl.device import Memory
from ...backends.rtl.roles import ROLES
from ...backends.rtl.unit import Unit
from ...backends.tracing import Trace
from ...errors import Error, ParameterError
from ...schemes import bfv
from ..modelling import model
from ..synthesis import synth_unit
from ..verification import verify_unit
from . import results, workloads

SCHEME_PARAMETERS = ("preset", "degree", "plain_modulus", "limbs", "limb_bits", "digit_limbs")
MEMORY_PARAMETERS = ("bytes_per_cycle", "memory_latency")
_EXAMPLES = 40


@dataclass(frozen=True, kw_only=True)
class Point:
    core: Core
    parameters: Mapping[str, Any]
    memory: Mapping[str, Any]
    scheme: Mapping[str, Any]
    workload: workloads.Workload | None
    synth: bool
    route: bool
    clock_mhz: float
    seed: int


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def scheme_parameters(settings: Mapping[str, Any]) -> bfv.Parameters:
    """Insecure points are allowed, since the table reports each one's security margin."""
    options = dict(settings)
    if "preset" in options:
        if len(options) > 1 or options["preset"] not in bfv.PRESETS:
            raise ParameterError(
                f"preset is one of {', '.join(bfv.PRESETS)}, with no other scheme parameter."
            )
        return bfv.PRESETS[options["preset"]]
    limbs, bits = options.pop("limbs", None), options.pop("limb_bits", None)
    options.setdefault("degree", bfv.PRESETS[workloads.DEFAULT_SCHEME].degree)
    if limbs is not None or bits is not None:
        count = (
            len(bfv.Parameters(**options, allow_insecure=True).moduli) if limbs is None else limbs
        )
        options["modulus_bits"] = [30 if bits is None else bits] * count
    return bfv.Parameters(**options, allow_insecure=True)


def memory_of(settings: Mapping[str, Any]) -> Memory:
    return Memory(
        bytes_per_cycle=settings.get("bytes_per_cycle"), latency=settings.get("memory_latency", 0)
    )


def evaluate(point: Point) -> dict[str, Any]:
    """The point's figures. A failure is recorded under "error", beside what was found before it."""
    row: dict[str, Any] = {}
    try:
        _fill(row, point)
    except Exception as error:
        row["error"] = describe(error)
    return row


def _fill(row: dict[str, Any], point: Point) -> None:
    scheme, parameters = None, dict(point.parameters)
    if point.scheme or (point.workload and workloads.takes_scheme(point.workload)):
        # A core and a scheme that both have a degree share it, whichever of them the grid varies.
        settings = dict(point.scheme)
        if "degree" in parameters and "preset" not in settings:
            settings.setdefault("degree", parameters["degree"])
        scheme = scheme_parameters(settings)
        if "degree" in point.core.parameters and "degree" not in point.core._pinned:
            parameters.setdefault("degree", scheme.degree)
        row["noise_budget"], row["products"] = round(scheme.noise_budget, 1), scheme.depth
        row["security_margin"] = round(scheme.security.margin_bits, 1)

    core = point.core._with_parameters(**parameters)
    unit = core._circuit()
    row |= unit.parameters

    def check() -> dict[str, Any]:
        verdict = verify_unit(
            unit, examples=_EXAMPLES if isinstance(unit, Unit) else None, seed=point.seed
        )
        return {
            "correct": verdict.passed,
            "latency": verdict.latency,
            "interval": verdict.interval,
            "error": verdict.counterexample,
        }

    row |= results.remembered(unit, f"verify {_EXAMPLES} {point.seed}", check)
    if row["correct"]:
        words = unit.lanes if isinstance(unit, Unit) and unit.degree == 1 else 1
        row["cycles"] = row["interval"] / words
    if point.synth:
        area = synth_unit(unit, point.route).as_dict()
        row |= {name: area[name] for name in ("lut", "ff", "dsp", "bram", "depth", "ecp5_mhz")}
    if point.workload and row["correct"]:
        # The workload runs on the very unit that this row describes.
        _add_workload(
            row,
            point,
            core._with_parameters(**unit.parameters),
            workloads.trace_workload(point.workload, scheme),
        )


def _hardware(core: Core) -> dict[str, Any]:
    """The option of `model` that puts this core to work."""
    if core.role in ROLES:
        return {"cores": {core.role: core}}
    kind: Any = ACCELERATORS[core.name]
    shared = {field.name for field in fields(kind)} & core.parameters.keys()
    return {"accelerator": kind(**{name: core.parameters[name] for name in shared})}


def _add_workload(row: dict[str, Any], point: Point, core: Core, trace: Trace) -> None:
    memory = memory_of(point.memory)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        report = model(trace, memory=memory, clock_mhz=point.clock_mhz, **_hardware(core))
    if core.name in ACCELERATORS and set(report.units) <= set(ROLES):
        raise ParameterError(f"No kernel of this workload runs on {core.name}.")
    row |= {"workload_cycles": report.cycles, "workload_ms": report.seconds * 1e3}
    row["note"] = (
        " ".join(str(warning.message) for warning in caught if warning.category is UserWarning)
        or None
    )
