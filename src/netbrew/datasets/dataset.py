"""A stored dataset, opened for reading."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from PIL import Image

from netbrew.datasets import findings, stored
from netbrew.datasets.labelling import some
from netbrew.datasets.labels import indices_among
from netbrew.datasets.pixels import Pixels, ShardReader
from netbrew.datasets.records import SAMPLE, Array, Side
from netbrew.datasets.samples import picture
from netbrew.datasets.stored import Source
from netbrew.errors import DataError
from netbrew.schemas.dataset import DatasetManifest
from netbrew.schemas.preprocessing import ImageFormat
from netbrew.storage.blobs import BlobStore

_SIZES_LISTED = 10


class Split:
    """Images and their targets, in the order of the TOC."""

    def __init__(self, sources: Sequence[Source], samples: Array) -> None:
        self.sources, self.samples = sources, samples
        self.targets: Array = samples["label"].astype(np.int32)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def images(self) -> Array:
        return stored.gather([source.images for source in self.sources], self.samples)

    @cached_property
    def reader(self) -> ShardReader:
        return ShardReader(self.sources, self.samples["source"], self.images)

    @property
    def digests(self) -> Array:
        """A 16-byte hash of each image's content, for `np.isin`."""
        return self.images["digest"]

    @property
    def ordered(self) -> bool:
        """Whether the order is a database's own, and not a shuffle."""
        return all(self.sources[number].manifest.ordered for number in np.unique(self.samples["source"]))

    def subset(self, indices: Array) -> "Split":
        return Split(self.sources, self.samples[indices])

    def path(self, index: int) -> str:
        sample = self.samples[index]
        return self.sources[int(sample["source"])].paths[int(sample["row"])]

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(picture(self.reader.read(np.array([index]))[0]))

    def pixels(self, image_format: ImageFormat) -> Pixels:
        return Pixels(self.reader, image_format)


class Dataset:
    def __init__(self, store: BlobStore, id: str, manifest: DatasetManifest) -> None:
        self.id, self.manifest, self.labels = id, manifest, manifest.labels
        self.sources = [Source(store, source) for source in manifest.sources]
        self.samples = stored.load_array(store, manifest.arrays["samples"])
        self.all = Split(self.sources, self.samples)
        self.train = self.all.subset(self.samples["side"] == Side.TRAIN)
        self.test = self.all.subset(self.samples["side"] == Side.TEST)
        self.validation = self.all.subset(self.samples["side"] == Side.VALIDATION)
        """Empty unless the user gave a validation side as well as a test side."""

    @classmethod
    def open(cls, store: BlobStore, id: str) -> Self:
        return cls(store, id, stored.load_manifest(store, DatasetManifest, id))

    @staticmethod
    def for_evaluation(store: BlobStore, source_id: str, labels: Sequence[str]) -> Split:
        """A source's images, or its test side if it has one, with targets that index a model's labels."""
        source = Source(store, source_id)
        classes, rows = source.manifest.classes, source.held_out_rows()
        present = source.images["label"][rows]
        by_number = source.manifest.numbered and not {classes[index] for index in np.unique(present)} <= set(labels)
        samples = np.zeros(len(rows), SAMPLE)
        samples["row"], samples["side"] = rows, Side.TEST
        samples["label"] = np.array(indices_among(labels, classes, by_number=by_number))[present]
        if unknown := [classes[index] for index in np.unique(present[samples["label"] < 0])]:
            raise DataError(f"the model has no class {some(unknown)}; it knows {some(labels, 10)}", source.origin)
        return Split([source], samples)

    @property
    def images(self) -> Array:
        return self.all.images

    @cached_property
    def sizes(self) -> list[tuple[tuple[int, int], int]]:
        """Each (height, width) and how many images have it, the commonest first."""
        sizes, counts = np.unique_counts(self.images["height"].astype(np.int64) << 32 | self.images["width"])
        return [(divmod(int(sizes[at]), 2**32), int(counts[at])) for at in np.argsort(-counts, kind="stable")]

    @property
    def typical_size(self) -> tuple[int, int]:
        return self.sizes[0][0]

    @property
    def uniform_size(self) -> bool:
        return len(self.sizes) == 1

    @property
    def channels(self) -> int:
        return int(self.images["channels"].max())

    def blob_keys(self) -> list[str]:
        keys = [key for source in self.sources for key in source.blob_keys()]
        return list(
            dict.fromkeys([*keys, *self.manifest.arrays.values(), stored.manifest_key(DatasetManifest, self.id)])
        )

    def summary(self) -> dict[str, Any]:
        train, test = (np.bincount(split.targets, minlength=len(self.labels)) for split in (self.train, self.test))
        manifests = [source.manifest for source in self.sources]
        skipped = [entry.model_dump() for manifest in manifests for entry in manifest.skipped]
        counts = {"train": len(self.train), "test": len(self.test)}
        warnings = [
            *findings.about_classes(self.labels, train, test),
            *findings.about_images(self.manifest.findings, self.images["traits"], len(skipped)),
            *self.manifest.warnings,
            *(warning for manifest in manifests for warning in manifest.warnings),
        ]
        if len(self.validation):
            counts["validation"] = len(self.validation)
            warnings.append(f"The validation side ({len(self.validation):,}) is neither trained nor tested on.")
        return {
            "dataset": self.id,
            "labels": list(self.labels),
            "counts": counts,
            "skipped": skipped,
            **self.manifest.findings.model_dump(),
            "warnings": list(dict.fromkeys(warnings)),
            "layout": "; ".join(dict.fromkeys(manifest.layout for manifest in manifests)),
            "per_class": {
                label: {"train": int(train[index]), "test": int(test[index])} for index, label in enumerate(self.labels)
            },
            "imbalance": findings.imbalance(train),
            "channels": self.channels,
            "sizes": [
                {"height": height, "width": width, "count": count}
                for (height, width), count in self.sizes[:_SIZES_LISTED]
            ],
            "distinct_sizes": len(self.sizes),
            "sources": [
                {"source": source.id, "name": source.manifest.name, "images": len(source.images)}
                for source in self.sources
            ],
        }
