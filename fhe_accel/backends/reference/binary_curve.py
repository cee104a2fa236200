"""Curves over GF(2^163) by the affine group law, on Python integers."""

from ...kernels.curve import FIELD_BITS, FIELD_POLYNOMIAL

#: None is the point at infinity.
Point = tuple[int, int] | None


def times(a: int, b: int) -> int:
    product = 0
    while b:
        product, b = product ^ a * (b & -b), b & b - 1
    while high := product >> FIELD_BITS:
        product ^= high << FIELD_BITS ^ high << 7 ^ high << 6 ^ high << 3 ^ high
    return product


def inverse(a: int) -> int:
    """By Euclid's algorithm, for a non-zero a."""
    u, v, g, h = a, FIELD_POLYNOMIAL, 1, 0
    while u != 1:
        if (shift := u.bit_length() - v.bit_length()) < 0:
            u, v, g, h, shift = v, u, h, g, -shift
        u, g = u ^ v << shift, g ^ h << shift
    return g


def is_on_curve(b: int, x: int, y: int) -> bool:
    return times(y, y ^ x) == times(times(x, x), x ^ 1) ^ b


def lift(b: int, x: int) -> Point:
    if x == 0:
        return None
    # With y = x z, the equation is z^2 + z = c, and the half-trace of c solves it if anything does.
    c = z = power = x ^ 1 ^ times(b, inverse(times(x, x)))
    for _ in range(FIELD_BITS // 2):
        power = times(power, power)
        power = times(power, power)
        z ^= power
    return (x, times(x, z & ~1)) if times(z, z) ^ z == c else None


def add(first: Point, second: Point) -> Point:
    if first is None or second is None:
        return first or second
    (x1, y1), (x2, y2) = first, second
    if x1 == x2 and y2 == x1 ^ y1:
        return None
    slope = x1 ^ times(y1, inverse(x1)) if x1 == x2 else times(y1 ^ y2, inverse(x1 ^ x2))
    x3 = times(slope, slope) ^ slope ^ x1 ^ x2 ^ 1
    return x3, times(slope, x1 ^ x3) ^ x3 ^ y1


def multiply(b: int, x: int, y: int, scalar: int) -> Point:
    if x == 0 or not is_on_curve(b, x, y):
        return None
    total: Point = None
    for bit in f"{scalar:b}":
        total = add(total, total)
        total = add(total, (x, y)) if bit == "1" else total
    return total
