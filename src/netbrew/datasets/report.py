"""A page that shows what is in a dataset."""

from dataclasses import dataclass

import numpy as np

from netbrew import pages
from netbrew.datasets import findings
from netbrew.datasets.dataset import Dataset
from netbrew.datasets.records import Array, Side
from netbrew.datasets.stored import positions_by_value

_THUMBNAIL_SIDE = 72
_CLASS_PICTURES, _PICTURES_A_CLASS = 200, 8
_SETS_SHOWN, _PICTURES_A_SET = 12, 4
_SKIPPED_SHOWN = 200
_SIDE_NAMES = {Side.TRAIN: "training", Side.TEST: "test", Side.VALIDATION: "validation"}


@dataclass(frozen=True)
class Picture:
    url: str
    path: str
    label: str
    side: str


@dataclass(frozen=True)
class Copies:
    """Sets of images that are the same, or nearly so."""

    anchor: str
    title: str
    explanation: str
    total: int
    shown: list[tuple[list[Picture], int]]
    """Some pictures of each set, and the size of the set."""


def render(dataset: Dataset) -> str:
    """One HTML file that needs no other."""
    summary = dataset.summary()
    each = min(_PICTURES_A_CLASS, max(1, _CLASS_PICTURES // len(dataset.labels)))
    examples = {
        dataset.labels[label]: [_picture(dataset, index) for index in members[:each].tolist()]
        for label, members in positions_by_value(dataset.all.targets)
        if label < _CLASS_PICTURES
    }
    return pages.render(
        "dataset.html",
        summary=summary,
        largest_class=max(1, *(count["train"] for count in summary["per_class"].values())),
        examples=examples,
        copies=[section for section in _copies(dataset) if section.total],
        skipped=summary["skipped"][:_SKIPPED_SHOWN],
    )


def _picture(dataset: Dataset, index: int) -> Picture:
    sample = dataset.samples[index]
    url = pages.thumbnail(dataset.all.image(index), _THUMBNAIL_SIDE)
    return Picture(url, dataset.all.path(index), dataset.labels[sample["label"]], _SIDE_NAMES[Side(sample["side"])])


def _copies(dataset: Dataset) -> list[Copies]:
    samples, looks = dataset.samples, dataset.images["look"]
    families = samples["family"]

    def section(anchor: str, title: str, explanation: str, kinds: Array, marked: Array, differing: Array) -> Copies:
        """Within a set, images that differ in `differing` come first, since they are what there is to see."""
        sets, shown = np.unique(kinds[marked]), []
        for kind in sets[:_SETS_SHOWN]:
            members = np.flatnonzero(kinds == kind)
            telling = members[np.unique(differing[members], return_index=True)[1]]
            chosen = [*telling.tolist(), *np.setdiff1d(members, telling).tolist()][:_PICTURES_A_SET]
            shown.append(([_picture(dataset, index) for index in chosen], len(members)))
        return Copies(anchor, title, explanation, len(sets), shown)

    return [
        section(
            "leaks",
            "Test images that are also in training",
            "Exactly or nearly. A model has seen these, so they flatter its score.",
            families,
            findings.leaking(samples, families),
            samples["side"],
        ),
        section(
            "conflicts",
            "Copies with conflicting labels",
            "Exact or near copies. One of the labels is probably wrong.",
            families,
            findings.disagreeing(families, samples["label"]),
            samples["label"],
        ),
        section(
            "duplicates",
            "Exact copies",
            "The same pixels. All of them are kept.",
            looks,
            findings.disagreeing(looks, np.arange(len(looks))),
            looks,
        ),
        section(
            "near-duplicates",
            "Near copies",
            "The same picture at another size or quality, or one very like it.",
            families,
            findings.disagreeing(families, looks),
            looks,
        ),
    ]
