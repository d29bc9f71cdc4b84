"""The nets that are timed, as plain data from which each framework builds its own."""

from typing import NamedTuple

CLASSES, RATE, MOMENTUM, DECAY = 10, 1e-4, 0.9, 5e-4
MARGIN = 4
"""Images are this much larger than a net's input, for a random crop."""


class Layer(NamedTuple):
    kind: str
    width: int = 0
    kernel: int = 1
    stride: int = 1
    pad: int = 0
    bias: bool = True
    branches: tuple[tuple["Layer", ...], ...] = ()


class Net(NamedTuple):
    batch: int
    side: int
    channels: int
    layers: tuple[Layer, ...]


RELU = Layer("relu")


def _normalised(width: int, kernel: int, stride: int = 1) -> tuple[Layer, ...]:
    return Layer("conv", width, kernel, stride, kernel // 2, bias=False), Layer("norm")


def _residual(width: int, stride: int) -> tuple[Layer, ...]:
    body = (*_normalised(width, 3, stride), RELU, *_normalised(width, 3))
    return Layer("sum", branches=(body, _normalised(width, 1, stride) if stride > 1 else ())), RELU


def _rectified(width: int, kernel: int, stride: int = 1) -> tuple[Layer, ...]:
    return Layer("conv", width, kernel, stride, kernel // 2), RELU


def _inception(one: int, to_three: int, three: int, to_five: int, five: int, pooled: int) -> Layer:
    branches = (
        _rectified(one, 1),
        _rectified(to_three, 1) + _rectified(three, 3),
        _rectified(to_five, 1) + _rectified(five, 5),
        (Layer("max", kernel=3, pad=1), *_rectified(pooled, 1)),
    )
    return Layer("concat", branches=branches)


_HALVE, _MAX, _MEAN = Layer("max", 0, 2, 2), Layer("max", 0, 3, 2), Layer("mean", 0, 3, 2)
_SCORES = Layer("dense", CLASSES)
_BLOCKS = [(16, 1), (16, 1), (16, 1), (32, 2), (32, 1), (32, 1), (64, 2), (64, 1), (64, 1)]

_LENET = (Layer("conv", 20, 5), _HALVE, Layer("conv", 50, 5), _HALVE, Layer("dense", 500), RELU, _SCORES)
_QUICK = (
    *(Layer("conv", 32, 5, pad=2), _MAX, RELU),
    *(*_rectified(32, 5), _MEAN, *_rectified(64, 5), _MEAN),
    *(Layer("dense", 64), _SCORES),
)
_RESNET = (
    *(*_normalised(16, 3), RELU),
    *(layer for block in _BLOCKS for layer in _residual(*block)),
    *(Layer("mean", kernel=8), _SCORES),
)
NETS = {
    "LeNet": Net(64, 28, 1, _LENET),
    "cifar10_quick": Net(100, 32, 3, _QUICK),
    "ResNet-20": Net(64, 32, 3, _RESNET),
}

RESNET_18 = (
    *(*_normalised(64, 7, 2), RELU, _MAX),
    *(layer for width in (64, 128, 256, 512) for stride in (1 + (width > 64), 1) for layer in _residual(width, stride)),
    *(Layer("mean", kernel=7), _SCORES),
)

# The widths are those of table 1 in Szegedy and others, "Going deeper with convolutions" (2014).
GOOGLENET = (
    *(*_rectified(64, 7, 2), _MAX, Layer("lrn"), *_rectified(64, 1), *_rectified(192, 3), Layer("lrn"), _MAX),
    *(_inception(64, 96, 128, 16, 32, 32), _inception(128, 128, 192, 32, 96, 64), _MAX),
    *(_inception(192, 96, 208, 16, 48, 64), _inception(160, 112, 224, 24, 64, 64)),
    *(_inception(128, 128, 256, 24, 64, 64), _inception(112, 144, 288, 32, 64, 64)),
    *(_inception(256, 160, 320, 32, 128, 128), _MAX),
    *(_inception(256, 160, 320, 32, 128, 128), _inception(384, 192, 384, 48, 128, 128)),
    *(Layer("mean", kernel=7), Layer("dense", 1000), Layer("softmax")),
)


def prototxt(layers: tuple[Layer, ...]) -> str:
    """From the blob `data` to the blob `scores`."""
    lines: list[str] = []

    def add(kind: str, bottoms: list[str], settings: str = "", *, in_place: bool = False) -> str:
        name = f"{kind.lower()}{len(lines)}"
        top, read = bottoms[0] if in_place else name, " ".join(f'bottom: "{blob}"' for blob in bottoms)
        lines.append(f'layer {{ name: "{name}" type: "{kind}" {read} top: "{top}" {settings} }}\n')
        return top

    def chain(x: str, layers: tuple[Layer, ...]) -> str:
        for layer in layers:
            window = f"kernel_size: {layer.kernel} stride: {layer.stride} pad: {layer.pad}"
            learned = f'num_output: {layer.width} bias_term: {layer.bias} weight_filler {{ type: "xavier" }}'
            match layer.kind:
                case "conv":
                    x = add("Convolution", [x], f"convolution_param {{ {learned} {window} }}")
                case "dense":
                    x = add("InnerProduct", [x], f"inner_product_param {{ {learned} }}")
                case "max" | "mean":
                    method = "MAX" if layer.kind == "max" else "AVE"
                    x = add("Pooling", [x], f"pooling_param {{ pool: {method} {window} }}")
                case "norm":
                    add("BatchNorm", [x], in_place=True)
                    add("Scale", [x], "scale_param { bias_term: true }", in_place=True)
                case "relu":
                    add("ReLU", [x], in_place=True)
                case "lrn":
                    x = add("LRN", [x], "lrn_param { local_size: 5 alpha: 0.0001 beta: 0.75 }")
                case "softmax":
                    x = add("Softmax", [x])
                case "sum" | "concat":
                    x = add("Eltwise" if layer.kind == "sum" else "Concat", [chain(x, part) for part in layer.branches])
        return x

    last = chain("data", layers)
    return "".join(lines).replace(f'"{last}"', '"scores"')


def input_layer(name: str, *shape: int) -> str:
    return f'layer {{ name: "{name}" type: "Input" top: "{name}" input_param {{ shape {{ dim: {list(shape)} }} }} }}\n'


LOSS = 'layer { name: "loss" type: "SoftmaxWithLoss" bottom: "scores" bottom: "label" top: "loss" }\n'
