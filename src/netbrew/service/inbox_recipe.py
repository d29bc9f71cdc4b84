"""The train options that an inbox's files give: a recipe.yaml, a solver, or both."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml
from yaml.reader import ReaderError

from netbrew.errors import InputError, Origin, SpecError
from netbrew.formats.caffe.text import MAX_BYTES, is_solver
from netbrew.schemas.requests import TrainOptions
from netbrew.service.inboxes import Entry
from netbrew.storage.user_files import read_user_file
from netbrew.training.options import train_options

_RECIPE_NAMES = ("recipe.yaml", "recipe.yml")
_TEXT_SUFFIXES = (".prototxt", ".pbtxt", ".prototxt.txt")
_CAFFE_SUFFIXES = (*_TEXT_SUFFIXES, ".caffemodel", ".solverstate", ".binaryproto")
SPEC_SUFFIXES = (*_CAFFE_SUFFIXES, ".yaml", ".yml")
_FILE_KEYS = ("solver", "net", "weights", "snapshot")
_KEYS = (*_FILE_KEYS, "seed", "time_limit", "group_by", "set")
_MAX_RECIPE_BYTES = 2**16


class NotThereYet(InputError):
    """A file that a run needs has not arrived, and may yet."""


@dataclass(frozen=True)
class InboxOptions:
    options: TrainOptions
    recipe: Origin
    settings: dict[str, Origin]
    """Where each key under `set` stands."""

    def place_of(self, error: InputError) -> Origin:
        """An error in a setting names no file, and begins with its key."""
        return error.origin if error.file else self.settings.get(error.cause.split()[0].strip("'"), self.recipe)


def is_recipe(name: str) -> bool:
    return name.lower() in _RECIPE_NAMES


def is_spec(name: str) -> bool:
    return is_recipe(name) or name.lower().endswith(_CAFFE_SUFFIXES)


def inbox_options(inbox: str, files: Sequence[Entry]) -> InboxOptions:
    recipes = [file for file in files if is_recipe(file.name)]
    if len(recipes) > 1:
        raise InputError(f"{' and '.join(file.name for file in recipes)} are both recipes; keep one", Origin(inbox))
    keys, settings = _read_recipe(inbox, recipes[0], files) if recipes else ({}, {})
    if "solver" not in keys and (solver := _lone_solver(inbox, files)):
        keys["solver"] = solver
    return InboxOptions(train_options(**keys), Origin(f"{inbox}/{recipes[0].name}" if recipes else inbox), settings)


def _lone_solver(inbox: str, files: Sequence[Entry]) -> str | None:
    texts = [file.name for file in files if file.name.lower().endswith(_TEXT_SUFFIXES) and file.size <= MAX_BYTES]
    solvers, unreadable = [], []
    for name in texts:
        try:
            if is_solver(read_user_file(f"{inbox}/{name}"), f"{inbox}/{name}"):
                solvers.append(name)
        except SpecError as error:
            unreadable.append(error)
    if len(solvers) > 1:
        cause = f"there are several solvers ({', '.join(sorted(solvers))}); name one as `solver:` in a recipe.yaml"
        raise InputError(cause, Origin(inbox))
    if unreadable and not solvers:  # it may be the solver
        raise unreadable[0]
    return f"{inbox}/{solvers[0]}" if solvers else None


def _read_recipe(inbox: str, recipe: Entry, files: Sequence[Entry]) -> tuple[dict[str, Any], dict[str, Origin]]:
    file = f"{inbox}/{recipe.name}"
    if recipe.size > _MAX_RECIPE_BYTES:
        raise InputError(f"a recipe may have {_MAX_RECIPE_BYTES // 1024} KiB at most", Origin(file))
    root = _document(file)
    keys: dict[str, Any] = {}
    settings: dict[str, Origin] = {}
    for key, (origin, node) in (_mapping(root, file) if root else {}).items():
        if key not in _KEYS:
            advice = f"the keys are {', '.join(_KEYS)}, and one such as max_iter goes under set"
            raise InputError(f"{key!r} is unknown here; {advice}", origin)
        if _is_empty(node):
            continue
        if key == "set":
            pairs = _mapping(node, file)
            keys[key] = {name: _value(value, file) for name, (_, value) in pairs.items()}
            settings = {name: place for name, (place, _) in pairs.items()}
        else:
            text = _scalar(node, file)
            keys[key] = f"{inbox}/{_named(text, files, origin)}" if key in _FILE_KEYS else text
        _check(key, keys[key], origin)
    return keys, settings


def _document(file: str) -> yaml.Node | None:
    saved = read_user_file(file)
    data = re.sub(rb"\t|\xc2\xa0", b" ", saved)  # YAML takes neither a tab nor a no-break space for a space
    try:
        # Nodes, not values: they know their lines, and no tag or alias in them is ever followed.
        documents: list[yaml.Node] = [node for node in yaml.compose_all(data, yaml.SafeLoader) if not _is_empty(node)]
    except ReaderError as error:
        cause = "there is a byte here that is not UTF-8 text; save the file as UTF-8"
        raise InputError(cause, Origin(file, data.count(b"\n", 0, error.position) + 1)) from None
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or "it cannot be read"
        advice = "; indent with spaces, not tabs" if b"\n\t" in saved else ""
        raise InputError(
            f"this is not YAML: {problem}{advice}", Origin(file, mark.line + 1 if mark else None)
        ) from None
    if len(documents) > 1:
        raise InputError("a second recipe begins here, after `---`; keep one", _place(documents[1], file))
    return documents[0] if documents else None


def _check(key: str, value: Any, origin: Origin) -> None:
    try:
        re.compile(train_options(**{key: value}).group_by)
    except InputError as error:
        raise InputError(error.cause, origin) from None
    except re.error as error:
        raise InputError(f"group_by is not a regular expression: {error}", origin) from None


def _is_empty(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _place(node: yaml.Node, file: str) -> Origin:
    return Origin(file, node.start_mark.line + 1)


def _mapping(node: yaml.Node, file: str) -> dict[str, tuple[Origin, yaml.Node]]:
    if not isinstance(node, yaml.MappingNode):
        raise InputError("lines of `key: value` are needed here", _place(node, file))
    pairs = {}
    for name, value in node.value:
        key = _scalar(name, file).lower().replace("-", "_")
        if key in pairs:
            raise InputError(f"{key} is given twice; keep one", _place(name, file))
        pairs[key] = _place(name, file), value
    return pairs


def _value(node: yaml.Node, file: str) -> str | list[str]:
    """As text, which the recipe reads as it does `--set`. YAML itself takes 1e-3 for a word and 010 for eight."""
    return [_scalar(item, file) for item in node.value] if isinstance(node, yaml.SequenceNode) else _scalar(node, file)


def _scalar(node: yaml.Node, file: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise InputError("a single value is needed here", _place(node, file))
    return str(node.value).strip()


def _named(name: str, files: Sequence[Entry], origin: Origin) -> str:
    """Only a file that the inbox's own listing shows is ever opened."""
    path = posixpath.normpath(name.replace("\\", "/"))
    alike = [file.name for file in files if file.name.casefold() == path.casefold()]
    if alike:
        return path if path in alike else alike[0]
    if path.startswith(("/", "..", "~")) or ":" in path or not posixpath.splitext(path)[1]:
        raise InputError(f"{name!r} is not a file in this inbox, and a recipe here can name nothing else", origin)
    raise NotThereYet(f"there is no file {name!r} in the inbox", origin)
