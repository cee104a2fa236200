"""Programs for the accelerator. The driver arranges words and settings, and computes nothing."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...backends.rtl.device import Device, pack, unpack
from ...hdl.bench import padded
from ...hdl.fhew import FhewTop
from ...hdl.fhew.common import LANES, Operation, Sizes
from ...hdl.fhew.keys import stored_bits
from ...hdl.fhew.sequencer import Opcode
from ...kernels import Array
from ...kernels.gadget import Gadget, product_batch
from ...numbers import twiddles


def ring_settings(sizes: Sizes, modulus: int, degree: int) -> dict[str, int]:
    return {**sizes.multiplier.settings(modulus), "log_degree": degree.bit_length() - 1}


def key_words(keys: Array) -> Array:
    """`[..., 2, 1 limb, N]` key rows as the `[beat, 8 words]` that the MAC takes."""
    rows = keys.reshape(-1, 2, keys.shape[-1] // LANES, LANES)
    return rows.swapaxes(1, 2)


def _numbers(shape: tuple[int, ...], batch: tuple[int, ...]) -> Array:
    """Which entry of an array of `shape` each entry of its broadcast to `batch` is."""
    return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), batch).reshape(-1)


class Session:
    """The kernels on one ring and gadget. The first thing that it does is load the twiddles."""

    def __init__(self, device: Device, core: FhewTop, gadget: Gadget, degree: int) -> None:
        self.device, self.core, self.gadget, self.degree = device, core, gadget, degree
        self._width, self._beat_bits = core.sizes.width, padded(len(core.i.payload.as_value()))
        self._rgsw_beats = 2 * gadget.digits * degree // LANES
        self._settings = {name: 0 for name, _ in core.sizes.settings} | {
            **ring_settings(core.sizes, gadget.basis.product, degree),
            "digits": gadget.digits,
            "digit_bits": gadget.digit_bits,
            "skipped_bits": gadget.skipped_bits,
            "offset": gadget.offset,
            "key_beats": self._rgsw_beats,
            **dict.fromkeys(("stride", "accumulators", "places"), 1),
        }
        table = twiddles(gadget.basis.product, degree)
        self._run([self._instructions(Opcode.TWIDDLE, table), self._instructions(Opcode.SYNC)], 1)

    def _instructions(self, opcode: Opcode, operands: Any = 0) -> Array:
        words = np.asarray(operands, "<u8").reshape(-1, 1).view("<u4")
        beats = np.zeros((len(words), self._beat_bits // 32), "<u4")
        place = self.core.i.payload.shape()["opcode"].offset
        code = np.frombuffer((opcode << place).to_bytes(self._beat_bits // 8, "little"), "<u4")
        beats[:, :2] = words
        return np.asarray(beats | code)

    def _data(self, words: Array) -> Array:
        return pack(words.reshape(-1, LANES), self._width, self._beat_bits)

    def _run(self, program: Iterable[Array], outputs: int, **settings: int) -> Array:
        beats = np.concatenate(list(program))
        return self.device.transact(beats, outputs, settings=self._settings | settings)

    def _ciphertexts(self, program: Iterable[Array], count: int, **settings: int) -> Array:
        beats = self._run(program, count * 2 * self.degree // LANES, **settings)
        words = unpack(beats, self._width, LANES).astype(self.gadget.basis.dtype)
        return words.reshape(count, 2, 1, self.degree)

    def _resident(self, key: Array) -> int:
        """Evaluation keys are put in memory once, before any work, as in the paper."""
        external, words = self.device.external, key_words(key)
        word, known = np.dtype(f"<u{stored_bits(self._width) // 8}"), len(external.beats)
        # Zeros hold the place, since widening gigabytes of key first would need a second copy.
        address = external.resident(key, lambda _: np.broadcast_to(word.type(0), words.shape))
        if len(external.beats) > known:
            external.view(address, words.shape, word)[...] = words
        return address

    def _transferred(self, keys: Array) -> int:
        """RGSW operands go to memory through the accelerator, and their cycles count."""
        beats = keys.size // (2 * LANES)
        address = self.device.external.reserve(beats)
        program = [self._instructions(Opcode.KEY, address), self._instructions(Opcode.STORE, beats)]
        self._run([*program, self._data(key_words(keys)), self._instructions(Opcode.SYNC)], 1)
        return address

    def _once_each(self, x: Array, addresses: Array, **settings: int) -> Array:
        """RLWE mode: each ciphertext passes through the chain once."""
        step, program = self._instructions(Opcode.STEP), []
        for ciphertext, address in zip(x.reshape(len(addresses), -1), addresses, strict=True):
            program += [self._instructions(Opcode.KEY, address), step, self._data(ciphertext)]
        return self._ciphertexts(program, len(addresses), **settings).reshape(x.shape)

    def _loop(self, loaded: list[Array], address: int, words: Array, **settings: int) -> Array:
        """Bootstrap mode: `words` is `[accumulator, coordinate]`."""
        program = [
            self._instructions(Opcode.KEY, address),
            self._instructions(Opcode.STEP, words.T),
        ]
        program = [*loaded, *program, self._instructions(Opcode.DRAIN)]
        return self._ciphertexts(program, len(words), accumulators=len(words), **settings)

    def _groups(self, count: int) -> list[slice]:
        size = self.core.engine.accumulators
        return [slice(start, start + size) for start in range(0, count, size)]

    def external_product(self, x: Array, rgsw: Array) -> Array:
        batch = product_batch(self.gadget, x, rgsw)
        with self.device.external.scratch():
            addresses = self._transferred(rgsw) + self._rgsw_beats * _numbers(
                rgsw.shape[:-4], batch
            )
            x = np.broadcast_to(x, (*batch, *x.shape[-3:]))
            return self._once_each(x, addresses, operation=Operation.PRODUCT)

    def substitution(self, x: Array, exponent: int, key: Array) -> Array:
        batch, beats = product_batch(self.gadget, x[..., 1:, :, :], key), self._rgsw_beats // 2
        return self._once_each(
            np.broadcast_to(x, (*batch, *x.shape[-3:])),
            self._resident(key) + beats * _numbers(key.shape[:-4], batch),
            operation=Operation.SUBSTITUTE,
            stride=pow(exponent, -1, 2 * self.degree),
            key_beats=beats,
        )

    def blind_rotate(self, x: Array, exponents: Array, keys: Array) -> Array:
        *owners, count, signs = keys.shape[:-4]
        batch = np.broadcast_shapes(x.shape[:-3], exponents.shape[:-1], owners)
        product_batch(self.gadget, x, keys[(0,) * (keys.ndim - 4)])
        rows = np.broadcast_to(x, (*batch, *x.shape[-3:])).reshape(math.prod(batch), -1)
        words = np.broadcast_to(exponents.astype(np.int64), (*batch, count)).reshape(-1, count)
        spacing = count * signs * self._rgsw_beats if owners else 0
        if owners:
            keys = np.broadcast_to(keys, (*batch, *keys.shape[-6:]))
        with self.device.external.scratch():
            address = self._transferred(keys)
            results = [
                self._loop(
                    [self._data(rows[group])],
                    address + group.start * spacing,
                    words[group] % (2 * self.degree),
                    operation=Operation.ROTATE,
                    places=signs,
                    key_step=self._rgsw_beats,
                    key_spacing=spacing,
                )
                for group in self._groups(len(rows))
            ]
        return np.concatenate(results).reshape(*batch, *x.shape[-3:])

    def _accumulate(
        self, lwe: Array, keys: Array, modulus: int, amplitude: int, **loop: int
    ) -> Array:
        address, words = self._resident(keys), lwe.reshape(-1, lwe.shape[-1])
        scale, results = (2 * self.degree // modulus).bit_length() - 1, []
        for group in self._groups(len(words)):
            bodies = words[group, 0]
            self._run(
                [self._instructions(Opcode.STEP, bodies), self._instructions(Opcode.SYNC)],
                1,
                operation=Operation.INITIALISE,
                accumulators=len(bodies),
                scale=scale,
                amplitude=amplitude % self.gadget.basis.product,
            )
            masks = words[group, 1:]
            results.append(
                self._loop([], address, masks, scale=scale, places=keys.shape[1], **loop)
            )
        return np.concatenate(results).reshape(*lwe.shape[:-2], 2, 1, self.degree)

    def accumulate_ginx(self, lwe: Array, keys: Array, modulus: int, amplitude: int) -> Array:
        loop = {"operation": Operation.ROTATE, "key_step": self._rgsw_beats}
        return self._accumulate(lwe, keys, modulus, amplitude, **loop)

    def accumulate_ap(self, lwe: Array, keys: Array, modulus: int, amplitude: int) -> Array:
        radix = keys.shape[2]
        loop = {"operation": Operation.ACCUMULATE, "key_step": radix * self._rgsw_beats}
        return self._accumulate(lwe, keys, modulus, amplitude, radix=radix, **loop)
