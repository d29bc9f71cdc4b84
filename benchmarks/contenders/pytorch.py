"""A plain PyTorch loop with the fused update, on batches that lie ready. Arguments: net, images, layout, threads."""

import itertools
import sys

import numpy as np
import torch
from torch import nn

from benchmarks.contenders import report
from benchmarks.nets import DECAY, MOMENTUM, NETS, RATE, Layer


class Sum(nn.ModuleList):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self[0](x) + self[1](x)


def module(layer: Layer) -> nn.Module:
    window = layer.kernel, layer.stride, layer.pad
    return {
        "conv": lambda: nn.LazyConv2d(layer.width, *window, bias=layer.bias),
        "dense": lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(layer.width)),
        "max": lambda: nn.MaxPool2d(*window, ceil_mode=True),
        "mean": lambda: nn.AvgPool2d(*window, ceil_mode=True),
        "norm": nn.LazyBatchNorm2d,
        "relu": lambda: nn.ReLU(inplace=True),
        "sum": lambda: Sum(nn.Sequential(*map(module, branch)) for branch in layer.branches),
    }[layer.kind]()


def main(name: str, images: str, layout: str, threads: str) -> None:
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    net, data, memory_format = NETS[name], np.load(images), getattr(torch, layout)
    pixels = torch.from_numpy(data["pixels"]).permute(0, 3, 1, 2)
    batches = [
        (x.clone(memory_format=memory_format), y)
        for x, y in zip(pixels.split(net.batch), torch.from_numpy(data["labels"]).split(net.batch), strict=True)
    ]
    model = nn.Sequential(*map(module, net.layers))
    model(batches[0][0])
    model.to(memory_format=memory_format)
    print("Weights", sum(parameter.numel() for parameter in model.parameters()))
    optimiser = torch.optim.SGD(model.parameters(), RATE, MOMENTUM, weight_decay=DECAY, fused=True)
    for step, (x, y) in enumerate(itertools.cycle(batches)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
        report(step)


if __name__ == "__main__":
    main(*sys.argv[1:])
