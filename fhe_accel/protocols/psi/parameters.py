"""The public parameters of one intersection."""

import hashlib
import math
from dataclasses import dataclass, fields
from functools import cached_property

from ...container import Reader, Writer
from ...errors import ParameterError
from ...numbers import integer
from ...schemes import bfv
from ...schemes.bfv.noise import Noise, NoiseModel
from . import bounds
from .hashing import MAX_SLICES
from .windows import Window

ERROR_LOG2 = -40
MAX_SENDER_SIZE = 1 << 24
MAX_RECEIVER_SIZE = 1 << 22
MAX_ROOTS = 1024
_KIND = "PSI offer"


def evaluation_noise(model: NoiseModel, baby: tuple[int, int], giant: tuple[int, int]) -> Noise:
    """The noise of one evaluated polynomial. `baby` and `giant` are each (steps, window depth)."""

    def power(depth: int) -> Noise:
        noise = model.secret_encryption
        for _ in range(depth):
            noise = model.after_key_switch(model.after_product(noise, noise))
        return noise

    # The plaintexts of a sum's terms are independent, so their variances add.
    inner = model.after_plain_product(power(baby[1])).times(math.log2(baby[0]) / 2)
    total = inner.plus(model.encoding)
    if giant[0] > 1:
        outer = model.after_product(inner, power(giant[1])).times(math.log2(giant[0] - 1) / 2)
        total = total.plus(model.after_key_switch(outer))
    return total


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """`choose_parameters` makes these. Any that would err more often than 2^-40 are refused.

    The table has `bundles` runs of rows, and each run fills one ciphertext at `slices` slots a row.
    A sender's bin is `parts` polynomials of degree `baby_steps` x `giant_steps`, each evaluated by
    Paterson and Stockmeyer's method. The bases set the windows for the two kinds of power.
    """

    encryption: bfv.Parameters
    sender_size: int
    receiver_size: int
    slices: int
    bundles: int
    parts: int
    baby_steps: int
    giant_steps: int
    baby_base: int
    giant_base: int
    reply_limbs: int

    def __post_init__(self) -> None:
        integer("sender_size", self.sender_size, 1, MAX_SENDER_SIZE)
        integer("receiver_size", self.receiver_size, 1, MAX_RECEIVER_SIZE)
        integer("plain_modulus", self.encryption.plain_modulus, 3, 1 << 30)
        integer("slices", self.slices, 1, min(MAX_SLICES, self.encryption.degree))
        integer("bundles", self.bundles, 1, 4 * self.receiver_size + 1024)
        integer("parts", self.parts, 1, self.sender_size)
        integer("baby_steps", self.baby_steps, 1, MAX_ROOTS)
        integer("giant_steps", self.giant_steps, 1, MAX_ROOTS // self.baby_steps)
        integer("baby_base", self.baby_base, 2)
        integer("giant_base", self.giant_base, 2)
        integer("reply_limbs", self.reply_limbs, 1, len(self.encryption.moduli))
        if self.error_log2 > ERROR_LOG2:
            cause = max(self.errors_log2, key=self.errors_log2.__getitem__)
            raise ParameterError(
                f"A run could err with probability 2^{self.error_log2:.1f}, above 2^{ERROR_LOG2}. "
                f"The main cause is {cause}. choose_parameters picks values that are safe."
            )

    @property
    def bundle_rows(self) -> int:
        return self.encryption.degree // self.slices

    @property
    def rows(self) -> int:
        return self.bundles * self.bundle_rows

    @property
    def roots(self) -> int:
        """The degree of each polynomial."""
        return self.baby_steps * self.giant_steps

    @property
    def table_bytes(self) -> int:
        """The memory that the sender's prepared polynomials take."""
        basis = self.encryption.lattice.basis
        plaintexts = self.bundles * self.parts * (self.roots + 1)
        return plaintexts * len(basis) * self.encryption.degree * basis.dtype.itemsize

    @property
    def baby_window(self) -> Window:
        return Window(self.baby_steps, self.baby_base)

    @property
    def giant_window(self) -> Window:
        """Its exponents count in units of `baby_steps`."""
        return Window(self.giant_steps - 1, self.giant_base)

    @cached_property
    def sources(self) -> list[int]:
        """The exponents that the receiver encrypts."""
        giants = (self.baby_steps * step for step in self.giant_window.sources)
        return sorted({*self.baby_window.sources, *giants})

    @cached_property
    def multiplies(self) -> bool:
        """Whether the sender multiplies ciphertexts, and so needs a relinearisation key."""
        return self.giant_steps > 1 or bool(self.baby_window.rounds)

    @cached_property
    def reply_noise(self) -> Noise:
        noise = evaluation_noise(
            self.encryption.noise_model(),
            (self.baby_steps, len(self.baby_window.rounds)),
            (self.giant_steps, len(self.giant_window.rounds)),
        )
        dropped = len(self.encryption.moduli) - self.reply_limbs
        return self.encryption.noise_model(self.reply_limbs).after_modulus_switch(noise, dropped)

    @property
    def false_positive_log2(self) -> float:
        """A bound for the whole run, and the only way to err that is not detected."""
        t = self.encryption.plain_modulus
        return bounds.false_positive_log2(
            self.receiver_size, self.parts, self.roots, self.slices, t
        )

    @cached_property
    def errors_log2(self) -> dict[str, float]:
        coefficients = self.bundles * self.parts * self.encryption.degree
        capacity = self.parts * self.roots
        return {
            "a false match": self.false_positive_log2,
            "a full bin": bounds.overflow_log2(self.sender_size, self.rows, capacity),
            "a full cuckoo table": bounds.cuckoo_failure_log2(self.receiver_size, self.rows),
            "too much noise for the modulus": self.reply_noise.failure_log2(coefficients),
        }

    @property
    def error_log2(self) -> float:
        """A bound on the chance that a whole run errs or stops, from any cause."""
        return min(0.0, bounds.total_log2(*self.errors_log2.values()))

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:16]

    def shape(self) -> dict[str, int]:
        """Every field but `encryption`."""
        return {field.name: int(getattr(self, field.name)) for field in fields(self)[1:]}

    def to_bytes(self) -> bytes:
        return Writer(_KIND, **self.encryption.fields(), **self.shape()).to_bytes()

    @classmethod
    def from_bytes(cls, message: bytes, *, allow_insecure: bool = False) -> "Parameters":
        """Another party's parameters, checked against the security table and the error bound."""
        reader = Reader(message, _KIND, source="The offer")
        encryption = bfv.Parameters.read(reader, allow_insecure=allow_insecure)
        return cls(
            encryption=encryption, **{f.name: reader.field(f.name, int) for f in fields(cls)[1:]}
        )
