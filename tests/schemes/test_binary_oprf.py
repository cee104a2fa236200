import hashlib

import numpy as np
import pytest
from support import nist_key_pairs, point_rows

import fhe_accel as fa
from fhe_accel import kernels
from fhe_accel.backends.native import cpu_paths
from fhe_accel.backends.reference import binary_curve
from fhe_accel.ring.sampling import Stream
from fhe_accel.schemes.oprf import binary

SOFTWARE = ["reference", *(f"native:{path}" for path in cpu_paths())]
INPUTS = [b"", b"a", b"x" * 200, *(b"item %d" % i for i in range(5))]


@pytest.mark.parametrize("name", SOFTWARE)
@pytest.mark.parametrize("curve", ["B-163", "K-163"])
def test_nists_key_pairs(name, curve):
    b, generator, scalars, expected = nist_key_pairs(curve)
    with fa.use_backend(name):
        points = kernels.curve_multiply(b, np.repeat(generator, len(scalars), axis=0), scalars)
        lifted = kernels.curve_lift(b, expected[:, :21])
    assert points.tolist() == expected.tolist()
    for ours, theirs in zip(lifted, expected, strict=True):
        assert ours[21:].tolist() in (theirs[21:].tolist(), (theirs[:21] ^ theirs[21:]).tolist())


@pytest.mark.parametrize("name", SOFTWARE)
def test_edge_scalars_and_bad_points(name):
    b, generator, _, _ = nist_key_pairs("B-163")
    x, y = (int.from_bytes(bytes(half), "little") for half in generator.reshape(2, -1))
    scalars = point_rows([0, 1, binary.ORDER - 1, binary.ORDER, binary.ORDER + 1, 2**164 + 1], 1)
    with fa.use_backend(name):
        points = kernels.curve_multiply(b, np.repeat(generator, 6, axis=0), scalars)
        assert not kernels.curve_multiply(b, point_rows([x, y ^ 1, 0, 0]), scalars[1:2]).any()
        assert not kernels.curve_lift(b, point_rows([0], 1)).any()
    assert points.tolist() == point_rows([0, 0, x, y, x, x ^ y, 0, 0, x, y, x, y]).tolist()


def test_both_parties_reach_the_defined_output(backend):
    key, blinds = binary.derive_key(b"seed"), binary.random_blinds(Stream.root(1), len(INPUTS))
    evaluated = binary.blind_evaluate(key, binary.blind(INPUTS, blinds))
    outputs = binary.finalize(INPUTS, blinds, evaluated)
    assert outputs.tolist() == binary.evaluate(key, INPUTS).tolist()
    # Doubling clears the cofactor, and half the key then gives the same point of the subgroup.
    for item, point, output in zip(INPUTS, binary.hash_to_curve(INPUTS), outputs, strict=True):
        start = tuple(int.from_bytes(bytes(half), "little") for half in point.reshape(2, -1))
        half_key = key * pow(2, -1, binary.ORDER) % binary.ORDER
        x, _ = binary_curve.multiply(binary.B, *binary_curve.add(start, start), half_key)
        message = b"B163 output" + x.to_bytes(21, "little") + item
        assert bytes(output) == hashlib.blake2b(message).digest()


def test_exactly_the_points_of_prime_order_are_accepted():
    kinds = set()
    for x in (int.from_bytes(Stream.root(i).read(21), "little") >> 5 for i in range(24)):
        point = binary_curve.lift(binary.B, x)
        is_prime = point and binary_curve.multiply(binary.B, *point, binary.ORDER) is None
        kinds.add(is_prime)
        if is_prime:
            assert binary.blind_evaluate(5, point_rows([x], 1)).any()
        for bad in (x + 2**163, 0) if is_prime else (x,):
            with pytest.raises(fa.ProtocolError, match="not a point of prime order"):
                binary.blind_evaluate(5, point_rows([bad], 1))
    assert kinds == {None, False, True}
