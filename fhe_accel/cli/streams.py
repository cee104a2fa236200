"""Results go to standard output, and everything else to standard error."""

import sys
from pathlib import Path

from .. import files
from ..errors import Error


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def deliver(text: str, path: Path | None = None) -> None:
    """Write a result in UTF-8, whatever the locale."""
    content = text.encode(errors="replace")
    if path is not None:
        files.write_bytes(path, content)
        return
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"Cannot write the result: {error.strerror}.") from None
