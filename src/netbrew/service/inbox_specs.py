"""Which of an inbox's files are specs, and which of those leads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netbrew.errors import InputError, Origin, SpecError
from netbrew.formats.caffe.text import MAX_BYTES, is_solver
from netbrew.formats.contract import Source
from netbrew.formats.detect import front_end
from netbrew.formats.sources import open_source
from netbrew.service.inboxes import Entry
from netbrew.storage.user_files import read_user_file

_RECIPE_NAMES = ("recipe.yaml", "recipe.yml")
_TEXT_SUFFIXES = (".prototxt", ".pbtxt", ".prototxt.txt")
_CAFFE_SUFFIXES = (*_TEXT_SUFFIXES, ".caffemodel", ".solverstate", ".binaryproto")
_LEADING_SUFFIXES = (".cntk", ".config", ".yaml", ".yml", ".h5", ".hdf5", ".json")
SPEC_SUFFIXES = (*_CAFFE_SUFFIXES, *_LEADING_SUFFIXES, ".ndl", ".py", ".xml", ".npz", ".safetensors")
_NET_SUFFIXES, _MAX_NET_BYTES = (".h5", ".hdf5", ".json"), 2**30


class NotThereYet(InputError):
    """A file that a run needs has not arrived, and may yet."""


def is_recipe(name: str) -> bool:
    return name.lower() in _RECIPE_NAMES


def is_spec(name: str) -> bool:
    return name.lower().endswith(SPEC_SUFFIXES)


def awaits_a_solver(name: str) -> bool:
    return name.lower().endswith((*_CAFFE_SUFFIXES, ".ndl", ".cntk"))


def lone_solver(inbox: str, files: Sequence[Entry]) -> str | None:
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


def of_other_formats(inbox: str, files: Sequence[Entry], named: dict[str, Any]) -> dict[str, str]:
    """The one file that says how to train, or else the one net. A file that another of them names is neither."""
    sources = [
        source
        for file in files
        if file.name.lower().endswith(_LEADING_SUFFIXES) and not is_recipe(file.name) and file.size <= _MAX_NET_BYTES
        if f"{inbox}/{file.name}" not in named.values()
        if front_end((source := open_source(f"{inbox}/{file.name}", trusted=False)).data)
    ]
    opened: set[str] = set()
    leaders: dict[str, list[str]] = {"solver": [], "net": []}
    faults: dict[str, InputError] = {}
    for source in sources:
        front = front_end(source.data)
        assert front
        try:
            front.keep(noting := _noting(source, opened))
            says_how = not source.name.lower().endswith(_NET_SUFFIXES) and front.instructions(noting)
            leaders["solver" if says_how and says_how.keys.keys() - {"target"} else "net"].append(source.name)
        except InputError as error:
            faults[source.name] = error
    for key, names in leaders.items():
        names = sorted(name for name in names if name not in opened and key not in named)
        if len(names) > 1:
            listed = ", ".join(name.removeprefix(f"{inbox}/") for name in names)
            raise InputError(
                f"there are several {key}s ({listed}); name one as `{key}:` in a recipe.yaml", Origin(inbox)
            )
        if names:
            return {key: names[0]}
        for name in sorted(faults.keys() - opened) if "net" not in named else ():  # it may be the solver
            fault = faults[name]
            is_missing = fault.cause.startswith("there is no file")
            raise NotThereYet(fault.cause.partition("; ")[0], fault.origin) if is_missing else fault
    return {}


def _noting(source: Source, opened: set[str]) -> Source:
    def find(name: str) -> Source | None:
        if found := source.find(name):
            opened.add(found.name)
        return found and _noting(found, opened)

    return replace(source, find=find)
