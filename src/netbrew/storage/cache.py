"""A bounded folder of files that can be made again: downloaded blobs and decoded pixels."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


class FileCache:
    """Shared by the processes of one machine. The least recently used files go first."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder = folder
        self.max_bytes = max_bytes

    def path(self, key: str, make: Callable[[Path], None]) -> Path:
        """The file for `key`, which `make` writes if it is not there. Open it at once: it may be evicted."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / hashlib.sha256(key.encode()).hexdigest()
        with FileLock(path.with_suffix(".lock")):
            if path.exists():
                os.utime(path)
                return path
            partial = path.with_suffix(".partial")
            try:
                make(partial)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            self._evict()
        return path

    def _evict(self) -> None:
        entries = []
        for path in self.folder.iterdir():
            if path.suffix != ".lock":
                with suppress(FileNotFoundError):
                    entries.append((path.stat(), path))
        excess = sum(stat.st_size for stat, _ in entries) - self.max_bytes
        for stat, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
            if excess <= 0:
                return
            # A locked entry is being written or handed out.
            with suppress(Timeout), FileLock(path.with_suffix(".lock"), timeout=0):
                path.unlink(missing_ok=True)
                excess -= stat.st_size
