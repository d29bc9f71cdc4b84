"""A backbone's features of images, computed once and kept in the store.

They are stored in blocks. Each block has a small index, which lists its images by their digests. A key ends in the id
of the extractor, so that other weights or other preprocessing never meet these features. All of it can be computed
again, so a block that is missing or damaged is no error.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from tempfile import TemporaryFile

import numpy as np

from netbrew.datasets import Split
from netbrew.datasets.loading import image_tasks
from netbrew.datasets.loading.pixel_cache import check_channels
from netbrew.errors import Damaged
from netbrew.graph import Array, Graph, Weights
from netbrew.graph.passes import prune, with_preprocessing
from netbrew.graph.serial import dump_graph, dump_weights, load_weights
from netbrew.graph.types import known
from netbrew.models.model import Model
from netbrew.models.runtime import backbone_outputs
from netbrew.presets.backbones import FEATURES
from netbrew.schemas.preprocessing import Preprocessing
from netbrew.storage.blobs import BlobStore, key_of
from netbrew.training.progress import features_computed

FORMAT_VERSION = 1
"""It is part of an extractor's id. Raise it too if decoding or an operator comes to give other numbers."""
AREA, _INDEXES = "features", "features/index"
_BLOCK_IMAGES = 512


class Extractor:
    """Runs a net as far as one of its `tensors`."""

    def __init__(self, graph: Graph, tensor: str, weights: Weights, preprocessing: Preprocessing) -> None:
        value = graph.tensors[tensor]
        self._graph, _ = with_preprocessing(prune(graph, {tensor: value}), preprocessing, None)
        self._weights = {each.name: weights[each.name] for each in self._graph.parameters}
        self._image, self.width = preprocessing.image, known(value.shape[1])
        digest = hashlib.sha256(f"{FORMAT_VERSION} {self._image.model_dump_json()}".encode() + dump_graph(self._graph))
        for array in self._weights.values():
            digest.update(np.ascontiguousarray(array).data)
        self.id = digest.hexdigest()[:32]

    def rows(self, split: Split, alive: Callable[[], None]) -> Iterator[Array]:
        """Each image's features in turn."""
        if not len(split):
            return
        check_channels(split.reader, self._image.channels)
        image = self._image
        load = partial(image_tasks.load, image_format=image, dtype=np.float32)
        samples = chain.from_iterable(split.reader.batches(4 * image.height * image.width * image.channels))
        features_computed(0, len(split))
        with closing(backbone_outputs(self._graph, self._weights, samples, len(split), load)) as rows:
            for done, row in enumerate(rows, 1):
                features_computed(done, len(split))
                yield row
                alive()


def features_of(
    store: BlobStore,
    extractor: Extractor,
    split: Split,
    alive: Callable[[], None],
    on_stored: Callable[[], None] = lambda: None,
) -> tuple[Array, int]:
    """A row for each image, in a memory map, and how many of them had to be computed."""
    store.cache.folder.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=store.cache.folder) as file:  # the mapping outlives the file
        features = np.memmap(file, np.float32, "w+", shape=(len(split), extractor.width))
    missing: dict[bytes, list[int]] = {}
    for row, digest in enumerate(split.digests.tolist()):
        missing.setdefault(digest, []).append(row)

    for _, block, digests in _blocks(store, f"-{extractor.id}"):
        if not missing.keys().isdisjoint(digests):
            with suppress(Damaged):
                for digest, found in zip(digests, load_weights(store.get_cached(block))["features"], strict=True):
                    features[missing.pop(digest, [])] = found
            alive()

    new = list(missing.values())
    firsts = np.array([rows[0] for rows in new], int)
    for count, found in enumerate(extractor.rows(split.subset(firsts), alive), 1):
        features[new[count - 1]] = found
        if count % _BLOCK_IMAGES == 0 or count == len(new):
            done = firsts[(count - 1) // _BLOCK_IMAGES * _BLOCK_IMAGES : count]
            _store_block(store, extractor.id, split.digests[done], np.array(features[done]))
            on_stored()
    return features, len(new)


def with_stored_features(store: BlobStore, model: Model) -> Model:
    """For a run's evaluation and the gate. A fine-tuned backbone is one model's own, so its features are not kept."""

    def stored(model: Model, split: Split) -> Array:
        extractor = Extractor(model.graph, FEATURES, model.weights, model.card.preprocessing)
        return features_of(store, extractor, split, lambda: None)[0]

    return replace(model, stored_features=stored) if model.card.probe and not model.card.probe.fine_tuned else model


def keys_in_use(store: BlobStore, digests: Iterable[Array]) -> Iterator[str]:
    """For clean-up: the blocks, and their indexes, that hold any of these images."""
    blocks = list(_blocks(store, ""))
    kept = {digest for part in digests for digest in part.tolist()} if blocks else set()
    for index, block, held in blocks:
        if not kept.isdisjoint(held):
            yield from (index, block)


def forget(store: BlobStore, digests: Array) -> None:
    """Store the blocks that hold these images again, without them."""
    for index, block, held in list(_blocks(store, "")):
        if not (is_kept := ~np.isin(found := np.array(held, "S16"), digests)).all():
            with suppress(Damaged):
                if is_kept.any():
                    rows = load_weights(store.get(block))["features"][is_kept]
                    _store_block(store, index.rpartition("-")[2], found[is_kept], rows)
            store.delete(block)  # before its index, by which it would be found again
            store.delete(index)


def _store_block(store: BlobStore, extractor: str, digests: Array, features: Array) -> None:
    def put(area: str, arrays: Weights) -> str:
        data = dump_weights(arrays | {"format_version": np.array([FORMAT_VERSION])})
        key = f"{key_of(area, data)}-{extractor}"
        store.put(key, data)
        return key

    block = put(AREA, {"features": features})
    put(
        _INDEXES,
        {"digests": np.frombuffer(digests.tobytes(), np.uint8), "block": np.frombuffer(block.encode(), np.uint8)},
    )


def _blocks(store: BlobStore, ending: str) -> Iterator[tuple[str, str, list[bytes]]]:
    """The key of each index that ends so, the key of its block, and its images."""
    for key in store.keys_in(_INDEXES):
        if key.endswith(ending):
            with suppress(Damaged):
                yield key, *_index(store, key)


@lru_cache(maxsize=2**13)  # a run looks through them all for each model and set of images that the gate scores
def _index(store: BlobStore, key: str) -> tuple[str, list[bytes]]:
    index = load_weights(store.get_cached(key))
    return index["block"].tobytes().decode(), np.frombuffer(index["digests"].tobytes(), "S16").tolist()
