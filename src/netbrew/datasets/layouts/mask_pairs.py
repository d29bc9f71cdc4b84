"""Tell masks from photographs, by what they hold and what they are called, and find each mask's image."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from netbrew.datasets.archives.spool import IMAGE_NAME, Spool
from netbrew.datasets.layouts.base import (
    IMAGE_FOLDER,
    IMAGE_WORDS,
    MASK_FOLDER,
    MASK_WORDS,
    Images,
    says_only_images,
    split_along,
    split_named,
    words_apart,
)
from netbrew.datasets.layouts.mask_content import Content, content_of, is_too_dark_to_see

_MASK_TAG = re.compile(rf"[\W_]*(?:{MASK_WORDS}|seg(?:mentation)?|truth|lbl)[\W_\d]*")
_USUAL_TAG = rf"{IMAGE_WORDS}|{MASK_WORDS}|seg(?:mentation)?|truth|lbl|lab|sat|rgb"
_IS_USUAL_TAG = re.compile(rf"[\W_]*(?:{_USUAL_TAG})[\W_\d]*|[\W_][lm]")
_SUFFIX_START = re.compile(
    rf"(?<![\s_.-])(?:[\s_.-]++(?=\d*[a-z])|(?=(?:{_USUAL_TAG})$))|(?<=[\d)])(?=[a-z]+$)|^(?=\D+$)"
)
_PREFIX = re.compile(r"[a-z]+[\s_.-]*(?=.)")
_PREVIEW = re.compile(r"(?<![a-z])(?:vi[sz]|visuali[sz](?:ations?|ed)|overlays?|previews?|thumb(?:nail)?s?)(?![a-z])")
_HINTS_AT_MASKS = re.compile(r"mask|label|annot|seg|truth|target|matte|trimap|manual|binary", re.IGNORECASE)
_FIRST_NUMBER = re.compile(r"\D*0*[01]\D*")
_NUMBERED = re.compile(r"[a-zA-Z]*[ _.-]*([0-9]+)\.[a-zA-Z]+")
_FILES_PROBED, _FILES_A_SERIES = 48, 5


@dataclass
class Pairing:
    sets: dict[str, dict[int, int]] = field(default_factory=dict)
    """The mask of each image, in each set of masks. A set goes by its paths, as in `masks/*_gt.png`."""
    lone_masks: list[int] = field(default_factory=list)
    previews: list[int] = field(default_factory=list)
    """Pictures of the masks, made to be looked at."""
    second_images: list[int] = field(default_factory=list)
    """Further images of the name of one that has a mask, such as its depth map."""
    are_doubtful: bool = False
    """The files are named as masks, but look like photographs."""
    may_be_drawings: bool = False
    """Nothing speaks for masks but that they are flat, and counted through as the photographs of another folder are."""

    @property
    def files(self) -> set[int]:
        """All that are not photographs."""
        return {*(mask for masks in self.sets.values() for mask in masks.values()), *self.lone_masks, *self.previews}

    @property
    def images(self) -> set[int]:
        return {image for masks in self.sets.values() for image in masks}


class _File(NamedTuple):
    entry: int
    folder: str
    stem: str
    extension: str
    prefix: str = ""
    suffix: str = ""
    """Tags, which many names share."""


def pair_up(spool: Spool, images: Images) -> Pairing | None:
    """None unless some files are masks, and so many of their names fit images that it cannot be chance."""
    content = cache(lambda entry: content_of(spool, entry))
    if not _may_have_masks(spool, images, content) or _are_numbered_apart(images):
        return None
    series = defaultdict(list)
    for file in _with_tags(images):
        series[file.folder, file.prefix, file.suffix, file.extension].append(file)
    result = Pairing()
    masks, photos = _tell_apart(list(series.values()), content, result)
    if not masks:
        return None
    _match(spool, masks, photos, result)
    paired = result.images
    return result if paired and len(paired) >= min(len(photos) - len(paired), len(result.lone_masks)) else None


def _may_have_masks(spool: Spool, images: Images, content: Callable[[int], Content]) -> bool:
    """Judged by the folders' names and a sample, so that a large dataset of classes costs next to nothing."""
    if any(_folder_kind(folder) is MASK_FOLDER for folder in {name.rpartition("/")[0] for _, name in images}):
        return True
    hashes = spool.rows["look"][[entry for entry, _ in images]]
    sample = [images[at] for at in hashes.argsort()[:: max(1, len(images) // _FILES_PROBED)].tolist()]
    if any(_MASK_TAG.fullmatch(tag) for _, name in sample for tag in _tags(_parts(0, name).stem)):
        return True
    found = Counter(content(entry) for entry, _ in sample)
    return min(found[Content.MASK] + found[Content.BLANK], found[Content.PHOTO]) >= len(sample) / 10


def _are_numbered_apart(images: Images) -> bool:
    """Whether each name ends in a number of its own, so that no two can pair."""
    numbers = {found[1] for _, name in images if (found := _NUMBERED.fullmatch(name, name.rfind("/") + 1))}
    return len(numbers) == len(images)


def _parts(entry: int, name: str) -> _File:
    folder, _, base = name.rpartition("/")
    stem, dot, extension = base.casefold().rpartition(".")
    return (
        _File(entry, folder, IMAGE_NAME.sub("", stem), dot + extension) if dot else _File(entry, folder, extension, "")
    )


def _suffixes(stem: str) -> list[str]:
    """The ends of a name that could be a tag, the longest first."""
    return [stem[found.start() :] for found in _SUFFIX_START.finditer(stem)][-3:]


def _tags(stem: str) -> list[str]:
    return [*_suffixes(stem), *_PREFIX.findall(stem)[:1]]


def _with_tags(images: Images) -> list[_File]:
    files = [_parts(entry, name) for entry, name in sorted(images, key=lambda image: image[1])]
    prefixes = [found[0] if (found := _PREFIX.match(file.stem)) else "" for file in files]
    suffixes = [_suffixes(file.stem) for file in files]
    # In `owl.jpg` and `owl.png`, `owl` is no tag: one is shared by files of a kind.
    counts = Counter(
        (tag, file.extension)
        for file, prefix, ends in zip(files, prefixes, suffixes, strict=True)
        for tag in {prefix, *ends}
    )
    least = max(3, len(files) / 20)

    def first_tag(tags: Iterable[str], file: _File) -> str:
        return next((tag for tag in tags if counts[tag, file.extension] >= least or _IS_USUAL_TAG.fullmatch(tag)), "")

    return [
        file._replace(prefix=first_tag([prefix], file), suffix=first_tag(ends, file))
        for file, prefix, ends in zip(files, prefixes, suffixes, strict=True)
    ]


def _tell_apart(
    all_series: list[list[_File]], content: Callable[[int], Content], result: Pairing
) -> tuple[list[list[_File]], list[_File]]:
    """The series of masks, and the photographs. A series is the files of one folder, tag and type."""
    named, flat, doubtful, photos = (list[list[_File]]() for _ in range(4))
    for series in all_series:
        first = series[0]
        sample = series[:: max(1, len(series) // _FILES_A_SERIES)][:_FILES_A_SERIES]
        found = Counter(content(file.entry) for file in sample)
        has_tag = any(map(_MASK_TAG.fullmatch, [first.prefix, *_suffixes(first.suffix)]))
        if _PREVIEW.search(f"{words_apart(first.folder.rpartition('/')[2]).casefold()} {first.suffix}"):
            result.previews += [file.entry for file in series]
        elif has_tag or _folder_kind(first.folder) is MASK_FOLDER:
            (doubtful if 2 * found[Content.PHOTO] > len(sample) else named).append(series)
        else:
            is_flat = 2 * (found[Content.MASK] + found[Content.BLANK]) > len(sample)
            (flat if is_flat else photos).append(series)
    if not named and all(content(file.entry) is Content.BLANK for series in flat for file in series):
        photos, flat = photos + flat, []
    folders = {series[0].folder for series in photos}
    if not named and not flat and any(_folder_kind(each) is IMAGE_FOLDER or _names_no_class(each) for each in folders):
        named, doubtful, result.are_doubtful = doubtful, [], True
    # Drawings and rendered shapes are as flat as masks are.
    for series in flat:
        is_named_image = _folder_kind(series[0].folder) is IMAGE_FOLDER and series[0].folder not in folders
        (photos if is_named_image or not (folders or doubtful) else named).append(series)
    return named, [file for series in photos + doubtful for file in series]


def _match(spool: Spool, masks: list[list[_File]], photos: list[_File], result: Pairing) -> None:
    words = cache(_words)
    shared = {word for file in photos for word in words(file.folder)} & {
        word for series in masks for word in words(series[0].folder)
    }
    place = cache(lambda folder: tuple(word for word in words(folder) if word in shared))
    split = cache(lambda folder: split_along(words_apart(folder)))
    index: dict[Hashable, list[_File]] = defaultdict(list)
    for file in photos:
        for level, core in enumerate(_cores(file)):
            index[level, core, place(file.folder)].append(file)
            index[level, core, None].append(file)

    def find(mask: _File, level: int) -> _File | None:
        cores = _without_any_tag(mask.stem) if level == 0 else [_cores(mask)[level]]
        for where in (place(mask.folder), None):
            for core in cores:
                found = index.get((level, core, where), [])
                if 1 < len(found) <= 4 and where is not None:
                    best = [file for file in found if file.folder == mask.folder]
                    best = best or [file for file in found if _folder_kind(file.folder) is IMAGE_FOLDER]
                    if len(best) == 1:
                        result.second_images += [file.entry for file in found if file is not best[0]]
                        return best[0]
                if found:
                    splits = {split(found[0].folder), split(mask.folder)}
                    return found[0] if len(found) == 1 and (len(splits) == 1 or not all(splits)) else None
        return None

    sizes, could_be_chance = spool.rows[["height", "width"]], []
    for series in masks:
        # One rule for a whole series, or a mask whose image is missing would take another's.
        pairs: list[tuple[_File, _File]] = []
        for level in range(3):
            if 2 * len(pairs) < len(series):
                pairs = max(pairs, [(image, mask) for mask in series if (image := find(mask, level))], key=len)
        is_named = _folder_kind(series[0].folder) is MASK_FOLDER or _MASK_TAG.search(series[0].suffix)
        if not is_named and 2 * sum(sizes[image.entry] == sizes[mask.entry] for image, mask in pairs) <= len(pairs):
            pairs = []
        could_be_chance += [not is_named and _could_be_chance(spool, pairs)] if pairs else []
        taken = set()
        for image, mask in pairs:
            masks_of_set = result.sets.setdefault(_set_name(image, mask), {})
            if masks_of_set.setdefault(image.entry, mask.entry) == mask.entry:
                taken.add(mask.entry)
        result.lone_masks += [mask.entry for mask in series if mask.entry not in taken]
    result.may_be_drawings = bool(could_be_chance) and all(could_be_chance)


def _could_be_chance(spool: Spool, pairs: list[tuple[_File, _File]]) -> bool:
    """Whether two class folders that each count their files from 1 would pair just as well."""
    image, mask = pairs[0]
    own_folders = " ".join(part for part in mask.folder.split("/") if part not in image.folder.split("/"))
    if not own_folders or _names_no_class(image.folder) or _HINTS_AT_MASKS.search(f"{own_folders} {mask.stem}"):
        return False
    tag = mask.suffix.strip(" _.-")
    if image.stem != mask.stem and (image.stem in mask.stem or tag not in own_folders.casefold()):
        return False  # a mask's tag, and not the name of a class as in `sketch/1_sketch.png`
    stems = [each.stem for _, each in pairs]
    if not (all(map(str.isdecimal, stems)) or any(map(_FIRST_NUMBER.fullmatch, stems))):
        return False
    return not any(is_too_dark_to_see(spool, each.entry) for _, each in pairs[:_FILES_A_SERIES])


def _names_no_class(folder: str) -> bool:
    """As `images` and `train` do. But `photo` and `real_images` may be classes."""
    name = folder.rpartition("/")[2]
    return bool(split_named(name) or (_folder_kind(name) is IMAGE_FOLDER and says_only_images(name)))


def _cores(file: _File) -> tuple[str, str, str]:
    """A name whole, without its suffix, and without its prefix too."""
    bare = file.stem.removesuffix(file.suffix)
    return file.stem, bare, bare.removeprefix(file.prefix)


def _without_any_tag(stem: str) -> list[str]:
    shorter = [stem.removesuffix(suffix) for suffix in reversed(_suffixes(stem))]
    return [stem, *filter(None, shorter), *([stem[found.end() :]] if (found := _PREFIX.match(stem)) else [])]


def _set_name(image: _File, mask: _File) -> str:
    """What the mask's path has and its image's has not."""
    own = [part for part in mask.folder.split("/") if part not in image.folder.split("/")]
    tag = mask.stem.replace(image.stem, "*", 1) if image.stem in mask.stem else f"*{mask.suffix}"
    return "/".join([*own, tag + mask.extension])


def _words(folder: str) -> tuple[Hashable, ...]:
    words = re.findall(r"[^\W\d_]+|\d+", words_apart(folder).casefold())
    return tuple(split_named(word) or word for word in words)


def _folder_kind(folder: str) -> re.Pattern[str] | None:
    """What the innermost telling folder is said to hold."""
    for part in reversed(words_apart(folder).casefold().split("/")):
        kinds = [kind for kind in (IMAGE_FOLDER, MASK_FOLDER) if kind.search(part)]
        if len(kinds) == 1 or (kinds and _ends_as_masks(part)):
            return kinds[-1]
    return None


def _ends_as_masks(name: str) -> bool:
    """As `image_masks` and `label images` do, but not `images and masks`."""
    return bool(re.fullmatch(rf"(?:{IMAGE_WORDS})[\W_]+(?:{MASK_WORDS})|(?:{MASK_WORDS})[\W_]+images", name))
