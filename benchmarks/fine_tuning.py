"""Time the fine-tuning of pretrained nets beside PyTorch. Run it as `python -m benchmarks.fine_tuning --torch PYTHON`.

netbrew is the command itself, with its preset's batch of 16 at 224 pixels and Adam. PyTorch has the same nets, of
which DINOv2 is transformers', the fused update, and finished batches. As in netbrew's presets, the ResNet normalises by
each batch, and MobileNet by stored statistics.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.racing import CORES, Contender, machine, race, ratio, show, started, verdict

PRESETS = ("resnet18", "mobile", "dinov2-small")
BATCH, SIDE = 16, 224
ENDLESS = ("max_iter=100000", "validation_interval=100000", "test_interval=0", "test_initialization=false")


def lay_out(folder: Path, photos: Path | None) -> None:
    """Two classes, and batches of them for the peer."""
    random, files = np.random.default_rng(0), sorted(photos.rglob("*.jpg")) if photos else []
    noise = (Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)) for _ in range(3 * BATCH))
    images = map(Image.open, files[: 3 * BATCH]) if files else noise
    pixels = np.stack([image.convert("RGB").resize((SIDE, SIDE)) for image in images])
    labels = np.arange(len(pixels)) % 2
    for number, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (folder / f"images/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"images/{label}/{number}.png")
    np.savez(folder / "images.npz", pixels=(pixels - np.float32(120)) / 58, labels=labels)


def line_up(preset: str, folder: Path, torch: Path) -> dict[str, Contender]:
    command = ("train", "images", "--net", preset, *(f"--set={pair}" for pair in ENDLESS))
    ours = (sys.executable, "-m", "benchmarks.contenders.whole_loop", *command)
    contenders = {"netbrew": Contender(*ours, cwd=folder, NETBREW_HOME=str(folder / preset))}
    for layout in ("contiguous_format", "channels_last")[: 1 if "dino" in preset else 2]:
        arguments = (preset, "images.npz", BATCH, layout, CORES)
        theirs = (torch, "-m", "benchmarks.contenders.pytorch_backbones", *arguments)
        contenders[f"PyTorch, {layout}"] = Contender(*theirs, cwd=folder)
    return contenders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    absolute = {"type": lambda text: Path(text).absolute()}
    parser.add_argument("--torch", **absolute, required=True, help="a Python that has PyTorch and transformers")
    parser.add_argument("--photos", **absolute, help="a folder with JPEGs; by default blurred noise is used")
    parser.add_argument("--nets", nargs="+", choices=PRESETS, default=list(PRESETS))
    parser.add_argument("--repeats", type=int, default=5)
    given, ratios = parser.parse_args(), {}
    print(machine())
    with TemporaryDirectory() as work:
        lay_out(Path(work), given.photos)
        for preset in given.nets:
            print(f"\n{preset}, batch {BATCH}", flush=True)
            with started(line_up(preset, Path(work), given.torch)) as contenders:
                race(contenders, given.repeats, seconds=1)
                show(contenders, BATCH)
            ratios[preset] = ratio(*contenders.values())
    print()
    for preset, found in ratios.items():
        verdict(f"against PyTorch on {preset}", found, 0.9)


if __name__ == "__main__":
    main()
