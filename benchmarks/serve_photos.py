"""Photographs a second over HTTP, beside bare ONNX Runtime. Run it as `python -m benchmarks.serve_photos PHOTOS`.

PHOTOS has a folder of JPEGs for each class. The default model is trained on some of them. The peer decodes and resizes
the same files with Pillow in this process, and runs the same graph, in whichever way suits this machine best. The
senders share the machine with `netbrew serve`, and each waits for its answer before it sends again.
"""

import argparse
import io
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import numpy as np
import onnxruntime
from PIL import Image, ImageOps

from benchmarks.classify import netbrew
from benchmarks.photos import copy
from benchmarks.racing import CORES, machine, verdict
from netbrew.backends.onnx import to_onnx
from netbrew.models.load import load_model
from tests.support.commands import PROGRAM
from tests.support.services import Server, answers, clean_environment, free_port

A_TURN = 32  # photographs
Way = tuple[Callable[[list[bytes]], object], int, int]
"""What classifies some files, how many call it at once, and how many files each gives it."""


def bare_ways() -> dict[str, Way]:
    model = load_model("photos")
    graph, image = to_onnx(*model.from_pixels()).SerializeToString(), model.card.preprocessing.image

    def pixels(file: bytes) -> np.ndarray:
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")
        return np.asarray(upright.resize((image.width, image.height), Image.Resampling.BICUBIC), np.float32)

    def classifier(threads: int) -> Callable[[list[bytes]], object]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(graph, options)
        return lambda files: session.run(None, {session.get_inputs()[0].name: np.stack(list(map(pixels, files)))})

    together = classifier(CORES)
    return {
        "bare, one at a time": (together, 1, 1),
        "bare, in batches of 8": (together, 1, 8),
        "bare, a core each": (classifier(1), CORES, 1),
    }


def rate(way: Way, files: list[bytes]) -> float:
    classify, callers, size = way
    with ThreadPoolExecutor(callers) as threads:
        began = time.monotonic()
        list(threads.map(classify, (files[start : start + size] for start in range(0, len(files), size))))
        return len(files) / (time.monotonic() - began)


def measure(folder: Path, token: str, files: list[bytes], turns: int) -> None:
    url = f"http://127.0.0.1:{(port := free_port())}"
    server = Server([PROGRAM, "serve", "--port", port], folder / "log", lambda: answers(f"{url}/health"))
    with server.running(), httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as client:

        def send(some: list[bytes]) -> None:
            form = [("files", file) for file in some]
            client.post(f"{url}/api/v1/projects/photos/classify", files=form, timeout=60).raise_for_status()

        ours = {"4 senders": (send, 4, 1), "1 sender": (send, 1, 1), "1 sender of 16 a request": (send, 1, 16)}
        ways, rates = ours | (bare := bare_ways()), defaultdict(list)
        for way in ways.values():
            rate(way, files[:4])
        for _ in range(turns):
            for name, way in ways.items():
                rates[name].append(rate(way, files))
    for name, found in rates.items():
        print(f"{name:26}{statistics.median(found):6.1f} a second, from {min(found):.1f} to {max(found):.1f}")
    best = max(bare, key=lambda name: statistics.median(rates[name]))
    for name, peer in zip(ours, (best, "bare, one at a time", best), strict=True):
        verdict(f"{name}, against {peer}", statistics.median(np.divide(rates[name], rates[peer])), 0.9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--turns", type=int, default=5)
    given = parser.parse_args()
    photos = sorted(given.photos.glob("*/*"))
    photos = photos[:: max(1, len(photos) // A_TURN)][:A_TURN]
    print(machine())
    with TemporaryDirectory() as name, patch.dict(os.environ, clean_environment(folder := Path(name)), clear=True):
        copy([(photo, photo.parent.name) for photo in photos], folder / "train")
        token = netbrew("users", "create", "ann")["token"]
        netbrew("projects", "create", "photos", "--owner", "ann")
        netbrew("train", folder / "train", "--project", "photos")
        measure(folder, token, [photo.read_bytes() for photo in photos], given.turns)


if __name__ == "__main__":
    main()
