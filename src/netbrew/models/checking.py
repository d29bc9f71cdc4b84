"""An export is run once, and compared with its model, before it is handed over."""

from collections.abc import Callable

import numpy as np

from netbrew.errors import NetbrewError
from netbrew.models.model import Model

TOLERANCE = 1e-4


def check_export(model: Model, runtime: str, run: Callable[[np.ndarray], np.ndarray]) -> float:
    """`run` takes pixels as `Model.probabilities` does. Returns the largest difference in any probability."""
    image = model.card.preprocessing.image
    pixels = np.random.default_rng(0).integers(0, 256, (3, image.height, image.width, image.channels))
    difference = float(np.abs(run(pixels.astype(np.float32)) - model.probabilities(pixels)).max())
    if not difference <= TOLERANCE:
        raise NetbrewError(f"the export was not written: in {runtime} its probabilities are off by {difference:.2g}")
    return difference
