"""Label files, and how a source's classes find their place among labels that exist already."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from natsort import natsorted

from netbrew.errors import DataError, Origin


def natural_order(names: Iterable[str]) -> tuple[str, ...]:
    """`2` before `10`, in any locale. Names that natsort finds equal, such as `01` and `1`, go by their characters."""
    return tuple(natsorted(sorted(names)))


def text_lines(data: bytes, origin: Origin) -> list[str]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError("the text is not UTF-8; save it as UTF-8", Origin(origin.file, line)) from error
    if "\0" in text:
        raise DataError("the text has NUL characters, as UTF-16 does; save it as UTF-8", origin)
    return re.split(r"\r*\n|\r", unicodedata.normalize("NFC", text))


def read_labels(data: bytes, file: str) -> tuple[str, ...]:
    """A label a line, in the file's order. Where every line also gives its own index, that is not part of the label."""
    lines = [(number, line.strip()) for number, line in enumerate(text_lines(data, Origin(file)), 1) if line.strip()]
    if not lines:
        raise DataError("the file has no labels; write one on each line", Origin(file))
    labels = _without_indices([line for _, line in lines])
    first_lines: dict[str, int] = {}
    unique: list[str] = []
    for (number, _), label in zip(lines, labels, strict=True):
        # ImageNet has two cranes and two maillots. Each output still needs a name of its own.
        unique.append(label if first_lines.setdefault(label, number) == number else f"{label} ({len(unique)})")
    return tuple(unique)


def _without_indices(lines: list[str]) -> list[str]:
    matches = [re.fullmatch(rf"{index}(?:\s*[:,;]\s*|\s+)(\S.*)", line) for index, line in enumerate(lines)]
    return [match[1] for match in matches if match] if all(matches) else lines


def indices_among(labels: Sequence[str], classes: Sequence[str], *, by_number: bool) -> list[int]:
    """Where each class stands among the labels, or -1."""
    if by_number:
        return [int(name) if int(name) < len(labels) else -1 for name in classes]
    places = {label: index for index, label in enumerate(labels)}
    # DIGITS writes the folder blue_jay as "blue jay", and ImageNet's label for n01440764 is "n01440764 tench".
    for label in sorted(set(labels) - set(classes)):
        synset = re.match(r"n\d{8}(?= )", label)
        places.setdefault(synset[0] if synset else label.replace(" ", "_"), places[label])
    return [places.get(name, -1) for name in classes]
