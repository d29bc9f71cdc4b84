"""Fine-tuning in PyTorch, on batches that lie ready. Arguments: the preset, images, batch, layout, threads."""

import itertools
import sys

import numpy as np
import torch
from torch import nn

from benchmarks.contenders import report
from benchmarks.contenders.pytorch import Sum, module
from benchmarks.nets import CLASSES, RESNET_18

# MobileNetV3-Large's blocks, from table 1 of Howard and others (2019): kernel, expansion, outputs, stride, squeezes.
_MOBILE = [
    *[(3, 16, 16, 1, False), (3, 64, 24, 2, False), (3, 72, 24, 1, False)],
    *[(5, 72, 40, 2, True), (5, 120, 40, 1, True), (5, 120, 40, 1, True)],
    *[(3, 240, 80, 2, False), (3, 200, 80, 1, False), (3, 184, 80, 1, False), (3, 184, 80, 1, False)],
    *[(3, 480, 112, 1, True), (3, 672, 112, 1, True)],
    *[(5, 672, 160, 2, True), (5, 960, 160, 1, True), (5, 960, 160, 1, True)],
]


class Dinov2(nn.Module):
    def __init__(self) -> None:
        from transformers import AutoModel

        super().__init__()
        self.body, self.head = AutoModel.from_pretrained("facebook/dinov2-small"), nn.Linear(768, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        tokens = self.body(x).last_hidden_state
        return self.head(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


class Gated(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * super().forward(x)


def mobile() -> nn.Module:
    def normalised(width: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
        return [nn.LazyConv2d(width, kernel, stride, kernel // 2, groups=groups, bias=False), nn.LazyBatchNorm2d()]

    layers, channels = [*normalised(16, 3, 2), nn.Hardswish(inplace=True)], 16
    for number, (kernel, width, outputs, stride, squeezes) in enumerate(_MOBILE):
        activation = (nn.ReLU if number < 6 else nn.Hardswish)(inplace=True)
        block = [*normalised(width), activation] if width != channels else []
        block += [*normalised(width, kernel, stride, width), activation]
        if squeezes:
            reduced = (nn.AdaptiveAvgPool2d(1), nn.LazyConv2d(8 * -(-width // 32), 1), nn.ReLU(inplace=True))
            block.append(Gated(*reduced, nn.LazyConv2d(width, 1), nn.Hardsigmoid()))
        body = nn.Sequential(*block, *normalised(outputs))
        layers.append(Sum([body, nn.Identity()]) if stride == 1 and channels == outputs else body)
        channels = outputs
    top = (nn.Hardswish(inplace=True), nn.AdaptiveAvgPool2d(1), nn.LazyConv2d(1280, 1), nn.Hardswish(inplace=True))
    return nn.Sequential(*layers, *normalised(960), *top, nn.Flatten(), nn.LazyLinear(CLASSES))


def net_of(preset: str) -> nn.Module:
    if preset == "resnet18":
        return nn.Sequential(*map(module, RESNET_18))
    return mobile() if preset == "mobile" else Dinov2().train()


def main(preset: str, images: str, batch: str, layout: str, threads: str) -> None:
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    data, memory_format = np.load(images), getattr(torch, layout)
    pixels = torch.from_numpy(data["pixels"]).permute(0, 3, 1, 2).split(int(batch))
    labels = torch.from_numpy(data["labels"]).split(int(batch))
    batches = [(x.clone(memory_format=memory_format), y) for x, y in zip(pixels, labels, strict=True)]
    model = net_of(preset)
    for _ in range(30 if preset == "mobile" else 1):  # its statistics, without which its values would vanish
        with torch.no_grad():
            model(batches[0][0][:2])
    model.to(memory_format=memory_format).train(preset != "mobile")
    optimiser = torch.optim.Adam(model.parameters(), 1e-6, fused=True)
    for step, (x, y) in enumerate(itertools.cycle(batches)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
        report(step)


if __name__ == "__main__":
    main(*sys.argv[1:])
