"""The files of an archive or folder: their names, and what is refused or passed over."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from netbrew.datasets.settings import IngestSettings
from netbrew.errors import DataError, Origin

# Hidden names cover .DS_Store, ._x.png, .ipynb_checkpoints and .git.
_CLUTTER = re.compile(
    r"(?:^|/)(?:\.|(?:__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information)(?:/|$)"
    r"|(?:(?:eh)?thumbs\.db|desktop\.ini|Icon\r|[^/]*:Zone\.Identifier)$)",
    re.IGNORECASE,
)
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_ANY_EXPANSION_BELOW = 256 * 2**20


class Member(NamedTuple):
    name: str
    size: int
    read: Callable[[int], bytes]
    """Good until the next member is asked for."""


class Gate:
    """Every entry of one source passes through here, before its content is read."""

    def __init__(self, origin: Origin, settings: IngestSettings, packed_bytes: int | None = None) -> None:
        self.origin = origin
        self.settings = settings
        self.guessed_name: str | None = None
        self.is_one_file = False
        """The source is a text file, and no archive."""
        self.folder = str(origin.file)
        """What a message puts before a member's name."""
        self._packed_bytes = packed_bytes
        self._entries = self._bytes = 0

    def admit(self, raw_name: str, size: int) -> str | None:
        """An entry's name, tidied; None for clutter. Bytes that are not UTF-8 come as surrogate escapes."""
        self.count(entries=1, size=size)
        name = (raw_name if raw_name.isascii() else self._decoded(raw_name)).replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or (parts and _ABSOLUTE.match(name)):
            raise self.refusal(f"the member {name!r} points outside the archive; pack it again with relative paths")
        name = "/".join(parts)
        return None if not name or _CLUTTER.search(name) else name

    def count(self, *, entries: int = 0, size: int = 0) -> None:
        self._entries += entries
        self._bytes += size
        limits = self.settings
        if self._entries > limits.max_members:
            raise self.refusal(f"it has more than the {limits.max_members:,} members that NETBREW_MAX_MEMBERS allows")
        if self._bytes > limits.max_unpacked_bytes:
            limit = limits.max_unpacked_bytes.human_readable()
            raise self.refusal(f"it unpacks to more than the {limit} that NETBREW_MAX_UNPACKED_BYTES allows")
        if self._packed_bytes and self._bytes > max(_ANY_EXPANSION_BELOW, self._packed_bytes * limits.max_expansion):
            raise self.refusal(
                f"it unpacks to more than {limits.max_expansion} times its size, which NETBREW_MAX_EXPANSION forbids"
            )

    def refusal(self, cause: str) -> DataError:
        return DataError(cause, self.origin)

    def not_a_file(self, name: str) -> DataError:
        return self.refusal(
            f"the member {name!r} is a link or a device, and only plain files are read; "
            "`tar --dereference --hard-dereference` packs what links point to"
        )

    def _decoded(self, raw_name: str) -> str:
        parts = []
        for part in raw_name.split("/"):
            raw = part.encode("utf-8", "surrogateescape")
            try:
                parts.append(raw.decode())
            except UnicodeDecodeError:
                # No archive says which code page it used. DOS has its accented letters below 0xC0, Windows above.
                usual = "cp437" if any(0x80 <= byte < 0xC0 for byte in raw) else "cp1252"
                parts.append(raw.decode(self.settings.name_encoding or usual, "replace"))
                if not self.settings.name_encoding:
                    self.guessed_name = min(parts[-1], self.guessed_name or parts[-1])
        return unicodedata.normalize("NFC", "/".join(parts))
