"""The bridge and the controller, by the layouts of the NVMe specification."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nvme_support import WAYS, Host, powered, toy_keys

import fhe_accel as fa
from fhe_accel.protocols import nvme
from fhe_accel.protocols.nvme import Command, Completion, Kind, Opcode, Status

PAGE = 4096


@pytest.fixture(params=WAYS)
def driver(request, tmp_path):
    with powered(tmp_path, request.param, size=1 << 22) as driver:
        yield driver


def pattern(size):
    return bytes(i * 7 % 251 for i in range(size))


def test_entries_have_the_specifications_fields_at_its_offsets():
    command = Command.transfer(
        Opcode.READ, 0x1122334455, 8, identifier=0xBEEF, metadata_pointer=0x30, prp1=0x40, prp2=0x50
    )
    dwords = [0xBEEF0002, 1, 0, 0, 0x30, 0, 0x40, 0, 0x50, 0, 0x22334455, 0x11, 7, 0, 0, 0]
    assert command.to_bytes() == struct.pack("<16I", *dwords)
    assert Command.from_bytes(command.to_bytes()) == command
    done = Completion(
        status=Status.UNRECOVERED_READ_ERROR, identifier=0xBEEF, queue=3, head=9, phase=True
    )
    last = 1 << 31 | 2 << 25 | 0x81 << 17 | 1 << 16 | 0xBEEF
    assert done.to_bytes() == struct.pack("<4I", 0, 0, 3 << 16 | 9, last)
    assert Completion.from_bytes(done.to_bytes()) == done


def test_identify_describes_the_controller_and_its_namespace(driver):
    page = driver.host.allocate(1)
    assert driver.admin.execute(Command(opcode=6, prp1=page, dwords=(1,))).status == 0
    found = driver.host.read(page, PAGE)
    assert (found[77], found[512], found[513], found[516]) == (8, 0x66, 0x44, 1)
    assert driver.admin.execute(Command(opcode=6, namespace=1, prp1=page)).status == 0
    blocks, metadata_bytes, block_bits = struct.unpack("<Q120xHB", driver.host.read(page, 131))
    expected = (1024, 64) if driver.has_metadata else (2048, 0)
    assert (blocks, metadata_bytes, block_bits) == (*expected, 12)


@pytest.mark.parametrize("blocks", [1, 2, 3, 256])
def test_ordinary_data_passes_unchanged(driver, blocks):
    driver.write(500, pattern(blocks * PAGE))
    assert driver.read(500, blocks) == pattern(blocks * PAGE)
    assert driver.read(499) == bytes(PAGE)
    assert driver._engine.registers.table == {}


def test_an_array_is_written_as_all_its_bytes(driver):
    driver.write(500, np.frombuffer(pattern(2 * PAGE), np.uint64))
    assert driver.read(500, 2) == pattern(2 * PAGE)


def test_the_upper_half_and_the_metadata_buffer_keep_the_hosts_own_bytes(driver):
    if not driver.has_metadata:
        driver.write(driver.blocks + 100, pattern(PAGE))
        assert driver.read(driver.blocks + 100) == pattern(PAGE)
        return
    data, beside, back = (driver.host.allocate(1) for _ in range(3))
    driver.host.write(beside, pattern(64))
    for opcode, pointer in (Opcode.WRITE, beside), (Opcode.READ, back):
        command = Command.transfer(opcode, 100, 1, prp1=data, metadata_pointer=pointer)
        assert driver.queue.execute(command).status == Status.SUCCESS
    assert driver.host.read(back, 64) == pattern(64)


def test_prp_entries_scatter_with_an_offset_and_a_chained_list(driver):
    host, content = driver.host, pattern(3 * PAGE)
    pages = [host.allocate(1) for _ in range(4)][::-1]
    first_list, second_list = host.allocate(1) + PAGE - 16, host.allocate(1)
    host.write(first_list, struct.pack("<QQ", pages[1], second_list))
    host.write(second_list, struct.pack("<QQ", pages[2], pages[3]))
    driver.write(200, content)
    command = Command.transfer(Opcode.READ, 200, 3, prp1=pages[0] + 512, prp2=first_list)
    assert driver.queue.execute(command).status == Status.SUCCESS
    assert b"".join(host.read(page, PAGE) for page in pages) == bytes(512) + content + bytes(3584)


def test_rings_wrap_and_a_full_completion_queue_holds_commands_back(driver):
    queue, page = driver.create_queue(4), driver.host.allocate(1)
    driver.host.write(page, pattern(PAGE))
    found = []
    for turn in range(5):
        queue.submit(*(Command(opcode=0, namespace=1, identifier=3 * turn + i) for i in range(3)))
        with pytest.raises(fa.InputError, match="full"):
            queue.submit(Command(opcode=0, namespace=1))
        found += queue.poll()
    assert [(c.identifier, c.queue, c.head) for c in found] == [
        (i, 2, (i + 1) % 4) for i in range(15)
    ]
    assert [c.phase for c in found] == [i // 4 % 2 == 0 for i in range(15)]

    submissions, completions = driver.host.allocate(1), driver.host.allocate(1)
    for opcode, address, dwords in (
        (5, completions, (1 << 16 | 3, 1)),
        (1, submissions, (7 << 16 | 3, 3 << 16 | 1)),
    ):
        assert driver.admin.execute(Command(opcode=opcode, prp1=address, dwords=dwords)).status == 0
    writes = [Command.transfer(Opcode.WRITE, lba, 1, prp1=page) for lba in (300, 301)]
    driver.host.write(submissions, b"".join(command.to_bytes() for command in writes))
    driver._controller.ring_submission(3, 2)
    assert driver.read(300, 2) == pattern(PAGE) + bytes(PAGE)
    driver._controller.ring_completion(3, 1)
    assert driver.read(301) == pattern(PAGE)
    deletions = [driver.admin.execute(Command(opcode=o, dwords=(3,))).status for o in (4, 0, 4, 4)]
    assert deletions == [0x10C, 0, 0, 0x101]


def test_bad_commands_complete_with_the_specifications_status_and_change_nothing(driver):
    page, path = driver.host.allocate(2), driver._controller.bridge.ssd.path
    driver.host.write(page, pattern(2 * PAGE))
    end, before = driver._controller.bridge.ssd.geometry.blocks, path.read_bytes()

    def write(lba=0, blocks=1, **changes):
        return Command.transfer(Opcode.WRITE, lba, blocks, **{"prp1": page} | changes)

    for status, command in [
        (0x01, Command(opcode=0x7F, namespace=1)),
        (0x02, write(flags=0x40)),
        (0x02, write(blocks=257)),
        (0x04, write(prp1=0)),
        (0x04, write(blocks=2, prp2=1 << 40)),
        (0x0B, write(namespace=2)),
        (0x13, write(prp1=page + 2)),
        (0x13, write(blocks=2, prp2=page + 8)),
        (0x80, write(end)),
        (0x80, write(end - 1, 2, prp2=page)),
        (0x80, write((1 << 64) - 1)),
    ]:
        assert driver.queue.execute(command).status == status
    for status, command in [
        (0x001, Command(opcode=0x7F)),
        (0x100, Command(opcode=1, prp1=page, dwords=(3 << 16 | 2, 9 << 16 | 1))),
        (0x101, Command(opcode=5, prp1=page, dwords=(3 << 16 | 1, 1))),
        (0x102, Command(opcode=5, prp1=page, dwords=(2, 1))),
        (0x109, Command(opcode=2, prp1=page, dwords=(0x77,))),
    ]:
        assert driver.admin.execute(command).status == status
    assert path.read_bytes() == before
    with pytest.raises(nvme.DriveError, match=r"past the last.*0x080, LBA_OUT_OF_RANGE"):
        driver.read(end)


def test_metadata_applies_only_to_the_next_command_at_its_address(tmp_path):
    with powered(tmp_path) as driver:
        host = Host(driver, toy_keys())
        announce = host.metadata(Kind.TLWE_COR, 1).to_bytes()
        for between in lambda: driver.write(101, b"x"), driver.flush, lambda: driver.read(100):
            driver.write(driver.blocks + 100, announce)
            between()
            driver.write(100, b"ordinary")
            assert driver._engine.registers.table == {}
        driver.write(driver.blocks + 100, announce)
        driver.write(100, host.encrypt(1).tobytes())
        assert len(driver._engine.registers.table) == 1
        with pytest.raises(nvme.DriveError, match="INVALID_METADATA"):
            driver.write(driver.blocks + 100, announce[:-1] + b"?")
        assert driver.read(driver.blocks + 100).startswith(announce)


@pytest.mark.parametrize("way", WAYS)
def test_any_command_completes_and_a_failed_one_changes_nothing(way, tmp_path):
    with powered(tmp_path, way, size=1 << 20) as driver:
        host = Host(driver, toy_keys()).prepare_products()
        pages = [driver.host.allocate(2) for _ in range(3)]
        pointer = st.sampled_from([0, *pages]) | st.sampled_from([pages[0] + 4, 1, 1 << 63])
        word = st.sampled_from([0, 1, 2, 70, 255, 256, 326, 0xC0, 3 << 16 | 5, (1 << 32) - 1])
        usual = st.sampled_from([0, 0, 0, 1, 0xFF])
        shaped = st.builds(
            Command,
            opcode=st.sampled_from([1, 1, 2, 2, 0, 4, 5, 6, 0x81]),
            flags=usual,
            namespace=usual.map(lambda n: n + 1),
            metadata_pointer=pointer,
            prp1=pointer,
            prp2=pointer,
            dwords=st.tuples(word, usual, usual),
        )
        path, seen = tmp_path / way, set()

        @settings(max_examples=150)
        @given(shaped | st.binary(min_size=64, max_size=64).map(Command.from_bytes), st.booleans())
        def survives(command, is_admin):
            if is_admin and command.opcode in (0, 1, 4) and command.dwords[0] & 0xFFFF == 1:
                return  # It would delete the queue that this test uses.
            driver.host.write(pages[1], host.metadata(Kind.TLWE_COW, 3).to_bytes())
            before = path.read_bytes(), dict(driver._engine.registers.table)
            status = (driver.admin if is_admin else driver.queue).execute(command).status
            seen.add(status)
            if status != Status.SUCCESS:
                assert (path.read_bytes(), driver._engine.registers.table) == before

        survives()
        assert {0x00, 0x01, 0x02, 0x04, 0x0B} <= seen
