"""The stored records of sources and datasets. docs/reference/stored-formats.md describes their arrays and shards."""

from typing import Literal

from pydantic import Field

from netbrew.schemas.base import Schema
from netbrew.schemas.edits import LabelChange
from netbrew.schemas.options import ProblemName

VERSION = 1
"""What images with classes are stored as, so that their ids stay."""
PIXELS_VERSION = 2
"""Adds images with masks and images without labels."""
NODATA_VERSION = 3
"""Adds a source's `nodata`, images with several labels, and good images with defects."""
EDITS_VERSION = 3
"""Adds edits, labels that are no longer used, and erased images."""
NEWEST_VERSION = EDITS_VERSION

FROM_QUEUE = "labelling in the queue"
"""The `layout` of a source whose training images were chosen for their doubt, or labelled with a model's help."""

Target = Literal["class", "multilabel", "mask", "image", "defect"]
"""What a sample is to be mapped to. Another kind of target brings arrays of its own, with a row for each sample."""
PROBLEM_NAMES: dict[Target, ProblemName] = {
    "class": "classification",
    "multilabel": "multilabel",
    "mask": "segmentation",
    "defect": "anomaly",
    "image": "reconstruction",
}
"""As users write them."""


class Skipped(Schema):
    path: str
    reason: str


class Erasure(Schema):
    """Of a source whose manifest was written again, under its old id, to name shards and arrays without some images."""

    rows: tuple[int, ...]
    """Each holds a grey square now, so that positions in older records still hold."""
    images: tuple[str, ...]
    """The ids that they had."""


class SourceManifest(Schema):
    """One archive, folder or database, read and checked. Its id is a hash of all of this but `name`."""

    version: int = VERSION
    name: str
    """The file name under which it first arrived."""
    target: Target = "class"
    layout: str
    """How labels and sides were told, in words."""
    classes: tuple[str, ...]
    numbered: bool
    """The classes are bare indices: the source gave them no names."""
    ordered: bool
    """The order of the samples is the user's, and stands."""
    group_by: str | None
    nodata: int | None = Field(None, exclude_if=lambda value: value is None)
    """The value that its user said marks no data: in its masks if it has any, and else in its deep images."""
    shards: tuple[str, ...]
    arrays: dict[str, str]
    """The key of each .npy blob."""
    skipped: tuple[Skipped, ...]
    warnings: tuple[str, ...]
    erasure: Erasure | None = Field(None, exclude_if=lambda erasure: erasure is None)
    edition: int = Field(0, exclude_if=lambda edition: not edition)
    """Gives an archive another id, if it comes again after images were erased from its first source."""


class Upload(Schema):
    """One step in a dataset's growth."""

    data: str
    test: str | None
    test_share: float
    after_changes: int = Field(0, exclude_if=lambda count: not count)
    """How many changes of classes came before it."""


class Findings(Schema):
    duplicates: int
    """Images that have the pixels of another, not counting the first of each kind."""
    near_duplicates: int
    """Further images that are another one resized or saved again."""
    conflicts: int
    """Images that have an exact copy under another label."""
    leaks: int
    """Test images that have an exact copy in training."""
    near_leaks: int
    """Further test images that have a near copy there."""
    relabelled: int
    """Images to which the last upload gave another label."""
    known: int
    """Images of the last upload that the dataset had already."""


class DatasetManifest(Schema):
    """One version of a dataset. Its id is a hash of this record."""

    version: int = VERSION
    target: Target = "class"
    labels: tuple[str, ...]
    uploads: tuple[Upload, ...]
    sources: tuple[str, ...]
    arrays: dict[str, str]
    findings: Findings
    warnings: tuple[str, ...]
    all_labels: tuple[str, ...] = Field((), exclude_if=lambda labels: not labels)
    """With those that are no longer used, in their old places, if there are any. Images set aside index these."""
    label_changes: tuple[LabelChange, ...] = Field((), exclude_if=lambda changes: not changes)
    edits: int = Field(0, exclude_if=lambda count: not count)
    """How many of its project's edits it has."""
