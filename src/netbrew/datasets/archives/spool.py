"""A source's files, held on local disk until all have been seen: only then is it known what they mean."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import accumulate
from typing import IO, NamedTuple

import numpy as np

from netbrew.datasets.archives.members import Gate, Member
from netbrew.datasets.loading.decode_image import NotAnImage, TooManyPixels
from netbrew.datasets.loading.image_tasks import Sample, examine
from netbrew.datasets.loading.process_pool import map_on_all_cores
from netbrew.datasets.readers.text_rows import HEAD_BYTES, has_rows
from netbrew.datasets.versions.records import IMAGE, THUMBNAIL, Array, Encoding
from netbrew.errors import Origin

IMAGE_NAME = re.compile(
    r"\.(?:png|jpe?g|jpe|jfif|bmp|gif|p[bgpn]m|tiff?|webp|avif|jp2|hei[cf]|hif|dcm|dicom)$", re.IGNORECASE
)
_DATABASE_FILE = re.compile(r"(?:data|lock)\.mdb|\d{6,}\.(?:ldb|sst|log)|MANIFEST-\d+|CURRENT|LOCK|LOG|LOG\.old")
_BATCH_FILES, _BATCH_BYTES = 512, 2 * 2**20
_CHUNK = 8 * 2**20


class Extent(NamedTuple):
    """Bytes in a scratch file."""

    file: IO[bytes]
    offset: int
    size: int

    def read(self, start: int = 0, size: int | None = None) -> bytes:
        available = max(0, self.size - start)
        return os.pread(self.file.fileno(), available if size is None else min(size, available), self.offset + start)

    def chunks(self) -> Iterator[bytes]:
        return (self.read(start, _CHUNK) for start in range(0, self.size, _CHUNK))


class Spool:
    """Entries are numbered as they arrive. An entry is an image, sound or not, or some other file."""

    def __init__(
        self, gate: Gate, scratch: Callable[[], IO[bytes]], progress: Callable[[int], None] | None = None
    ) -> None:
        self.gate = gate
        self.names: list[str] = []
        self.faults: dict[int, str] = {}
        """Why an entry cannot be used."""
        self.others: set[int] = set()
        """The entries that never claimed to be images."""
        self.unpacked: set[int] = set()
        """Zips whose members are entries too."""
        self.database_files: dict[str, Extent] = {}
        self._scratch, self._progress = scratch, progress
        self._files = ExitStack()
        self._file = self._files.enter_context(scratch())
        self._offsets: list[int] = []
        self._sizes: list[int] = []
        self._long_texts: dict[int, Extent] = {}
        self._rows, self._sketches = bytearray(), bytearray()  # these grow in place, as arrays cannot

    def close(self) -> None:
        self._files.close()

    @property
    def rows(self) -> Array:
        return np.frombuffer(self._rows, IMAGE)

    @property
    def sketches(self) -> Array:
        return np.frombuffer(self._sketches, THUMBNAIL)

    def read(self, entry: int) -> bytes:
        if entry in self._long_texts:
            return self._long_texts[entry].read()
        return os.pread(self._file.fileno(), self._sizes[entry], self._offsets[entry])

    def extent(self, entry: int) -> Extent:
        return self._long_texts.get(entry) or Extent(self._file, self._offsets[entry], self._sizes[entry])

    def replace(self, entry: int, data: bytes) -> None:
        """Give an entry other bytes. Its row and its thumbnail stay."""
        self._offsets[entry], self._sizes[entry] = self._file.tell(), self._file.write(data)
        self._file.flush()

    def origin_of(self, entry: int) -> Origin:
        if self.gate.is_one_file:
            return self.gate.origin
        return Origin(f"{self.gate.folder.rstrip('/')}/{self.names[entry]}")

    def add_members(self, members: Iterable[Member]) -> None:
        self.add_samples(self._files_to_examine(members))

    def add_samples(self, samples: Iterable[tuple[str, Sample]], *, keep_channels: bool = False) -> None:
        work = partial(examine, max_pixels=self.gate.settings.max_pixels, keep_channels=keep_channels)
        done = len(self.names)
        with closing(map_on_all_cores(work, self._batches(samples))) as results:
            for rows, sketches, faults in results:
                self._rows += rows.tobytes()
                self._sketches += sketches.tobytes()
                for index, fault in faults.items():
                    name = self.names[done + index]
                    if isinstance(fault, TooManyPixels):
                        raise self.gate.refusal(f"{name}: {fault.cause}")
                    if isinstance(fault, NotAnImage) and not IMAGE_NAME.search(name):
                        self.others.add(done + index)
                    self.faults[done + index] = fault.cause
                done += len(rows)
                if self._progress:
                    self._progress(done)
        self._file.flush()

    def _batches(self, samples: Iterable[tuple[str, Sample]]) -> Iterator[list[Sample]]:
        batch, size = [], 0
        for name, sample in samples:
            self.names.append(name)
            batch.append(sample)
            size += len(sample[0])
            if len(batch) == _BATCH_FILES or size >= _BATCH_BYTES:
                yield self._written(batch)
                batch, size = [], 0
        if batch:
            yield self._written(batch)

    def _written(self, batch: list[Sample]) -> list[Sample]:
        sizes = [len(data) for data, _ in batch]
        self._offsets += accumulate(sizes[:-1], initial=self._file.tell())
        self._sizes += sizes
        self._file.write(b"".join([data for data, _ in batch]))
        return batch

    def _files_to_examine(self, members: Iterable[Member]) -> Iterator[tuple[str, Sample]]:
        limit, encoding = self.gate.settings.max_file_bytes, Encoding.FILE.value
        for member in members:
            if _DATABASE_FILE.fullmatch(member.name, member.name.rfind("/") + 1):
                # LMDB maps a whole file, so it needs one of its own.
                file = self._files.enter_context(self._scratch()) if member.name.endswith("data.mdb") else self._file
                self.database_files[member.name] = _copy(member, file)
                continue
            if member.size <= min(HEAD_BYTES, limit):
                yield member.name, (member.read(member.size), encoding)
                continue
            head = member.read(min(member.size, HEAD_BYTES))
            if member.size > HEAD_BYTES and has_rows(head):  # it is many samples, and is never in memory whole
                self._long_texts[len(self.names)] = _copy(member, self._file, head)
                yield member.name, (head, encoding)
            elif member.size > limit:
                raise self.gate.refusal(
                    f"{member.name} is larger than the {limit.human_readable()} that NETBREW_MAX_FILE_BYTES allows"
                )
            else:
                yield member.name, (head + member.read(member.size - len(head)), encoding)


def _copy(member: Member, file: IO[bytes], head: bytes = b"") -> Extent:
    """`head` is what has been read of it already."""
    offset = file.tell()
    for start in range(file.write(head), member.size, _CHUNK):
        file.write(member.read(min(_CHUNK, member.size - start)))
    file.flush()
    return Extent(file, offset, file.tell() - offset)
