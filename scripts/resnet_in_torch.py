"""A ResNet's ImageNet scores in PyTorch, which is all that this needs: resnet_in_torch.py WEIGHTS PIXELS.npy OUT.npy"""

import sys

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional as F


def scores(weights, pixels):
    def unit(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        statistics = (weights[f"{norm}.{role}"] for role in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2), *statistics)

    x = (pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    x = F.max_pool2d(F.relu(unit(x.permute(0, 3, 1, 2), "conv1", "bn1", 2)), 3, 2, 1)
    for block in sorted(name.removesuffix(".conv2.weight") for name in weights if name.endswith(".conv2.weight")):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        is_bottleneck = f"{block}.conv3.weight" in weights
        y = F.relu(unit(x, f"{block}.conv1", f"{block}.bn1", 1 if is_bottleneck else stride))
        y = unit(y, f"{block}.conv2", f"{block}.bn2", stride if is_bottleneck else 1)
        if is_bottleneck:
            y = unit(F.relu(y), f"{block}.conv3", f"{block}.bn3")
        if f"{block}.downsample.0.weight" in weights:
            x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = F.relu(x + y)
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


if __name__ == "__main__":
    np.save(sys.argv[3], scores(load_file(sys.argv[1]), torch.from_numpy(np.load(sys.argv[2]))).numpy())
