"""Read one archive, folder or URL into the store."""

import errno
import hashlib
import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import astuple, replace
from functools import partial
from typing import IO

import numpy as np

from netbrew.datasets.archives.locations import Location
from netbrew.datasets.archives.spool import Spool
from netbrew.datasets.label_order import natural_order
from netbrew.datasets.layouts.base import Labelling, LayoutOptions, Masks
from netbrew.datasets.layouts.choose import choose_layout
from netbrew.datasets.loading.process_pool import map_in_threads
from netbrew.datasets.settings import ingest_settings
from netbrew.datasets.targets import TARGETS
from netbrew.datasets.versions import stored
from netbrew.datasets.versions.erasure import rows_holding
from netbrew.datasets.versions.image_ids import digests_of, ids_of
from netbrew.datasets.versions.records import AREA, MASK, TAG, Array
from netbrew.errors import InputError, NetbrewError, format_list
from netbrew.schemas.dataset import (
    NEWEST_VERSION,
    Erasure,
    Skipped,
    SourceManifest,
    Target,
)
from netbrew.storage.blobs import BlobStore

_RULES_VERSION = 2
"""Raise it when the same files would be read differently, so that no receipt of the old rules is believed."""


def ingest_source(
    store: BlobStore,
    location: str,
    *,
    progress: Callable[[int], None] | None = None,
    group_by: str | None = None,
    nodata: int | None = None,
    problem: str | None = None,
    layout: str | None = None,
    label_column: str | None = None,
    masks: str | None = None,
    target: Target | None = None,
    known_labels: Sequence[str] = (),
    erased: Sequence[str] = (),
    trusted: bool = False,
    repair: bool = True,
) -> str:
    """Check every image, store them all, and return the source's id. Nothing is stored until all has been read.

    `progress` is told how many files have been read so far. `group_by` is a regular expression: files in whose names
    it finds the same text stay in one split. `nodata` marks no data in masks or deep images. `problem`, `layout`,
    `label_column` and `masks` are the user's options, for files that can be read in several ways.
    `target` and `known_labels` are those of the project or model that the images are for, and settle what the options
    leave open. If `target` is `image`, image files need no labels and are their own targets.
    Images whose ids are among `erased` are left out.
    A location is `trusted` if its own user typed it; only then is a list of images followed to the files that it names.
    Without `repair`, the shards of an archive that is known already are not read to look for damage.
    """
    try:
        re.compile(group_by or "")
    except re.error as error:
        raise InputError(f"the group pattern {group_by!r} is not a regular expression: {error}") from error
    settings, scratch = ingest_settings(), partial(scratch_file, store)
    options = for_target(LayoutOptions(problem, layout, label_column, masks, nodata, tuple(known_labels), target))

    def receipts(fingerprint: str) -> list[str]:
        """One for any project, and one for a reading that depends on this project."""
        reading = [NEWEST_VERSION, _RULES_VERSION, fingerprint, group_by, settings.name_encoding]
        variants = (replace(options, known_labels=(), known_target=None), None), (options, "project")
        keys = (json.dumps([*reading, astuple(each), scope]) for each, scope in variants)
        return [f"sources/receipts/{hashlib.sha256(key.encode()).hexdigest()}" for key in keys]

    def known_source(fingerprint: str) -> tuple[str, int] | None:
        """The source that this archive gave before, and which receipt names it."""
        for scope, receipt in enumerate(receipts(fingerprint)):
            if id := _source_behind(store, receipt, repair, erased):
                return id, scope
        return None

    place = Location(location, settings, scratch, trusted=trusted)
    etag = place.etag()
    if etag and (known := known_source(etag)):
        return known[0]
    try:
        with place.open() as content:
            if known := known_source(content.fingerprint):
                id, scope = known
            else:
                with closing(Spool(content.gate, scratch, progress)) as spool:
                    with content.members() as members:
                        spool.add_members(members)
                    labelling = choose_layout(spool, options)
                    id = publish(store, spool, labelling, group_by, nodata, erased)
                    scope = labelling.depends_on_project
                store.put(receipts(content.fingerprint)[scope], id.encode())
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise NetbrewError(place.origin.describe("the disk is full; make room and try again")) from error
        raise
    if etag and etag == place.etag():  # or it was replaced meanwhile
        store.put(receipts(etag)[scope], id.encode())
    return id


def for_target(options: LayoutOptions) -> LayoutOptions:
    """With the problem that the project's target implies."""
    if not (target := options.known_target):
        return options
    problem = options.problem or TARGETS[target].implied_problem
    return replace(options, problem=problem if TARGETS[target].needs_labels() else "reconstruction")


def scratch_file(store: BlobStore) -> IO[bytes]:
    """Beside the cache, as /tmp is often memory. The file has no name, so even a killed process leaves nothing."""
    store.cache.folder.mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=store.cache.folder)


def _source_behind(store: BlobStore, receipt: str, repair: bool, erased: Sequence[str]) -> str | None:
    """The source that this archive gave before, if it is still whole. If not, reading the archive mends it.

    It must lack the `erased` images, and no others.
    """
    with suppress(FileNotFoundError, NetbrewError):
        source = stored.Source(store, store.get(receipt).decode(errors="replace"))
        lacking = source.manifest.erasure.images if source.manifest.erasure else ()
        if not set(lacking) <= set(erased) or (erased and len(rows_holding(source, erased))):
            return None
        if repair:
            source.check()
        return source.id
    return None


def publish(
    store: BlobStore,
    spool: Spool,
    labelling: Labelling,
    group_by: str | None,
    nodata: int | None,
    erased: Sequence[str] = (),
) -> str:
    """Store the labelled files as a source, and return its id."""
    skipped = _skipped(spool, labelling)
    sound = [place for place, entry in enumerate(labelling.entries) if entry not in spool.faults]
    present = {labelling.labels[place] for place in sound}
    classes = natural_order(present) if labelling.classes is None else labelling.classes
    _check_classes(spool, classes)
    warnings = labelling.warnings.copy()
    if lost := natural_order(set(labelling.labels) - present):
        warnings.append(f"No image could be read in {format_list(lost)}.")
    if repeated := sorted(name for name, count in Counter(spool.names).items() if count > 1):
        warnings.append(f"Some names occur more than once, and no file replaced another: {format_list(repeated)}.")
    if spool.gate.guessed_name:
        warnings.append(
            f"Some names are not UTF-8. If {spool.gate.guessed_name!r} is misspelt, "
            "set NETBREW_NAME_ENCODING to their code page, such as cp932."
        )

    digests = spool.rows["digest"][np.array(labelling.entries)[sound]]
    if (is_erased := np.isin(digests, digests_of(erased))).all():
        raise spool.gate.refusal("all its images have been erased from this project, for good")
    sound, left_out = np.array(sound)[~is_erased].tolist(), tuple(sorted(set(ids_of(digests[is_erased]))))
    entries = np.array(labelling.entries)[sound]
    indices = {name: index for index, name in enumerate(classes)}
    images = spool.rows[entries]
    if TARGETS[labelling.target].one_class_each:
        images["label"] = [indices[labelling.labels[place]] for place in sound]
    images["side"] = np.array(labelling.splits, np.uint8)[sound]
    if not labelling.ordered:
        # By hash, so that the archive's own order leaves no trace, and any stretch of a shard is well mixed.
        by_name = np.array(sorted(range(len(entries)), key=[spool.names[entry] for entry in entries].__getitem__))
        order = by_name[np.lexsort([images[key][by_name] for key in ("label", "side", "digest")])]
        entries, images = entries[order], images[order]

    shards = _save_shards(store, spool, entries, images)
    arrays = {
        "images": images,
        "paths": stored.pack_names(spool.names[entry] for entry in entries),
        "sketches": spool.sketches[entries],
    }
    if labelling.arrays:
        arrays |= labelling.arrays(entries.tolist())
    if (sets := labelling.label_sets) is not None:
        tags = [(row, indices[label]) for row, entry in enumerate(entries.tolist()) for label in sets[entry]]
        arrays["tags"] = np.array(tags, TAG)
    if labelling.masks:
        arrays |= _mask_arrays(spool, labelling.masks, entries.tolist())
        mask_entries = np.array([labelling.masks.entries[entry] for entry in entries.tolist()])
        mask_shards = _save_shards(store, spool, mask_entries, arrays["masks"])
        arrays["masks"]["shard"] += len(shards)
        shards += mask_shards
    name = str(spool.gate.origin.file).rstrip("/").rpartition("/")[2]
    manifest = SourceManifest(
        version=TARGETS[labelling.target].version if nodata is None and not left_out else NEWEST_VERSION,
        target=labelling.target,
        name=name.encode("utf-8", "surrogateescape").decode("utf-8", "replace"),
        layout=labelling.layout,
        classes=classes,
        numbered=labelling.numbered,
        ordered=labelling.ordered,
        group_by=group_by,
        nodata=nodata,
        shards=shards,
        arrays={key: stored.save_array(store, SourceManifest, array) for key, array in arrays.items()},
        skipped=skipped,
        warnings=tuple(warnings),
        erasure=Erasure(rows=(), images=left_out) if left_out else None,
    )
    return stored.save_manifest(store, manifest)


def _mask_arrays(spool: Spool, masks: Masks, entries: list[int]) -> dict[str, Array]:
    found = [masks.found[entry] for entry in entries]
    rows = np.zeros(len(entries), MASK)
    rows["digest"] = [each.mask_digest for each in found]
    rows["size"] = [spool.extent(masks.entries[entry]).size for entry in entries]
    areas = np.zeros(sum(len(each.values) for each in found), AREA)
    areas["row"] = np.repeat(np.arange(len(found)), [len(each.values) for each in found])
    areas["value"] = np.concatenate([each.values for each in found])
    areas["pixels"] = np.concatenate([each.areas for each in found])
    return {"masks": rows, "areas": areas, "values": masks.values}


def _skipped(spool: Spool, labelling: Labelling) -> tuple[Skipped, ...]:
    """Every file that is not used, and why. Too many bad images are an error."""

    def listed(reasons: dict[int, str]) -> list[Skipped]:
        return [Skipped(path=spool.names[entry], reason=reason) for entry, reason in reasons.items()]

    labelled = set(labelling.entries)
    bad = listed({entry: fault for entry, fault in spool.faults.items() if entry in labelled}) + labelling.missing
    total, limit = len(labelled) + len(labelling.missing), spool.gate.settings.max_unreadable_share
    if len(bad) > limit * total or len(bad) == total:
        lines = "".join(f"\n  {each.path}: {each.reason}" for each in sorted(bad, key=lambda skipped: skipped.path))
        raise spool.gate.refusal(
            f"{len(bad):,} of {total:,} images cannot be read, and NETBREW_MAX_UNREADABLE_SHARE allows {limit:.0%}:"
            f"{lines}"
        )
    unused = (entry for entry in range(len(spool.names)) if entry not in labelled and entry not in labelling.consulted)
    reasons = spool.faults | labelling.reasons
    rest = listed({entry: reasons.get(entry, labelling.left_out) for entry in unused})
    return tuple(sorted(bad + rest, key=lambda skipped: (skipped.path, skipped.reason)))


def _check_classes(spool: Spool, classes: tuple[str, ...]) -> None:
    if len(classes) > (limit := spool.gate.settings.max_classes):
        raise spool.gate.refusal(f"it has more than the {limit:,} classes that NETBREW_MAX_CLASSES allows")
    for name in classes:
        if name.splitlines() != [name] or not name.strip():
            raise spool.gate.refusal(f"the class {name!r} cannot stand on a line of labels.txt; rename it")


def _save_shards(store: BlobStore, spool: Spool, entries: Array, images: Array) -> tuple[str, ...]:
    """Store each distinct file once, in the order of `images`, and note there where it went."""
    _, firsts, kinds = np.unique(images["digest"], return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    places: list[tuple[int, int]] = []
    contents = map(spool.read, entries[firsts[order]].tolist())
    shards = tuple(map_in_threads(partial(store.add, "shards"), stored.pack_shards(contents, places), threads=1))
    images["shard"], images["offset"] = np.array(places)[np.argsort(order)][kinds].T
    return shards
