"""What the two parties send. Every message names the parameters that it was made under."""

from typing import NamedTuple

from ....container import Reader, Writer
from ....errors import MismatchError
from ....kernels import Array
from ....schemes.rlwe import Seeded, SeededStack, expansion
from .hashing import SALT_BYTES
from .parameters import Parameters


def _writer(kind: str, parameters: Parameters, **fields: int | str) -> Writer:
    return Writer(f"lookup PSI {kind}", parameters=parameters._fingerprint, **fields)


def _reader(kind: str, parameters: Parameters, message: bytes) -> Reader:
    reader = Reader(message, f"lookup PSI {kind}", source="The message")
    if reader.field("parameters", str) != parameters._fingerprint:
        raise MismatchError(f"This lookup PSI {kind} was made under other parameters.")
    return reader


class Keys(NamedTuple):
    """The substitution keys, RGSW(s), and an encryption of zero that re-randomises replies."""

    owner: str
    substitution: SeededStack
    conversion: Seeded
    encryption: Seeded

    def to_bytes(self, parameters: Parameters) -> bytes:
        writer = _writer("key", parameters, owner=self.owner)
        self.substitution.write(writer, "substitution")
        self.conversion.write(writer, "conversion")
        return self.encryption.write(writer, "encryption").to_bytes()

    @classmethod
    def from_bytes(cls, parameters: Parameters, message: bytes) -> "Keys":
        reader, gadget = _reader("key", parameters, message), parameters.encryption._gadget
        basis, degree = gadget.basis, parameters.encryption.degree
        levels = len(expansion.exponents(degree))
        return cls(
            reader.field("owner", str),
            SeededStack.read(reader, "substitution", basis, (levels, len(gadget)), degree),
            Seeded.read(reader, "conversion", basis, (2 * len(gadget),), degree),
            Seeded.read(reader, "encryption", basis, (), degree),
        )


class Query(NamedTuple):
    """Every bit of every bin's index times every weight, packed N to a ciphertext."""

    owner: str
    salt: bytes
    packed: SeededStack

    def to_bytes(self, parameters: Parameters) -> bytes:
        writer = _writer("query", parameters, owner=self.owner).put_bytes("salt", self.salt)
        return self.packed.write(writer, "packed").to_bytes()

    @classmethod
    def from_bytes(cls, parameters: Parameters, message: bytes) -> "Query":
        reader, lattice = _reader("query", parameters, message), parameters.encryption._lattice
        batch = (parameters._query_ciphertexts,)
        packed = SeededStack.read(reader, "packed", lattice.basis, batch, lattice.degree)
        return cls(reader.field("owner", str), reader.get_bytes("salt", SALT_BYTES), packed)


class Reply(NamedTuple):
    """One LWE ciphertext for each bin from `first` on."""

    owner: str
    first: int
    answers: Array

    def to_bytes(self, parameters: Parameters) -> bytes:
        count = len(self.answers)
        writer = _writer("reply", parameters, owner=self.owner, first=self.first, count=count)
        return writer.put_residues(
            "answers", parameters._reply_basis.moduli, self.answers
        ).to_bytes()

    @classmethod
    def from_bytes(cls, parameters: Parameters, message: bytes) -> "Reply":
        reader = _reader("reply", parameters, message)
        first = reader.integer("first", 0, parameters.bins - 1)
        batch = (reader.integer("count", 1, parameters.bins - first),)
        length = parameters.encryption.degree + 1
        answers = reader.get_residues("answers", parameters._reply_basis.moduli, batch, length)
        return cls(reader.field("owner", str), first, answers)
