"""Labels, sealed under an item's OPRF output so that only a holder of that item can read them."""

import hashlib
import hmac

from ...errors import InputError, ProtocolError

MAX_LABEL_BYTES = 4096
_TAG_BYTES, _LENGTH_BYTES = 8, 2


def sealed_size(label_bytes: int) -> int:
    return _TAG_BYTES + _LENGTH_BYTES + label_bytes if label_bytes else 0


def _tag(output: bytes, padded: bytes) -> bytes:
    return hashlib.blake2b(padded, key=output, digest_size=_TAG_BYTES).digest()


def _masked(output: bytes, tag: bytes, content: bytes) -> bytes:
    mask = hashlib.shake_256(b"label" + output + tag).digest(len(content))
    return (int.from_bytes(content) ^ int.from_bytes(mask)).to_bytes(len(content))


def seal(output: bytes, label: bytes, label_bytes: int) -> bytes:
    """The tag is also the nonce, so a label that is changed gets another mask."""
    if len(label) > label_bytes:
        raise InputError(f"A label has {len(label):,} bytes, and the limit is {label_bytes:,}.")
    padded = len(label).to_bytes(_LENGTH_BYTES) + label.ljust(label_bytes, b"\0")
    tag = _tag(output, padded)
    return tag + _masked(output, tag, padded)


def unseal(output: bytes, sealed: bytes) -> bytes:
    tag = sealed[:_TAG_BYTES]
    padded = _masked(output, tag, sealed[_TAG_BYTES:])
    if not hmac.compare_digest(tag, _tag(output, padded)):
        raise ProtocolError("A label in the sender's reply is not that of its item.")
    return padded[_LENGTH_BYTES:][: int.from_bytes(padded[:_LENGTH_BYTES])]
