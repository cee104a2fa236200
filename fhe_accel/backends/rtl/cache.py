"""The build cache, keyed by content and safe to share between processes."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs
from filelock import FileLock

from ... import progress
from ...errors import ToolError


def cache_folder() -> Path:
    chosen = os.environ.get("FHE_ACCEL_CACHE")
    return Path(chosen or platformdirs.user_cache_dir("fhe_accel")).absolute()


def cached(kind: str, inputs: Iterable[str], build: Callable[[Path], None], title: str) -> Path:
    """The folder that `build` fills. It runs only if no finished folder has the same inputs."""
    digest = hashlib.sha256()
    for text in inputs:
        digest.update(hashlib.sha256(text.encode()).digest())
    folder = cache_folder() / f"{kind}-{digest.hexdigest()[:24]}"
    if folder.is_dir():
        return folder
    # A killed process may leave its compiler running, so no two builds share a draft.
    draft = folder.with_suffix(f".draft-{secrets.token_hex(4)}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with progress.task(title), FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                try:
                    for stale in folder.parent.glob(f"{folder.name}.draft-*"):
                        shutil.rmtree(stale, ignore_errors=True)
                    draft.mkdir()
                    build(draft)
                    draft.rename(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except OSError as error:
        raise ToolError(
            f"Cannot build in {folder.parent}: {error}. Set FHE_ACCEL_CACHE to a writable folder."
        ) from None
    return folder
