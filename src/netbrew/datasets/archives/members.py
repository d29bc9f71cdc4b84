"""The files of an archive or folder: their names, and what is refused or passed over."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from netbrew.datasets.settings import IngestSettings
from netbrew.errors import DataError, Origin

# Hidden names cover .DS_Store, ._x.png, .ipynb_checkpoints and .git.
_CLUTTER = re.compile(
    r"(?:^|/)(?:\.|(?:__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|System Volume Information)(?:/|$)"
    r"|(?:(?:eh)?thumbs\.db|desktop\.ini|Icon\r|[^/]*:Zone\.Identifier)$)",
    re.IGNORECASE,
)
# Most names need no tidying, and are too short of dots and signs to be clutter.
_PLAIN_NAME = re.compile(r"(?:[a-zA-Z0-9][a-zA-Z0-9_-]*/)*[a-zA-Z0-9][a-zA-Z0-9_-]*\.(?:png|jpe?g|PNG|JPE?G)")
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_ANY_EXPANSION_BELOW = 256 * 2**20


def is_clutter(name: str) -> bool:
    """Whether this is a hidden file, or one that an operating system leaves behind."""
    return bool(_CLUTTER.search(name))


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
        self.on_link: Callable[[str], None] = self._refuse_link
        """Called with the name of an archive's link or device. If it returns, that member is passed over."""
        self._packed_bytes = packed_bytes
        self._entries = self._bytes = 0

    def admit(self, raw_name: str, size: int, *, is_unicode: bool = False) -> str | None:
        """An entry's name, tidied; None for clutter. Bytes that are not UTF-8 come as surrogate escapes.

        With `is_unicode`, the archive itself says how the name is encoded, and no code page is considered.
        """
        self.count(entries=1, size=size)
        if _PLAIN_NAME.fullmatch(raw_name):
            return raw_name
        name = raw_name if is_unicode or raw_name.isascii() else "/".join(map(self._decoded, raw_name.split("/")))
        name = unicodedata.normalize("NFC", name).replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or (parts and _ABSOLUTE.match(name)):
            raise self.refusal(f"the member {name!r} points outside the archive; pack it again with relative paths")
        name = "/".join(parts)
        return None if not name or is_clutter(name) else name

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

    def _refuse_link(self, name: str) -> None:
        raise self.not_a_file(name)

    def _decoded(self, part: str) -> str:
        raw, code_page = part.encode("utf-8", "surrogateescape"), self.settings.name_encoding
        try:
            text = raw.decode()
        except UnicodeDecodeError:
            # No archive says which code page it used. DOS has its accented letters below 0xC0, Windows above.
            usual = "cp437" if any(0x80 <= byte < 0xC0 for byte in raw) else "cp1252"
            text = raw.decode(code_page or usual, "replace")
            if not code_page:
                self.guessed_name = min(text, self.guessed_name or text)
            return text
        if code_page and not _is_native_text(text, code_page):
            with suppress(UnicodeDecodeError):
                return raw.decode(code_page)
        return text


def _is_native_text(text: str, code_page: str) -> bool:
    """Whether a name that reads as UTF-8 is in the script of the code page, which spells that in fewer bytes.

    Such a name really is UTF-8. A name in the code page that is valid UTF-8 by chance is not: GBK's 猫 reads as è.
    """
    try:
        return len(unicodedata.normalize("NFC", text).encode(code_page)) < len(text.encode())
    except UnicodeEncodeError:
        return False
