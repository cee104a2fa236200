"""Small parameters of FHEW and its PSI, which every simulator handles. None is secure."""

from fhe_accel.protocols.psi import lut
from fhe_accel.schemes import fhew


def tiny(accumulator="ginx", **changes):
    sizes = {"dimension": 3, "modulus": 64, "degree": 32, "digit_bits": 9, "digits": None}
    return fhew.Parameters(**sizes | changes, accumulator=accumulator, allow_insecure=True)


TINY_RING = lut.Encryption(degree=32, modulus_bits=(32,), digit_bits=5, floods=False)
FLOODED_RING = lut.Encryption(degree=32, modulus_bits=(27,) * 4, digit_bits=14)


def as_keys(numbers):
    return [b"%d" % number for number in numbers]
