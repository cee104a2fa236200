"""The host's memory as a controller reaches it: by address, and through PRP entries and lists."""

from .commands import PAGE_BYTES, Command, DriveError, Status

#: Runs of bytes, each an address and a length.
Buffer = list[tuple[int, int]]


class HostMemory:
    """Page 0 is not mapped, so a null pointer is an error."""

    def __init__(self, pages: int) -> None:
        self._content = bytearray((1 + pages) * PAGE_BYTES)
        self._next = PAGE_BYTES

    def allocate(self, pages: int) -> int:
        """The address of pages that nothing else was given."""
        self.check(self._next, pages * PAGE_BYTES)
        self._next += pages * PAGE_BYTES
        return self._next - pages * PAGE_BYTES

    def check(self, address: int, size: int) -> None:
        if not PAGE_BYTES <= address <= len(self._content) - size:
            raise DriveError(
                Status.DATA_TRANSFER_ERROR, f"The host has no {size:,} bytes at {address:#x}."
            )

    def read(self, address: int, size: int) -> bytes:
        self.check(address, size)
        return bytes(self._content[address : address + size])

    def write(self, address: int, content: bytes) -> None:
        self.check(address, len(content))
        self._content[address : address + len(content)] = content

    def gather(self, buffer: Buffer) -> bytes:
        return b"".join(self.read(*run) for run in buffer)

    def scatter(self, buffer: Buffer, content: bytes) -> None:
        start = 0
        for address, size in buffer:
            self.write(address, content[start : start + size])
            start += size

    def metadata_buffer(self, command: Command, size: int) -> Buffer:
        if not (size and command.metadata_pointer):
            return []
        if command.metadata_pointer % 4:
            raise DriveError(Status.INVALID_FIELD, "The metadata pointer is not dword aligned.")
        self.check(command.metadata_pointer, size)
        return [(command.metadata_pointer, size)]

    def data_buffer(self, command: Command, size: int) -> Buffer:
        """Where the command's `size` bytes lie, every one of them checked.

        PRP 1 may start inside a page. PRP 2 is the second page if there are two, and otherwise
        points to a list of pages, whose last entry in a page may point to a further list.
        """
        buffer = [(_aligned(command.prp1, 4), min(size, PAGE_BYTES - command.prp1 % PAGE_BYTES))]
        left, pointer = size - buffer[0][1], command.prp2
        is_listed = left > PAGE_BYTES
        while left:
            page = pointer
            if is_listed:
                page = int.from_bytes(self.read(_aligned(pointer, 8), 8), "little")
                pointer += 8
                if pointer % PAGE_BYTES == 0 and left > PAGE_BYTES:
                    pointer = _aligned(page, PAGE_BYTES)
                    continue
            buffer.append((_aligned(page, PAGE_BYTES), min(left, PAGE_BYTES)))
            left -= buffer[-1][1]
        for run in buffer:
            self.check(*run)
        return buffer


def _aligned(address: int, alignment: int) -> int:
    if address % alignment:
        raise DriveError(
            Status.PRP_OFFSET_INVALID, f"The PRP entry {address:#x} is no multiple of {alignment}."
        )
    return address
