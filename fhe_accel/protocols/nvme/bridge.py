"""The NVMe bridge: it passes commands to the SSD, and shows the engine those that have metadata."""

from contextlib import nullcontext, suppress
from typing import NamedTuple

from ...errors import InputError
from .commands import MAX_TRANSFER, NAMESPACE, PAGE_BYTES, Command, DriveError, Opcode, Status
from .engine import Engine, MainMemory
from .memory import HostMemory
from .metadata import MAGIC, Metadata
from .ssd import Ssd


class _Announcement(NamedTuple):
    """Metadata from the upper half, the command that it awaits, and the block that it overwrote."""

    opcode: int
    lba: int
    metadata: Metadata
    replaced: bytes | None


class Bridge:
    """Metadata comes in one of two ways, which the SSD's format chooses.

    In the command, it is the first block's NVMe metadata, and a null pointer means none. Otherwise
    it is one block in the upper half of the address space. A Write or Read of that block applies to
    the next command of its queue, if that is a Write or Read of the same place in the lower half.
    """

    def __init__(self, ssd: Ssd, host: HostMemory, memory: MainMemory) -> None:
        self.ssd, self._host = ssd, host
        self.engine = Engine(ssd, memory)
        self._announced: dict[int, _Announcement] = {}

    def forget(self, queue: int) -> None:
        self._announced.pop(queue, None)

    def execute(self, queue: int, command: Command) -> None:
        pending = self._announced.pop(queue, None)
        if pending and (pending.opcode, pending.lba) != (command.opcode, command.lba):
            pending = None
        try:
            self._dispatch(queue, command, pending.metadata if pending else None)
        except BaseException:
            # The old data stays, so it must keep its old metadata.
            if pending and pending.replaced is not None:
                place = command.lba + self.ssd.geometry.blocks // 2
                with suppress(DriveError):
                    self.ssd.execute(Command.transfer(Opcode.WRITE, place, 1), pending.replaced)
            raise

    def _stored(self, lba: int) -> bytes:
        """Zeros stand for a block that is damaged."""
        with suppress(DriveError):
            return self.ssd.execute(Command.transfer(Opcode.READ, lba, 1))[0]
        return bytes(PAGE_BYTES)

    def _dispatch(self, queue: int, command: Command, metadata: Metadata | None) -> None:
        if command.opcode not in tuple(Opcode):
            raise DriveError(Status.INVALID_OPCODE, f"There is no opcode {command.opcode:#04x}.")
        command._check_flags()
        if command.namespace != NAMESPACE:
            raise DriveError(
                Status.INVALID_NAMESPACE, f"There is no namespace {command.namespace}."
            )
        if command.opcode == Opcode.FLUSH:
            self.ssd.flush()
        elif command.opcode == Opcode.RELEASE:
            self.engine.registers.release()
        else:
            self._transfer(queue, command, metadata)

    def _transfer(self, queue: int, command: Command, metadata: Metadata | None) -> None:
        geometry, host = self.ssd.geometry, self._host
        if command.blocks > MAX_TRANSFER:
            raise DriveError(
                Status.INVALID_FIELD, f"A command moves at most {MAX_TRANSFER} blocks."
            )
        self.ssd.locate(command)
        buffer = host.data_buffer(command, command.blocks * PAGE_BYTES)
        beside = host.metadata_buffer(command, command.blocks * geometry.metadata_bytes)
        is_write = command.opcode == Opcode.WRITE
        if is_write:
            data, extra = host.gather(buffer), host.gather(beside)
        else:
            data, extra = self.ssd.execute(command)
        half, announced = geometry.blocks // 2, None
        if beside:
            metadata = _parsed(extra)
        elif not geometry.metadata_bytes and command.lba >= half and command.blocks == 1:
            announced = _parsed(data)
        replaced = self._stored(command.lba) if announced and is_write else None
        with (
            self.engine.intercept(metadata, data, is_write=is_write)
            if metadata
            else nullcontext(data)
        ) as data:
            if is_write:
                self.ssd.execute(command, data, extra)
            else:
                host.scatter(buffer, data)
                host.scatter(beside, extra)
        if announced:
            self._announced[queue] = _Announcement(
                command.opcode, command.lba - half, announced, replaced
            )


def _parsed(content: bytes) -> Metadata | None:
    """Anything without the magic bytes is the host's own."""
    try:
        return Metadata.from_bytes(content) if content.startswith(MAGIC) else None
    except InputError as error:
        raise DriveError(Status.INVALID_METADATA, str(error)) from None
