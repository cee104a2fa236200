"""The sparse matrix-vector protocol (Liang et al., Figure 2), in its two roles.

The sizes of messages depend only on shapes and declared bounds: every coordinate is encrypted,
whether or not the matrix uses it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import ProtocolError
from ...kernels import Array
from ...schemes import sharing
from ...schemes.paillier import Ciphertext, Packed, PublicKey, SecretKey
from ...schemes.sharing.conversion import bucket_bits
from ..dialogue import Steps

#: The ciphertexts in a message. One is on its way while the next is made (Figure 5).
MESSAGE_CIPHERTEXTS = 280


def _pieces(count: int, size: int) -> list[range]:
    return [range(count)[start : start + size] for start in range(0, max(count, 1), size)]


def _masked_pieces(key: PublicKey, count: int, bound: int) -> list[range]:
    buckets = key.parameters.buckets(bucket_bits(bound))
    return _pieces(count, MESSAGE_CIPHERTEXTS * max(buckets, 1))


def _require(is_expected: bool) -> None:
    if not is_expected:
        raise ProtocolError("The other party's message does not have the agreed shape and bound.")


def send_encrypted(key: SecretKey, values: Array, bound: int) -> Steps[None]:
    """Lines 1 and 2."""
    for piece in _pieces(len(values), MESSAGE_CIPHERTEXTS):
        yield key.encrypt(values[piece], bound=bound).to_bytes()


def receive_encrypted(key: PublicKey, count: int, bound: int) -> Steps[Ciphertext]:
    parts = []
    for piece in _pieces(count, MESSAGE_CIPHERTEXTS):
        parts.append(x := Ciphertext.from_bytes((yield None), key))
        _require((x.shape, x.bound, x.fraction_bits) == ((len(piece),), bound, 0))
    return replace(parts[0], _digits=np.concatenate([x._digits for x in parts]))


def send_masked(x: Ciphertext, bound: int, shift: int) -> Steps[Array]:
    """Lines 4 to 6. Gives our share of x / 2^`shift`, where x is known to be within `bound`."""
    shares = []
    for piece in _masked_pieces(x.key, len(x), bound):
        message, share = sharing.h2s_mask(x[piece.start : piece.stop].within(bound), shift=shift)
        shares.append(share)
        yield message.to_bytes()
    return np.concatenate(shares)


def receive_masked(key: SecretKey, count: int, bound: int, shift: int) -> Steps[Array]:
    """Line 7. Gives the other share."""
    shares = []
    for piece in _masked_pieces(key.public, count, bound):
        message = Packed.from_bytes((yield None), key.public)
        agreed = (len(piece),), bucket_bits(bound), 0
        _require((message.shape, message.width, message.fraction_bits) == agreed)
        shares.append(sharing.h2s_open(key, message, shift=shift))
    return np.concatenate(shares)


def multiply_shared(
    key: PublicKey, matrix: Any, share: Array, *, share_bound: int, bound: int, shift: int
) -> Steps[Array]:
    """The matrix owner's part, for a vector of which it has one share and receives the other."""
    theirs = yield from receive_encrypted(key, len(share), share_bound)
    product = sharing.s2h(theirs, share).premultiply(matrix)
    return (yield from send_masked(product, bound, shift))
