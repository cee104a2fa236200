"""The host's side of each core. Drivers arrange words and settings; the cores do the arithmetic."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...kernels import Array
from ...numbers import twiddles
from .device import Device

#: The most words in one transaction, which bounds the harness's memory.
BURST_WORDS = 1 << 22


def pointwise(device: Device, core: Any, settings: Mapping[str, int], a: Array, b: Array) -> Array:
    """The core's result for each pair of words of two arrays that broadcast."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    count = int(np.prod(shape))
    pairs = np.zeros((-(-count // core.lanes), 2 * core.lanes), np.result_type(a, b))
    operands = pairs.reshape(-1, 2)[:count].reshape(*shape, 2)
    operands[..., 0], operands[..., 1] = a, b
    results = _bursts(device, settings, pairs, core.width, BURST_WORDS // pairs.shape[1])
    return results.reshape(-1)[:count].reshape(shape)


def transform(device: Device, core: Any, modulus: int, x: Array, inverse: bool) -> Array:
    """The transform of each `[..., coefficient]` polynomial."""
    settings = {**core.settings(modulus), "inverse": int(inverse)}
    table = twiddles(modulus, core.degree).reshape(-1, core.butterflies)
    device.transact(settings, table, width=core.width, outputs=0, stream="twiddles")
    rows = x.reshape(-1, core.butterflies)
    results = _bursts(device, settings, rows, core.width, BURST_WORDS // core.butterflies)
    return results.reshape(x.shape)


def _bursts(
    device: Device, settings: Mapping[str, int], beats: Array, width: int, size: int
) -> Array:
    bursts = [beats[start : start + size] for start in range(0, max(len(beats), 1), size)]
    return np.concatenate(
        [device.transact(settings, burst, width=width, outputs=len(burst)) for burst in bursts]
    )
