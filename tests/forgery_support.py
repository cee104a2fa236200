"""Containers with right checksums and wrong content."""

import copy
import random
import time
import warnings
from contextlib import contextmanager, suppress

from stored_support import sealed, unsealed

import fhe_accel as fa

NUMBERS = [-1, 0, 1, 2, 3, 31, 63, 64, 65, 1 << 16, 1 << 20, 1 << 31, 1 << 40, 1 << 64, 10**400]
ODDITIES = [None, True, "", "x", 0.5, -1.0, 1e308, [], [0], [[]], [1] * 70, [1 << 62] * 2, {}]


def variants(value):
    yield from ODDITIES
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield from [*NUMBERS, value - 1, value + 1, 2 * value]
    elif isinstance(value, list) and value:
        yield from [value[1:], value + value, value * 3000]
        yield from ([changed, *value[1:]] for changed in variants(value[0]))
        yield from ([*value[:-1], changed] for changed in variants(value[-1]))


def forgeries(content):
    """Every field in turn is dropped or changed, and so is every section."""
    header, payload = unsealed(content)
    for name, value in header["fields"].items():
        others = {key: entry for key, entry in header["fields"].items() if key != name}
        for fields in [others, *(others | {name: changed} for changed in variants(value))]:
            yield f"{name}={fields.get(name)!r:.60}", sealed(header | {"fields": fields}, payload)
    start = 0
    for place, (name, size) in enumerate(header["sections"][:6]):
        for section in [
            b"",
            bytes(size),
            b"\xff" * size,
            random.Random(0).randbytes(size),
            bytes(size + 1),
        ]:
            changed = copy.deepcopy(header)
            changed["sections"][place][1] = len(section)
            yield (
                f"{name}={section[:4]!r}",
                sealed(changed, payload[:start] + section + payload[start + size :]),
            )
        start += size


@contextmanager
def noted(faults, what):
    started = time.process_time()
    try:
        with suppress(fa.Error), warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        faults.append(f"{what}: {error!r:.200}")
    if time.process_time() - started > 5:
        faults.append(f"{what}: too slow")
