"""Good images, and defects by kind: MVTec's layout, `good/` beside folders of defects, or good images alone."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from netbrew.datasets.archives.spool import Spool
from netbrew.datasets.label_order import natural_order
from netbrew.datasets.layouts.base import (
    Images,
    Labelling,
    is_batch,
    says_only_images,
    split_along,
    split_named,
    words_apart,
)
from netbrew.datasets.layouts.lists import label_by_table
from netbrew.datasets.layouts.survey import Survey
from netbrew.datasets.layouts.tables import Table
from netbrew.datasets.loading.decode_image import decode
from netbrew.datasets.versions.records import DEFECT_MASK, DEFECT_MASK_SIDE, Array, SplitName
from netbrew.errors import format_list
from netbrew.schemas.anomaly import GOOD

_GOOD_WORDS = {"good", "ok", "okay", "normal", "nominal", "pass", "passed", "healthy", "intact", "free", "flawless"}
_DEFECT_WORD = re.compile(
    r"bad|ng|nok|ko|abnormal|anomal.*|def|(?:defect|fault|fail|flaw|reject|damage|crack|scratch|dent|stain)"
    r"(?:s|y|ed|es|ive|ure)?|broken"
)
_NEGATIONS = {"no", "non", "not", "without"}
_MASK_FOLDER = re.compile(r"ground[\W_]?truths?|gt|masks?", re.IGNORECASE)
_MASK_SUFFIX = re.compile(r"[\W_](?:mask|gt)$", re.IGNORECASE)


def holds_defects(survey: Survey) -> bool:
    """Whether anomaly detection was asked for, or all that there is to train on is `train/good`, as in MVTec."""
    options = survey.options
    if options.problem or options.layout:
        return options.problem == "anomaly"
    paths = {name.rpartition("/")[0] for _, name in survey.images}
    folders = [path.split("/") for path in paths if not _in_mask_folder(f"{path}/")]
    training = [parts for parts in folders if split_along("/".join(parts)) == SplitName.TRAIN]
    if not training or not all(len(parts) > 1 and _verdict(parts[-1]) == GOOD for parts in training):
        return False
    if len({parts[-1].casefold() for parts in training}) > 1 or _label_tables(survey):
        return False
    survey.depends_on_project = True  # a classifier's project may be sent one class at a time
    return options.known_target is None and (len(folders) > len(training) or training[0][-1].casefold() == GOOD)


def label_defects(survey: Survey) -> Labelling:
    spool = survey.spool
    photos, masks = _photos_and_masks(survey)
    if tables := _label_tables(survey):
        result = label_by_table(spool, tables, survey.options)
        if result.label_sets is not None:
            raise spool.gate.refusal(f"the {result.layout} gives an image several labels; give each one kind of defect")
        kinds = _kinds(survey, [(label,) for label in result.labels], result.splits)
        found = list(zip(result.entries, kinds, result.splits, strict=True))
    else:
        result = Labelling("folders of good images and defects", left_out="in no folder of good images or of defects")
        splits = [split_along(name.rpartition("/")[0]) for _, name in photos]
        kinds = _kinds(survey, [tuple(name.split("/")[:-1]) for _, name in photos], splits)
        found = list(zip((entry for entry, _ in photos), kinds, splits, strict=True))

    # Without good test images of its own, a source gives some of its training images, to measure false rejects on.
    keeps_splits = any(kind == GOOD and split in (SplitName.TEST, SplitName.VALIDATION) for _, kind, split in found)
    result.entries, result.labels, result.splits = [], [], []
    for entry, kind, split in found:
        if kind:
            result.add(entry, kind, split if keeps_splits else SplitName.UNSET)
    if not result.entries:
        raise spool.gate.refusal("it has masks and no images; put the good images in a folder named good")
    if trained := sum(kind not in (GOOD, None) and split == SplitName.TRAIN for _, kind, split in found):
        result.warnings.append(f"Defects are only tested on, and that goes for the {trained:,} in the training split.")
    result.target, result.numbered, result.ordered = "defect", False, False
    result.classes = tuple(sorted(natural_order(set(result.labels)), key=lambda label: label != GOOD))
    defects = {entry for entry, label in zip(result.entries, result.labels, strict=True) if label != GOOD}
    masks = {image: mask for image, mask in masks.items() if image in defects and mask not in spool.faults}
    result.consulted.update(masks.values())
    result.arrays = partial(_mask_arrays, spool, masks)
    unused = {entry for entry, _ in survey.images} - {entry for entry, _ in photos} - spool.faults.keys()
    result.reasons |= dict.fromkeys(unused, "a mask that belongs to no defect") | survey.reasons
    result.warnings += survey.warnings
    result.depends_on_project = True
    return result


def _label_tables(survey: Survey) -> list[Table]:
    is_asked_for = survey.options.label_column or survey.options.layout == "table"
    if survey.options.layout and not is_asked_for:
        return []
    return [
        table
        for table in survey.tables
        if table.other_columns and not table.has_boxes and (is_asked_for or not survey.is_about_something_else(table))
    ]


def _kinds(survey: Survey, paths: Sequence[tuple[str, ...]], splits: Sequence[SplitName]) -> list[str | None]:
    """For each image, from the names of its folders: `GOOD`, a kind of defect, or None if they do not say."""
    known = set(survey.options.known_labels) - {GOOD}

    def verdict(name: str) -> str | None:
        return name if name in known else _verdict(name)

    def is_telling(name: str) -> bool:
        return bool(verdict(name)) or not (split_named(name) or says_only_images(name) or is_batch(name))

    # The folders that hold everything name the dataset, unless nothing below them tells its images apart.
    distinct = set(paths)
    levels = zip(*distinct, strict=False)
    shared = next((at for at, names in enumerate(levels) if len(set(names)) > 1), min(map(len, distinct), default=0))
    below = {path: [name for name in path[shared:] if is_telling(name)] for path in distinct}
    if not any(verdict(name) for names in below.values() for name in names):
        outer = [name for path in list(distinct)[:1] for name in path[:shared] if is_telling(name)][-1:]
        below = {path: [*filter(verdict, outer), *names] for path, names in below.items()}

    def kind(names: list[str]) -> str | None:
        said = next(filter(None, map(verdict, reversed(names))), None)
        return GOOD if said == GOOD else names[-1] if names else None

    kinds = {path: kind(names) for path, names in below.items()}
    found = [kinds[path] for path in paths]
    if GOOD in found:
        return [each or (GOOD if split == SplitName.TRAIN else None) for each, split in zip(found, splits, strict=True)]
    unclear = {names[-1] for names in below.values() if names and not any(map(verdict, names))}
    has_training = any(not each and split == SplitName.TRAIN for each, split in zip(found, splits, strict=True))
    if unclear and not has_training:
        raise survey.spool.gate.refusal(
            f"nothing says which of {format_list(sorted(set(filter(None, found))), 5)} are the good images; "
            "name their folder, or their label, good"
        )
    if unnamed := found.count(None):
        survey.warnings.append(f"No folder is named good, so {unnamed:,} images with no label were taken as good.")
    return [each or GOOD for each in found]


def _verdict(name: str) -> str | None:
    """`GOOD` for names such as `OK`, `defect-free` and `no_defect`, the name itself for a defect's, and else None."""
    words = set(re.findall("[a-z]+", words_apart(name).lower()))
    is_good, is_defect = bool(words & _GOOD_WORDS), any(map(_DEFECT_WORD.fullmatch, words))
    if not (is_good or is_defect):
        return None
    is_good = "free" in words or not is_defect
    return GOOD if is_good != bool(words & _NEGATIONS) else name


def _in_mask_folder(name: str) -> bool:
    return any(map(_MASK_FOLDER.fullmatch, name.split("/")[:-1]))


def _photos_and_masks(survey: Survey) -> tuple[Images, dict[int, int]]:
    """The images that are no masks, and the mask of each that has one."""
    photos = [image for image in survey.images if not _in_mask_folder(image[1])]
    if photos and len(photos) < len(survey.images):
        by_key = {_pairing_key(name): entry for entry, name in survey.images if _in_mask_folder(name)}
        masks = {
            entry: by_key[key]
            for entry, name in photos
            if split_along(name.rpartition("/")[0]) != SplitName.TRAIN and (key := _pairing_key(name)) in by_key
        }
        if masks or not survey.pairing:
            return photos, masks
    if not survey.pairing or survey.pairing.are_doubtful:
        return survey.images, {}
    return survey.photos, {image: mask for masks in survey.pairing.sets.values() for image, mask in masks.items()}


def _pairing_key(name: str) -> tuple[str, ...]:
    """The same for `test/crack/007.png` and `ground_truth/crack/007_mask.png`."""
    path = PurePosixPath(name.casefold())
    folders = (
        each
        for each in path.parts[:-1]
        if not (_MASK_FOLDER.fullmatch(each) or split_named(each) or says_only_images(each))
    )
    return *folders, _MASK_SUFFIX.sub("", path.stem)


def _mask_arrays(spool: Spool, masks: dict[int, int], entries: list[int]) -> dict[str, Array]:
    rows = [row for row, entry in enumerate(entries) if entry in masks]
    stored = np.zeros(len(rows), DEFECT_MASK)
    for at, row in enumerate(rows):
        values = np.atleast_3d(decode(spool.read(masks[entries[row]]), None).pixels).max(axis=2)
        # Half of the highest value suits masks of 0 and 1, of 0 and 255, and those with soft edges.
        marked = Image.fromarray(values > values.max() / 2).resize((DEFECT_MASK_SIDE,) * 2, Image.Resampling.NEAREST)
        stored[at] = row, np.packbits(np.asarray(marked))
    return {"defect_masks": stored}
