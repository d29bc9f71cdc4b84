"""How far the pretrained presets' 1,000 ImageNet scores are from PyTorch's, from the same pixels.

python scripts/compare_with_torch.py PYTHON    # a Python that has torch and safetensors
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from netbrew.presets import pretrained
from tests.support.resnets import imagenet_scores, patterns

pixels = patterns(224)
for name in pretrained.REPOSITORIES:
    file = pretrained.fetch(name)
    with TemporaryDirectory() as folder:
        weights, given, found = (Path(folder, each) for each in ("weights", "pixels.npy", "scores.npy"))
        weights.write_bytes(file.data)
        np.save(given, pixels)
        subprocess.run([sys.argv[1], Path(__file__).with_name("resnet_in_torch.py"), weights, given, found], check=True)
        expected = np.load(found)
    difference = np.abs(imagenet_scores(name, file, pixels) - expected).max()
    print(f"{name}: off by at most {difference:.1e}, among scores of up to {np.abs(expected).max():.1f}")
    print("  PyTorch's score for every 200th class:", expected[:, ::200].astype(float).round(4).tolist())
