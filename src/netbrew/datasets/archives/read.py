"""Tar and zip files, told by their content and read once from start to end. A text file of samples may stand alone."""

import bz2
import io
import lzma
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast

from isal import igzip, isal_zlib

from netbrew.datasets.archives import tar
from netbrew.datasets.archives.listed_files import lists_images
from netbrew.datasets.archives.members import Gate, Member
from netbrew.datasets.readers.text_rows import HEAD_BYTES, has_rows

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": igzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x50\x2a\x4d\x18": zstd.open,  # as pzstd begins
}
_BAD_GZIP = cast(type[Exception], isal_zlib.error)  # its stub calls it an instance
DAMAGE = (EOFError, OSError, _BAD_GZIP, zlib.error, lzma.LZMAError, zstd.ZstdError, tar.Damaged, zipfile.BadZipFile)
_ZIP_MAGIC, _TAR_MAGIC_AT = (b"PK\3\4", b"PK\5\6"), 257
ARCHIVE_HEAD_BYTES = 512
_LONE_NAME = "samples.txt"  # not its own, as the same content must give the same source
_CHUNK = 2**20
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


def is_archive(head: bytes) -> bool:
    """By a file's first `ARCHIVE_HEAD_BYTES`."""
    return head.startswith((*_ZIP_MAGIC, *_DECOMPRESSORS)) or head.startswith(b"ustar", _TAR_MAGIC_AT)


@contextmanager
def read_archive(file: IO[bytes], gate: Gate) -> Iterator[Iterator[Member]]:
    """The archive's files. Damage that shows while they are being read becomes a DataError."""
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    if not start:
        raise gate.refusal("the file is empty")
    try:
        if start.startswith(_ZIP_MAGIC):
            yield _zip_members(file, gate)
        else:
            decompress = next((opener for magic, opener in _DECOMPRESSORS.items() if start.startswith(magic)), None)
            stream = io.BufferedReader(decompress(file), _CHUNK) if decompress else file
            head = stream.read(HEAD_BYTES)
            stream.seek(0)
            if lists_images(head):
                raise gate.refusal("it only lists images; give a folder or an archive that holds both it and them")
            yield _lone_text(stream, gate) if b"\0" not in head and has_rows(head) else tar.tar_members(stream, gate)
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno:  # the disk's fault, not the archive's
            raise
        raise gate.refusal(f"the archive is cut off or damaged ({error}); copy or pack it again") from error


def _lone_text(stream: IO[bytes], gate: Gate) -> Iterator[Member]:
    gate.is_one_file, size = True, 0
    while chunk := stream.read(_CHUNK):
        gate.count(size=len(chunk))
        size += len(chunk)
    stream.seek(0)
    yield Member(_LONE_NAME, size, stream.read)


def _zip_members(file: IO[bytes], gate: Gate) -> Iterator[Member]:
    try:
        with zipfile.ZipFile(file) as archive:
            # The directory comes first, so a zip that is too large is refused before any of it is unpacked.
            entries = [(entry, _admit(entry, gate)) for entry in archive.infolist()]
            for entry, name in entries:
                if name is None or entry.filename.endswith(("/", "\\")):
                    continue
                if stat.S_IFMT(entry.external_attr >> 16) in (stat.S_IFLNK, stat.S_IFBLK, stat.S_IFCHR):
                    gate.on_link(name)
                    continue
                if entry.flag_bits & _ENCRYPTED_FLAG:
                    raise gate.refusal("the archive has a password; pack it again without one")
                if entry.header_offset < 0:
                    raise zipfile.BadZipFile("its start is missing")
                with archive.open(entry) as content:
                    yield Member(name, entry.file_size, content.read)
    except NotImplementedError as error:
        raise gate.refusal(f"this kind of zip cannot be read ({error}); pack it again with Deflate") from error
    except UnicodeDecodeError as error:
        raise zipfile.BadZipFile("a name is not the UTF-8 that it claims to be") from error


def _admit(entry: zipfile.ZipInfo, gate: Gate) -> str | None:
    if entry.flag_bits & _UTF8_FLAG or entry.filename != entry.orig_filename:
        return gate.admit(entry.filename, entry.file_size, is_unicode=True)
    # macOS writes UTF-8 without the flag.
    return gate.admit(entry.filename.encode("cp437").decode("utf-8", "surrogateescape"), entry.file_size)
