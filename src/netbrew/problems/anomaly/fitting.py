"""Fit an anomaly detector in one pass over the good images, without gradients.

The images are dealt into folds, and each fold keeps its own share of the memory. So every image can be scored against
the other folds, as a new image would be, and the threshold costs no training images.
"""

import logging
import time
from contextlib import closing
from dataclasses import replace
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from netbrew.errors import InputError, format_list
from netbrew.formats.base import DataFacts, Source, Trainable
from netbrew.formats.dsl.wiring import IMAGE
from netbrew.graph import Array
from netbrew.graph.passes import with_preprocessing
from netbrew.models.runtime import backbone_outputs
from netbrew.presets.backbones import BACKBONES, PATCHES
from netbrew.problems.anomaly import head
from netbrew.problems.anomaly.memory import Coreset, calibrate, distances_from, threshold_for
from netbrew.problems.base import FitJob, Fitted
from netbrew.schemas.anomaly import ANOMALOUS, GOOD
from netbrew.schemas.recipe import Recipe

KEYS = frozenset({"false_rejects", "new_height", "new_width"})
MOST_PATCHES = 16_384
_PATCHES_A_SIDE, _MOST_PATCHES_A_SIDE = (16, 24), 64
_FOLDS, _FEWEST_IMAGES = 8, 2
_MOST_HELD_OUT, _FEWEST_IN_TIME = 2000, 20
_LEAST_THRESHOLD = 1.0  # the score of an image whose every patch is at the usual distance


def net(preset: str, weights: Source | None, data: DataFacts, recipe: Recipe) -> Trainable:
    if data.train_images < _FEWEST_IMAGES:
        raise InputError("one good training image is too few to set a threshold by; add some, and twenty if you can")
    backbone = BACKBONES[preset]
    step, earlier = backbone.architecture.side_step, data.start and data.start.preprocessing
    height, width = data.size if recipe.new_height else earlier.input_size if earlier else _usual_size(data, step)
    if height != width or height % step or height > _MOST_PATCHES_A_SIDE * step:
        raise InputError(
            f"{preset} takes square images whose side is a multiple of {step}, up to {_MOST_PATCHES_A_SIDE * step}, "
            f"and not {height}x{width}; change new_height and new_width"
        )
    backbone = replace(backbone, side=height)
    graph = backbone.body([PATCHES])
    if data.start:
        arrays = {f"{name}/{at}": array for name, layer in data.start.layers.items() for at, array in enumerate(layer)}
        if any(each.name not in arrays or arrays[each.name].shape != each.shape for each in graph.parameters):
            raise InputError(f"the model's backbone is not {preset} for images of {height}x{width}")
    else:
        arrays = backbone.weights(weights or backbone.fetch())
    notes = (
        f"it remembers up to {MOST_PATCHES:,} patches of good images, seen at {height}x{width}",
        backbone.licence.note,
    )
    used = {each.name: arrays[each.name] for each in graph.parameters}
    warnings = _shortfall(min(data.train_images, _MOST_HELD_OUT), recipe)
    return Trainable(graph, graph, IMAGE, "", backbone.preprocessing, weights=used, notes=notes, warnings=warnings)


def _usual_size(data: DataFacts, step: int) -> tuple[int, int]:
    """Enlarging an image shows no more of it, and leaves each patch less to go by."""
    coarse, fine = (patches * step for patches in _PATCHES_A_SIDE)
    return (fine, fine) if min(data.size) >= fine else (coarse, coarse)


def fit(job: FitJob) -> Fitted:
    folds = _folds(job)
    coresets = [Coreset(MOST_PATCHES // (folds.max() + 1)) for _ in range(folds.max() + 1)]
    cache = job.images.reader.store.cache.folder
    cache.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=cache) as held_out:
        count = _remember(job, folds, coresets, held_out)
        memories = {fold: coresets[fold].patches() for fold in np.unique(folds[:count]).tolist()}
        held_out.seek(0)
        distances = []
        for own in folds[: min(count, _MOST_HELD_OUT)].tolist():
            patches, others = np.load(held_out), (rows for fold, rows in memories.items() if fold != own)
            distances.append(np.min([distances_from(rows, patches) for rows in others], axis=0))
            job.alive()

    usual, scores = calibrate(np.array(distances))
    threshold = float(np.float32(max(threshold_for(scores, job.recipe.false_rejects), _LEAST_THRESHOLD)))
    memory = np.concatenate(list(memories.values()))
    job.log(f"the memory holds {len(memory):,} patches of {count:,} good images", logging.INFO)
    job.log(f"the threshold is {threshold:.4f}, set on {len(scores):,} held-out good images", logging.INFO)
    strangest = format_list([job.images.path(index) for index in np.argsort(-scores)[:5].tolist()], 5)
    job.log(f"the strangest good images are {strangest}; a defect among them would hide its like", logging.INFO)
    if count < len(job.images):
        cut = f"the time limit allowed for {count:,} of the {len(job.images):,} good images"
        job.log("; ".join([cut, *_shortfall(len(scores), job.recipe)]), logging.WARNING)
    graph, weights = head.with_memory(job.graph, memory, usual, threshold)
    return Fitted(graph, job.weights | weights, (GOOD, ANOMALOUS))


def _shortfall(held_out: int, recipe: Recipe) -> tuple[str, ...]:
    """A warning if even the highest score of so many images is too low a threshold."""
    if (least := 1 / (held_out + 1)) <= recipe.false_rejects:
        return ()
    return (f"false_rejects asks for {recipe.false_rejects:.1%}, but {held_out:,} good images assure only {least:.1%}",)


def _folds(job: FitJob) -> Array:
    """Copies and groups share a fold, or an image would be scored against its twin."""
    _, firsts, groups = np.unique(job.groups, return_index=True, return_inverse=True)
    if len(firsts) < _FEWEST_IMAGES:
        raise InputError(
            "the good training images are all copies of one image, or in one group, so none can be held out "
            "to set a threshold by; add images of other good parts"
        )
    return np.asarray(np.argsort(np.argsort(firsts))[groups] % _FOLDS)


def _remember(job: FitJob, folds: Array, coresets: list[Coreset], held_out: IO[bytes]) -> int:
    """Give each image's patches to its fold, and the first images' to a file. Returns how many there was time for."""
    graph, count = with_preprocessing(job.graph, job.preprocessing, None)[0], len(folds)
    pixels, began = job.images.pixels(job.preprocessing.image), time.monotonic()
    fewest = max(_FEWEST_IN_TIME, int(np.argmax(folds != folds[0])) + 1)
    images = (pixels[[index]] for index in range(count))
    with closing(backbone_outputs(graph, job.weights, images, count, np.concatenate)) as grids:
        for index, (fold, grid) in enumerate(zip(folds.tolist(), grids, strict=True)):
            if index >= fewest and time.monotonic() - began > job.seconds:
                return index
            coresets[fold].add(patches := grid.reshape(-1, grid.shape[-1]))
            if index < _MOST_HELD_OUT:
                np.save(held_out, patches)
            job.alive()
    return count
