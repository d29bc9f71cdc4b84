"""Where each field of a prototxt stands. Protobuf's parser reads the values, but keeps no positions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from netbrew.errors import Origin, SpecError

MAX_NESTING = 16
MAX_FIELDS = 250_000

_TOKEN = re.compile(r"""\#.*|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[\w.+-]+|[\n{}<>\[\]]""")


@dataclass(slots=True)
class Field:
    """One value or block. Each element of a `[list]` is a field of its own."""

    name: str
    line: int
    start: int
    end: int = 0
    text: str = ""
    children: dict[str, list["Field"]] = field(default_factory=dict)

    def value_of(self, name: str) -> str | None:
        """A child's text as it was typed, without quotes."""
        return self.children[name][0].text.strip("\"'") if name in self.children else None

    def walk(self) -> Iterator["Field"]:
        for fields in self.children.values():
            for child in fields:
                yield child
                yield from child.walk()


def outline(text: str, file: str) -> Field:
    """The fields of `text` as a tree. Bad syntax gives a rough tree, and is left for the parser to report."""
    blocks = [Field("", 0, 0)]
    lists: list[str | None] = [None]  # for each open block, the field whose list is open in it
    named: Field | None = None  # a field that still waits for its value
    line, count = 1, 0
    for match in _TOKEN.finditer(text):
        token = match.group()
        if token == "\n":
            line += 1
        elif token[0] == "#":
            continue
        elif token == "[":
            lists[-1], named = named.name if named else None, None
        elif token == "]":
            lists[-1] = None
        elif token in "}>":
            if len(blocks) > 1:
                blocks.pop().end = match.end()
                lists.pop()
            named = None
        elif named is None and lists[-1] is None and token not in "{<":
            if token[0] not in "\"'":  # else the second half of "one " "string"
                named = Field(token, line, match.start())
        else:
            current, named = named or Field(lists[-1] or "", line, match.start()), None
            current.text = token
            count += 1
            if count > MAX_FIELDS:
                raise SpecError(f"a prototxt may have at most {MAX_FIELDS:,} fields", Origin(file, line))
            blocks[-1].children.setdefault(current.name, []).append(current)
            if token in "{<":
                blocks.append(current)
                lists.append(None)
                if len(blocks) > MAX_NESTING + 1:
                    cause = f"blocks are nested more than {MAX_NESTING} deep; is a closing brace missing?"
                    raise SpecError(cause, Origin(file, line))
    return blocks[0]
