import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nvme_support import TABLE_5, toy_keys

import fhe_accel as fa
from fhe_accel.kernels.torus import Instruction, Operation
from fhe_accel.protocols import nvme
from fhe_accel.protocols.nvme import Kind, Metadata
from fhe_accel.protocols.nvme.metadata import KeySet, sample, table
from fhe_accel.schemes import tfhe

R = 3 << 30


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def test_table_5_has_the_documented_bytes():
    rows = [(1, R + 1, R + 2), (5, R + 1, R + 3), (4, 1 << 30, R + 1), (6, R + 2, R + 3)]
    rows += [(4, 1 << 30, R + 2), (6, R + 1, R + 2), (0, R + 1, 0)]
    body = b"FHEPRG\x01\0\x07\0\0\0" + b"".join(struct.pack("<III", *row) for row in rows)
    assert nvme.encode(nvme.assemble(TABLE_5)) == sealed(body)


@st.composite
def programs(draw):
    key, names = draw(st.integers(0, 63)), st.integers(0, (1 << 24) - 1)
    r, tv = names.map(lambda n: sample(n, key)), names.map(lambda n: table(n, key))
    instruction = st.one_of(
        st.builds(Instruction, st.sampled_from([Operation(n) for n in (1, 5, 6)]), r, r),
        st.builds(Instruction, st.sampled_from([Operation.PUSH, Operation.POP]), r, st.just(0)),
        st.builds(Instruction, st.just(Operation.BOOTSTRAP), tv, r),
        st.builds(Instruction, st.just(Operation.HOMINTMULT), r, st.integers(0, (1 << 32) - 1)),
    )
    return (*draw(st.lists(instruction, max_size=12)), Instruction(Operation.RETURN, draw(r)))


@given(programs())
def test_text_and_bytes_keep_every_instruction(code):
    assert nvme.assemble(nvme.disassemble(code)) == code == nvme.decode(nvme.encode(code))


def test_text_is_read_as_people_type_it():
    typed = "\ufeff; a comment\r\n\tHOMINTMULT R1 , -0x3 # thrice\r\n\rreturn r1"
    assert nvme.assemble(typed) == ((7, R + 1, (1 << 32) - 3), (0, R + 1, 0))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\njump r1", "Line 2: There is no instruction 'jump'"),
        ("homadd r1", "takes 2"),
        ("bootstrap r1, tv0", "a table, such as tv0"),
        ("move r1, r2@1", "different key sets"),
        ("push r16777216", "at most 16777215"),
        ("push r1@64", "at most 63"),
        ("homintmult r1, 4294967296", "32 bits"),
        ("homintmult r1, 1.5", "not an integer"),
        ("push r\u0661", "such as r1"),
        ("push r1", "ends with a return"),
        ("return r1\nreturn r1", "no other"),
        (".input r1 0 3", "compile_assembly"),
    ],
)
def test_bad_text_names_its_cause(text, cause):
    with pytest.raises(fa.InputError, match=cause):
        nvme.assemble(text)


WORDS = [*(operation.name for operation in Operation), ".input", ".table", ".constant"]
WORDS += ["r1", "r2", "r1@1", "tv0", "-3", "0", "3", "99", "9" * 30, "#", ",", "\0"]
LINES = st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=5).map(" ".join)


@settings(max_examples=150)
@given(st.lists(LINES, max_size=4).map("\n".join))
def test_any_text_assembles_or_is_refused(text):
    with suppress(fa.Error):
        assert nvme.assemble(nvme.disassemble(code := nvme.assemble(text))) == code
    with suppress(fa.Error):
        whole = f".input r1 0 3\n.table tv0 0 3 2 1 0\n{text}\nreturn r1"
        assert nvme.compile_assembly(whole, toy_keys().public.parameters).outputs


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 95), st.integers(0, 255)), min_size=1, max_size=3))
def test_changed_bytes_are_refused_or_mean_themselves(changes):
    """Each is sealed again, so that the fields are reached."""
    code = nvme.encode(nvme.assemble(TABLE_5))
    metadata = Metadata(Kind.KEY, 3, 2, nvme.key_set(toy_keys().public)).to_bytes()
    for content, read, write in (
        (code, nvme.decode, nvme.encode),
        (metadata, Metadata.from_bytes, Metadata.to_bytes),
    ):
        body = bytearray(content[:-4])
        for place, value in changes:
            body[place % len(body)] = value
        if body != content[:-4]:
            with pytest.raises(fa.FormatError):
                read(bytes(body) + content[-4:])
        with suppress(fa.InputError):
            assert write(read(sealed(bytes(body)))) == sealed(bytes(body))


def test_sizes_and_versions_are_checked_before_anything_is_read():
    with pytest.raises(fa.FormatError, match="not a program of 4,294,967,295"):
        nvme.decode(sealed(b"FHEPRG\x01\0\xff\xff\xff\xff"))
    with pytest.raises(fa.FormatError, match="version 2"):
        nvme.decode(sealed(b"FHEPRG\x02\0\0\0\0\0"))
    with pytest.raises(fa.InputError, match="at most"):
        Metadata(Kind.PRG, size=1 << 40)


def test_registers_have_the_sizes_of_tables_3_and_8():
    keys = KeySet(dimension=800, degree=16384, layout=tfhe.PRESETS["paper-14bit"]._layout)
    places = [(Kind.TV, 9), (Kind.KEY, 1), (Kind.KEY, 2), (Kind.KEY, 3), (3, 5), (4, 5)]
    sizes = [Metadata(kind, 0, identifier, keys).size for kind, identifier in places]
    assert sizes == [131072, 2_097_152_000, 367_460_352, 2 * 801 * 7 * 16384 * 8, 3204, 3204]
    with pytest.raises(fa.InputError, match="has 3,204 bytes, not 3,200"):
        Metadata(Kind.TLWE_COR, 0, 1, keys, size=3200)
