"""The ristretto255 group of RFC 9496 on big integers. It is not constant-time."""

from typing import Any

from gmpy2 import mpz, powmod

Element = Any  # An mpz, or an int.
#: Extended coordinates (X, Y, Z, T) on -x^2 + y^2 = 1 + d x^2 y^2.
Point = tuple[Element, Element, Element, Element]

P = mpz(2**255 - 19)
D = -121665 * powmod(121666, -1, P) % P
SQRT_MINUS_ONE = powmod(2, (P - 1) // 4, P)
IDENTITY: Point = (0, 1, 1, 0)


def _is_negative(x: Element) -> bool:
    return bool(x % P & 1)


def _absolute(x: Element) -> Element:
    return (-x if _is_negative(x) else x) % P


def _sqrt_ratio(u: Element, v: Element) -> tuple[bool, Element]:
    """Whether u/v is a square, and the non-negative root of u/v or else of sqrt(-1) u/v."""
    root = u * v**3 * powmod(u * v**7, (P - 5) // 8, P) % P
    square = v * root * root % P
    if square in (-u % P, -u * SQRT_MINUS_ONE % P):
        root *= SQRT_MINUS_ONE
    return square in (u % P, -u % P), _absolute(root)


_SQRT_AD_MINUS_ONE = -_sqrt_ratio(-D - 1, 1)[1] % P
_INVSQRT_A_MINUS_D = _sqrt_ratio(1, -1 - D)[1]


def add(first: Point, second: Point) -> Point:
    """The complete addition law of Hisil, Wong, Carter and Dawson."""
    (x1, y1, z1, t1), (x2, y2, z2, t2) = first, second
    a, b = (y1 - x1) * (y2 - x2) % P, (y1 + x1) * (y2 + x2) % P
    c, d = 2 * D * t1 * t2 % P, 2 * z1 * z2 % P
    e, f, g, h = b - a, d - c, d + c, b + a
    return e * f % P, g * h % P, f * g % P, e * h % P


def multiply(point: Point, scalar: int) -> Point:
    """Four bits at a time, from the top."""
    multiples = [IDENTITY]
    for _ in range(15):
        multiples.append(add(multiples[-1], point))
    total = IDENTITY
    for digit in f"{scalar:x}":
        for _ in range(4):
            total = add(total, total)
        total = add(total, multiples[int(digit, 16)])
    return total


def decode(encoding: bytes) -> Point | None:
    s = mpz(int.from_bytes(encoding, "little"))
    if s >= P or _is_negative(s):
        return None
    u1, u2 = (1 - s * s) % P, (1 + s * s) % P
    v = (-D * u1 * u1 - u2 * u2) % P
    is_square, root = _sqrt_ratio(1, v * u2 * u2 % P)
    x = _absolute(2 * s * root * u2)
    y = u1 * root * root * u2 * v % P
    if not is_square or _is_negative(x * y) or y == 0:
        return None
    return x, y, 1, x * y % P


def encode(point: Point) -> bytes:
    x, y, z, t = point
    u1, u2 = (z + y) * (z - y) % P, x * y % P
    root = _sqrt_ratio(1, u1 * u2 * u2 % P)[1]
    over_z = root * root * u1 * u2 * t % P
    denominator = root * u2
    if _is_negative(t * over_z):
        x, y = y * SQRT_MINUS_ONE, x * SQRT_MINUS_ONE
        denominator = root * u1 * _INVSQRT_A_MINUS_D
    if _is_negative(x * over_z):
        y = -y
    return int(_absolute(denominator * (z - y))).to_bytes(32, "little")


def _elligator(half: bytes) -> Point:
    t = mpz(int.from_bytes(half, "little") % 2**255)
    r = SQRT_MINUS_ONE * t * t % P
    v = (-1 - r * D) * (r + D) % P
    is_square, s = _sqrt_ratio((r + 1) * (1 - D * D) % P, v)
    if not is_square:
        s = -_absolute(s * t)
    n = (-1 if is_square else r) * (r - 1) * (D - 1) ** 2 - v
    w0, w1, w2, w3 = 2 * s * v, n * _SQRT_AD_MINUS_ONE, 1 - s * s, 1 + s * s
    return w0 * w3 % P, w2 * w1 % P, w1 * w3 % P, w0 * w2 % P


def from_uniform(uniform: bytes) -> Point:
    return add(_elligator(uniform[:32]), _elligator(uniform[32:]))
