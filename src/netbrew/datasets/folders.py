"""The layout in which an image's folder is its class."""

from collections import defaultdict
from collections.abc import Iterable

from netbrew.datasets.labelling import Labelling, side_named, some
from netbrew.datasets.records import Side

Tree = dict[tuple[str, ...], list[int]]
"""The entries that lie directly in each folder."""


def label_by_folder(images: Iterable[tuple[int, str]]) -> Labelling:
    by_folder = defaultdict(list)
    for entry, name in images:
        by_folder[name.rpartition("/")[0]].append(entry)
    tree, wrappers = _unwrap({tuple(filter(None, folder.split("/"))): found for folder, found in by_folder.items()})
    branches = _branches(tree)
    result = Labelling("class folders", left_out="not in a class folder")
    if sides := _side_folders(branches):
        result.layout += f" under {', '.join(f'{name}/' for name in sides)}"
        result.left_out = "not in a class folder of the training, validation or test side"
        for name, side in sides.items():
            _add_classes(result, _branches(_unwrap(branches[name])[0]), side)
    else:
        _add_classes(result, branches, Side.OPEN)
    if wrappers:
        result.layout += f", inside {'/'.join(wrappers)}/"
    return result


def _add_classes(result: Labelling, classes: dict[str, Tree], side: Side) -> None:
    for label, tree in classes.items():
        for entries in tree.values():
            for entry in entries:
                result.add(entry, label, side)
    if nested := [f"{label}/{min(filter(None, tree))[0]}" for label, tree in classes.items() if any(tree)]:
        result.warnings.append(f"Folders inside class folders were not taken as classes of their own: {some(nested)}.")


def _branches(tree: Tree) -> dict[str, Tree]:
    branches: dict[str, Tree] = defaultdict(dict)
    for folder in sorted(filter(None, tree)):
        branches[folder[0]][folder[1:]] = tree[folder]
    return dict(branches)


def _holds_folders(tree: Tree) -> bool:
    """Whether most of the images lie deeper. A stray preview beside the class folders changes nothing."""
    return 2 * len(tree.get((), ())) < sum(map(len, tree.values()))


def _unwrap(tree: Tree) -> tuple[Tree, list[str]]:
    wrappers = []
    while len(branches := _branches(tree)) == 1:
        [(name, inside)] = branches.items()
        if not _holds_folders(inside):
            break
        tree = inside
        wrappers.append(name)
    return tree, wrappers


def _side_folders(branches: dict[str, Tree]) -> dict[str, Side]:
    """Empty unless the top folders are sides. A `train` that holds images itself, beside `car`, is a class."""
    named = {name: side for name in branches if (side := side_named(name))}
    sides = {name: side for name, side in named.items() if _holds_folders(branches[name])}
    return sides if sides and len(named) > 1 else {}
