"""Time one step of two LSTMs of 128 and a dense layer: netbrew's stepper against a stateful stock Keras model.

Both have the same weights and a batch of one, and are called with NumPy arrays. Keras is timed in each of its ways.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import netbrew

SYMBOLS, UNITS, STEPS = 64, 128, 2000


def measure(step: Callable[[np.ndarray], Any], inputs: np.ndarray) -> dict[str, float]:
    times = []
    for x in inputs:
        began = time.perf_counter()
        np.asarray(step(x))
        times.append((time.perf_counter() - began) * 1000)
    warm = sorted(times[len(times) // 10 :])
    return {"median_ms": round(statistics.median(warm), 4), "p99_ms": round(warm[len(warm) * 99 // 100], 4)}


def main() -> None:
    model = keras.Sequential(
        [
            keras.Input(batch_shape=(1, 1, SYMBOLS)),
            keras.layers.LSTM(UNITS, return_sequences=True, stateful=True),
            keras.layers.LSTM(UNITS, stateful=True),
            keras.layers.Dense(SYMBOLS),
        ]
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.h5"))
        stepper = netbrew.load(Path(folder, "model.h5")).stepper()
    inputs = np.eye(SYMBOLS, dtype=np.float32)[np.random.default_rng(0).integers(0, SYMBOLS, (STEPS, 1))]
    difference = max(np.abs(stepper(x) - model.predict_on_batch(x[None])).max() for x in inputs[:50])
    traced = tf.function(model)
    results = {
        "netbrew": measure(stepper, inputs),
        "keras predict_on_batch": measure(lambda x: model.predict_on_batch(x[None]), inputs),
        "keras in tf.function": measure(lambda x: traced(x[None]), inputs),
        "keras called directly": measure(lambda x: model(x[None]), inputs[:100]),
    }
    ours, *others = (result["median_ms"] for result in results.values())
    print(
        json.dumps(results | {"times faster": round(min(others) / ours, 1), "difference": float(difference)}, indent=2)
    )


if __name__ == "__main__":
    main()
