"""Keeps each finished step of a point on disk, which is how a sweep resumes."""

import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...backends.rtl.beatwise import Beatwise
from ...backends.rtl.cache import cached
from ...backends.rtl.driven import DrivenUnit
from ...backends.rtl.unit import Circuit
from .. import stimulus
from ..emission import vectors
from ..provenance import tool_versions
from ..verification import driven, modular


def remembered(unit: Circuit, step: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if isinstance(unit, DrivenUnit) and isinstance(unit.driver, Beatwise):
        return compute()  # Its user may have edited the reference, which nothing here would show.

    def build(folder: Path) -> None:
        (folder / "result.json").write_text(json.dumps(compute()))

    # The vectors stand for the unit's conventions, which can change while its design does not.
    inputs = [step, unit.design.rtlil, json.dumps(vectors(unit)), tool_versions()]
    # A pass by an older verifier must not stand for a newer one's.
    inputs += [unit.design.bench_rtlil, *map(inspect.getsource, (stimulus, modular, driven))]
    inputs += [inspect.getsource(type(unit.driver))] if isinstance(unit, DrivenUnit) else []
    folder = cached("point", inputs, build, f"Checking {unit.label}")
    return dict(json.loads((folder / "result.json").read_text()))
