"""The host's NVMe driver. It reaches the drive only through queues, doorbells and host memory."""

import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from ... import files
from ...errors import InputError
from .bridge import Bridge
from .commands import (
    CAUSE_LOG,
    MAX_TRANSFER,
    NAMESPACE,
    PAGE_BYTES,
    AdminOpcode,
    Command,
    Completion,
    DriveError,
    Opcode,
    Status,
    bytes_of,
    padded,
    pages_for,
)
from .controller import Controller, Ring
from .engine import MainMemory
from .memory import HostMemory
from .metadata import MAGIC, Metadata
from .ssd import METADATA_BYTES, Ssd

_ENTRIES = 64


class Queue:
    """The host's side of a submission queue and its completion queue."""

    def __init__(
        self, controller: Controller, host: HostMemory, number: int, rings: tuple[Ring, Ring]
    ) -> None:
        self._controller, self._host, self.number = controller, host, number
        self._submissions, self._completions = rings
        self._identifier = 0

    def submit(self, *commands: Command) -> None:
        """Write the commands into the ring, and ring its doorbell once."""
        ring, entries = self._submissions, [command.to_bytes() for command in commands]
        if len(ring) + len(entries) >= ring.entries:
            raise InputError(f"Queue {self.number} is full. Poll its completions first.")
        for entry in entries:
            self._host.write(ring.address + 64 * ring.tail, entry)
            ring.tail = (ring.tail + 1) % ring.entries
        self._controller.ring_submission(self.number, ring.tail)

    def poll(self) -> list[Completion]:
        """Every new completion, which its phase tag tells from an old one."""
        ring = self._completions
        found: list[Completion] = []
        while True:
            entry = Completion.from_bytes(self._host.read(ring.address + 16 * ring.head, 16))
            if entry.phase != ring.phase:
                return found
            found.append(entry)
            self._submissions.head = entry.head
            ring.head = (ring.head + 1) % ring.entries
            ring.phase ^= ring.head == 0
            self._controller.ring_completion(self.number, ring.head)

    def execute(self, command: Command) -> Completion:
        """Submit one command under a fresh identifier. Completions not yet polled are dropped."""
        self.poll()
        self._identifier = (self._identifier + 1) % (1 << 16)
        self.submit(replace(command, identifier=self._identifier))
        return self.poll()[-1]


class Driver:
    """A drive, powered on, with its admin queue and one I/O queue. It serves one thread at a time.

    `read` and `write` carry metadata in whichever way the drive was formatted for.
    """

    def __init__(self, path: files.PathLike | Ssd, *, memory: MainMemory | None = None) -> None:
        if not isinstance(memory, MainMemory | None):
            raise InputError(f"Expected a MainMemory, not {memory!r:.60}.")
        self._ssd = path if isinstance(path, Ssd) else Ssd(path)
        self.host = host = HostMemory(4 * MAX_TRANSFER)
        rings = Ring(host.allocate(1), _ENTRIES), Ring(host.allocate(1), _ENTRIES)
        bridge = Bridge(self._ssd, host, memory or MainMemory())
        self._controller = Controller(bridge, host, rings[0].address, rings[1].address, _ENTRIES)
        self._engine = bridge.engine
        self.admin = Queue(self._controller, host, 0, rings)
        self._data, self._list = host.allocate(MAX_TRANSFER), host.allocate(1)
        self._beside = host.allocate(pages_for(MAX_TRANSFER * METADATA_BYTES))
        others = range(self._data + PAGE_BYTES, self._list, PAGE_BYTES)
        host.write(self._list, struct.pack(f"<{len(others)}Q", *others))
        self._queues = 0
        self.queue = self.create_queue()
        self._is_announced = False

        identify = Command(opcode=AdminOpcode.IDENTIFY, namespace=NAMESPACE, prp1=self._data)
        self._call(self.admin, identify)
        blocks, metadata_bytes = struct.unpack("<Q120xH", host.read(self._data, 130))
        #: Whether metadata rides in the command, or else in the upper half of the address space.
        self.has_metadata: bool = metadata_bytes > 0
        #: The blocks that can hold data which has metadata.
        self.blocks: int = blocks if self.has_metadata else blocks // 2

    def create_queue(self, entries: int = _ENTRIES) -> Queue:
        """Another I/O queue, with `submit`, `poll` and `execute`."""
        number = self._queues + 1
        rings = tuple(Ring(self.host.allocate(pages_for(entries * n)), entries) for n in (64, 16))
        for opcode, ring, target in (
            (AdminOpcode.CREATE_COMPLETION_QUEUE, rings[1], 0),
            (AdminOpcode.CREATE_SUBMISSION_QUEUE, rings[0], number),
        ):
            dwords = number | entries - 1 << 16, 1 | target << 16
            self._call(self.admin, Command(opcode=opcode, prp1=ring.address, dwords=dwords))
        self._queues = number
        return Queue(self._controller, self.host, number, (rings[0], rings[1]))

    def _call(self, queue: Queue, command: Command) -> None:
        status = queue.execute(command).status
        if status != Status.SUCCESS:
            dwords = (CAUSE_LOG | PAGE_BYTES // 4 - 1 << 16,)
            log = Command(opcode=AdminOpcode.GET_LOG_PAGE, prp1=self._data, dwords=dwords)
            self.admin.execute(log)
            cause = self.host.read(self._data, PAGE_BYTES).rstrip(b"\0")
            raise DriveError(status, cause.decode(errors="replace"))

    def _transfer(self, opcode: Opcode, lba: int, blocks: int, *, beside: bool = False) -> None:
        command = Command.transfer(
            opcode,
            lba,
            blocks,
            prp1=self._data,
            prp2=self._list if blocks > 2 else (self._data + PAGE_BYTES) * (blocks - 1),
            metadata_pointer=self._beside * beside,
        )
        self._call(self.queue, command)

    def _begin(self, lba: int, blocks: int, *, secure: bool) -> None:
        if not 1 <= blocks <= MAX_TRANSFER:
            raise InputError(f"A command moves 1 to {MAX_TRANSFER} blocks, not {blocks:,}.")
        if secure and not 0 <= lba <= self.blocks - blocks:
            raise DriveError(
                Status.LBA_OUT_OF_RANGE, f"Data with metadata lies below block {self.blocks:,}."
            )
        if self._is_announced:  # An interrupted pair's metadata must not meet another's data.
            self.flush()
        self._is_announced = secure and not self.has_metadata

    def write(self, lba: int, data: Any, metadata: Metadata | None = None) -> None:
        """Write `data`, padded to whole blocks. With metadata, it also goes to that register."""
        data = bytes_of(data)
        blocks = pages_for(len(data))
        if metadata and len(data) != min(metadata.size - metadata.offset, blocks * PAGE_BYTES):
            raise InputError(
                f"{len(data):,} bytes are neither whole blocks of {metadata._register} nor its end."
            )
        self._begin(lba, blocks, secure=metadata is not None)
        if metadata and self.has_metadata:
            self.host.write(self._beside, metadata.to_bytes().ljust(blocks * METADATA_BYTES, b"\0"))
        elif metadata:
            self.host.write(self._data, padded(metadata.to_bytes()))
            self._transfer(Opcode.WRITE, lba + self.blocks, 1)
        self.host.write(self._data, padded(data))
        self._transfer(Opcode.WRITE, lba, blocks, beside=bool(metadata and self.has_metadata))
        self._is_announced = False

    def read(self, lba: int, blocks: int = 1) -> bytes:
        """An ordinary Read, which the engine does not see."""
        self._begin(lba, blocks, secure=False)
        self._transfer(Opcode.READ, lba, blocks)
        return self.host.read(self._data, blocks * PAGE_BYTES)

    def read_secure(self, lba: int, blocks: int = 1) -> tuple[bytes, Metadata]:
        """A Read with the metadata that was stored beside the data, which fills that register."""
        self._begin(lba, blocks, secure=True)
        if not self.has_metadata:
            self._transfer(Opcode.READ, lba + self.blocks, 1)
            stored = self.host.read(self._data, METADATA_BYTES)
        self._transfer(Opcode.READ, lba, blocks, beside=self.has_metadata)
        self._is_announced = False
        if self.has_metadata:
            stored = self.host.read(self._beside, METADATA_BYTES)
        if not stored.startswith(MAGIC):
            raise DriveError(Status.INVALID_METADATA, f"Block {lba:,} has no metadata.")
        return self.host.read(self._data, blocks * PAGE_BYTES), Metadata.from_bytes(stored)

    def flush(self) -> None:
        """Put every completed write on the disk."""
        self._call(self.queue, Command(opcode=Opcode.FLUSH, namespace=NAMESPACE))

    def release(self) -> None:
        """Empty the engine's stack, and every register that is not a key."""
        self._call(self.queue, Command(opcode=Opcode.RELEASE, namespace=NAMESPACE))

    def _is_image(self, path: files.PathLike) -> bool:
        return Path(path).exists() and self._ssd.path.exists() and self._ssd.path.samefile(path)

    def close(self) -> None:
        self._ssd.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
