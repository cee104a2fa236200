"""The NVMe bridge: it passes commands to the SSD, and shows the engine those that have metadata."""

from contextlib import nullcontext

from ...errors import InputError
from .commands import MAX_TRANSFER, NAMESPACE, PAGE_BYTES, Command, DriveError, Opcode, Status
from .engine import Engine, MainMemory
from .memory import HostMemory
from .metadata import MAGIC, Metadata
from .ssd import Ssd


class Bridge:
    """Metadata comes in one of two ways, which the SSD's format chooses.

    In the command, it is the first block's NVMe metadata, and a null pointer means none. Otherwise
    it is one block in the upper half of the address space. A Write or Read of that block applies to
    the next command of its queue, if that is a Write or Read of the same place in the lower half.
    """

    def __init__(self, ssd: Ssd, host: HostMemory, memory: MainMemory) -> None:
        self.ssd, self._host = ssd, host
        self.engine = Engine(ssd, memory)
        self._announced: dict[int, tuple[tuple[int, int], Metadata]] = {}

    def forget(self, queue: int) -> None:
        self._announced.pop(queue, None)

    def execute(self, queue: int, command: Command) -> None:
        awaited, metadata = self._announced.pop(queue, (None, None))
        if command.opcode not in tuple(Opcode):
            raise DriveError(Status.INVALID_OPCODE, f"There is no opcode {command.opcode:#04x}.")
        command.check_flags()
        if command.namespace != NAMESPACE:
            raise DriveError(
                Status.INVALID_NAMESPACE, f"There is no namespace {command.namespace}."
            )
        if command.opcode == Opcode.FLUSH:
            self.ssd.flush()
        elif command.opcode == Opcode.RELEASE:
            self.engine.registers.release()
        else:
            matches = awaited == (command.opcode, command.lba)
            self._transfer(queue, command, metadata if matches else None)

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
            self._announced[queue] = (command.opcode, command.lba - half), announced


def _parsed(content: bytes) -> Metadata | None:
    """Anything without the magic bytes is the host's own."""
    try:
        return Metadata.from_bytes(content) if content.startswith(MAGIC) else None
    except InputError as error:
        raise DriveError(Status.INVALID_METADATA, str(error)) from None
