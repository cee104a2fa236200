"""How large a table may be. A small file can stand for a huge one, so readers ask early."""

from ..errors import InputError

MAX_BYTES = 1 << 30
MAX_ROWS = 1 << 24
MAX_CELLS = 1 << 27


def check_size(name: str, *, unpacked: int = 0, rows: int = 0, cells: int = 0) -> None:
    if unpacked > MAX_BYTES:
        raise InputError(f"{name} is too large: it unpacks to over {MAX_BYTES:,} bytes.")
    if rows > MAX_ROWS:
        raise InputError(f"{name} is too large: it has over {MAX_ROWS:,} rows.")
    if cells > MAX_CELLS:
        raise InputError(
            f"{name} is too large: its rows and columns span over {MAX_CELLS:,} cells."
        )
