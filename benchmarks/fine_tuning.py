"""Fine-tuning against training from scratch, on a few images of each class.

DATA is a tar archive with a folder for each class. Images under 128 pixels are enlarged, to stand in for photographs.
"""

import argparse
import os
import tarfile
import tempfile
import time
from collections import Counter
from pathlib import Path

from PIL import Image

import netbrew
from netbrew.presets import nets

SIDE = 128


def unpack(archive: Path, folder: Path, train: int, test: int) -> None:
    """The first images of each class are for training, and the next for testing."""
    seen: Counter[str] = Counter()
    with tarfile.open(archive) as members:
        for member in filter(tarfile.TarInfo.isfile, members):
            label = Path(member.name).parent.name
            seen[label] += 1
            if seen[label] <= train + test:
                path = folder / ("train" if seen[label] <= train else "test") / label / f"{seen[label]}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                image = Image.open(members.extractfile(member))
                (image.resize((SIDE, SIDE)) if max(image.size) < SIDE else image).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--train", type=int, default=20, help="training images a class")
    parser.add_argument("--test", type=int, default=50, help="test images a class")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["NETBREW_HOME"] = str(folder / "home")
        unpack(options.data, folder, options.train, options.test)
        untrained = folder / "resnet18.json"
        untrained.write_text(nets.resnet("resnet18", SIDE).to_json())
        longer = {"base_lr": 0.001, "batch_size": 16, "epochs": 10, "mirror": True}
        for title, net, keys in (
            ("pretrained, last layer", "resnet18-frozen", {}),
            ("pretrained, every layer", "resnet18", {}),
            ("ResNet-18 from scratch", untrained, longer),
            ("small net from scratch", "small", {}),
        ):
            began, keys = time.process_time(), keys | {"test_interval": 0}
            result = netbrew.train(folder / "train", test=folder / "test", net=net, seed=options.seed, set=keys)
            seconds = time.process_time() - began
            print(f"{title:24} {result['metrics']['accuracy']:6.1%}  {seconds:4.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
