"""Immutable blobs in a folder or an S3 bucket. A blob is either whole or absent."""

import hashlib
import os
import uuid
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from netbrew.storage.cache import FileCache

MARKS = "installations"  # has a blob for each database that has written to the store


def filesystem(url: str) -> tuple[Any, str]:
    """The fsspec file system of a path or URL, and the path within it."""
    # s3fs's listing cache hides objects that another process has written since.
    options = {"use_listings_cache": False} if url.startswith("s3://") else {}
    fs, path = fsspec.core.url_to_fs(url, **options)
    return fs, path


def key_of(area: str, data: bytes) -> str:
    return f"{area}/{hashlib.sha256(data).hexdigest()}"


class BlobStore:
    def __init__(self, url: str, cache: FileCache, installation: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.cache = cache
        self.fs, self._root = filesystem(self.url)
        self._is_local = isinstance(self.fs, LocalFileSystem)
        self._mark = f"{MARKS}/{installation}" if installation else None

    def leave_mark(self) -> None:
        """Before any write, so that clean-up can tell whether one database knows all that is needed here."""
        if self._mark and not self.exists(self._mark):
            self._write(self._mark, b"A netbrew database with this id has written to this store.\n")
        self._mark = None

    def path(self, key: str) -> str:
        """Where `key` is within `fs`."""
        return f"{self._root}/{key}"

    def exists(self, key: str) -> bool:
        return bool(self.fs.isfile(self.path(key)))

    def get(self, key: str, start: int | None = None, end: int | None = None) -> bytes:
        """A blob, or a range of its bytes. Raises FileNotFoundError."""
        data: bytes = self.fs.cat_file(self.path(key), start=start, end=end)
        return data

    def put(self, key: str, data: bytes) -> None:
        self.leave_mark()
        self._write(key, data)

    def _write(self, key: str, data: bytes) -> None:
        if self._is_local:
            write_atomically(Path(self.path(key)), data)
        else:
            # Not `open`: s3fs publishes a half-written object when its block is left by an exception.
            self.fs.pipe_file(self.path(key), data)

    def add(self, area: str, data: bytes) -> str:
        """Store `data` under its own hash, once, and return its key."""
        key = key_of(area, data)
        self.leave_mark()  # a blob that is there already is needed all the same
        if not self.exists(key):
            self.put(key, data)
        return key

    def delete(self, key: str) -> None:
        if self.exists(key):
            self.fs.rm_file(self.path(key))

    def local_path(self, key: str) -> Path:
        """The blob as a file on this machine, to be opened at once and never written."""
        if self._is_local:
            return Path(self.path(key))
        return self.cache.path(f"{self.url}/{key}", lambda target: self.fs.get_file(self.path(key), str(target)))


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
