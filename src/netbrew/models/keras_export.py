"""A model as a `.keras` file that needs nothing of ours."""

from pathlib import Path
from tempfile import TemporaryDirectory

import keras
import numpy as np

from netbrew.backends.keras import to_keras
from netbrew.models.checking import check_export
from netbrew.models.model import Model


def keras_file(model: Model) -> bytes:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        to_keras(*model.from_pixels()).save(path)
        loaded = keras.saving.load_model(path)
        check_export(model, "Keras", lambda pixels: np.asarray(loaded(pixels)))
        return path.read_bytes()
