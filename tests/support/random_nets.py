"""Random valid Caffe nets, with weights and inputs. Shapes are worked out here, so they owe nothing to the reader."""

from dataclasses import dataclass
from math import ceil, prod

import numpy as np
from google.protobuf import text_format

from netbrew.schemas import caffe_pb2 as pb

_LARGEST_BLOB = 20_000


@dataclass
class RandomNet:
    prototxt: bytes
    caffemodel: bytes
    inputs: dict
    shapes: dict
    """Of every blob."""
    types: set
    viewed: set
    """The blobs that share memory with a Flatten's or Reshape's top, so that later work in place may change them."""


def random_net(seed):
    maker = _Maker(np.random.default_rng(seed))
    steps = maker.between(4, 14)
    while len(maker.net.layer) <= steps:
        maker.grow()
    return RandomNet(
        text_format.MessageToString(maker.net).encode(),
        maker.weights.SerializeToString(),
        {"data": maker.normal(maker.input_shape)},
        maker.shapes,
        {layer.type for layer in maker.net.layer},
        {layer.bottom[0] for layer in maker.net.layer if layer.type in ("Flatten", "Reshape")},
    )


def difference(found, expected):
    """The largest difference in any output, as a share of that output's largest value where that is over 1."""
    assert {name: x.shape for name, x in found.items()} == {name: x.shape for name, x in expected.items()}
    return float(np.max([np.abs(found[name] - x).max() / max(1, np.abs(x).max()) for name, x in expected.items()]))


class _Maker:
    """Each method named in `grow` adds a layer or a few on the blob `x`, or nothing if they do not fit there."""

    def __init__(self, random):
        self.random = random
        self.net, self.weights = pb.NetParameter(name="random"), pb.NetParameter()
        self.input_shape = (self.between(1, 3), self.pick([1, 2, 3, 4, 6]), self.between(5, 18), self.between(5, 18))
        self.shapes, self.was_read = {"data": self.input_shape}, {"data"}
        self.net.layer.add(name="input", type="Input", top=["data"], input_param={"shape": [{"dim": self.input_shape}]})

    def grow(self):
        blobs = list(self.shapes)
        x = blobs[-1] if self.chance(0.75) else self.pick(blobs)
        anywhere = [self.activation] * 3 + [self.batch_norm, self.scale, self.prelu, self.eltwise, self.concat]
        anywhere += [self.slice, self.pick([self.inner_product, self.flatten, self.reshape, self.softmax, self.tile])]
        on_images = [self.convolution] * 4 + [self.pooling] * 3 + [self.deconvolution, self.lrn, self.crop]
        on_images += [self.pick([self.mvn, self.reduction, self.lrn])]
        self.pick(anywhere + on_images * (len(self.shapes[x]) == 4))(x, self.shapes[x])

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def real(self, low, high):
        return round(float(self.random.uniform(low, high)), 3)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share=0.5):
        return bool(self.random.random() < share)

    def normal(self, shape, deviation=1.0):
        return np.asarray(self.random.normal(0, deviation, shape), np.float32)

    def pair(self, low, high):
        first = self.between(low, high)
        return first, first if self.chance(0.7) else self.between(low, high)

    def axis(self, shape):
        """Any but the batch's, and the same as a user might write it."""
        axis = 1 if self.chance() else self.between(1, len(shape) - 1)
        return axis, axis - len(shape) if self.chance(0.2) else axis

    def add(self, kind, bottoms, *shapes, blobs=(), in_place=False, **fields):
        if any(min(shape) < 1 or prod(shape) > _LARGEST_BLOB for shape in shapes):
            return None
        name = f"{kind.lower()}{len(self.net.layer)}"
        if in_place and bottoms[0] not in self.was_read and self.chance(0.6):
            tops = bottoms[:1]
        else:
            tops = [name if self.chance(0.8) else f"{name}/out"] + [f"{name}_{at}" for at in range(1, len(shapes))]
            self.was_read.update(bottoms)
        self.shapes.update(zip(tops, map(tuple, shapes), strict=True))
        self.net.layer.add(name=name, type=kind, bottom=bottoms, top=tops, **fields)
        stored = [{"shape": {"dim": blob.shape}, "data": blob.ravel().tolist()} for blob in blobs]
        self.weights.layer.add(name=name, type=kind, blobs=stored)
        return tops[0]

    def convolution(self, x, shape, kind="Convolution"):
        group = self.pick([1] + [count for count in range(1, shape[1] + 1) if shape[1] % count == 0])
        outputs, has_bias = group * self.between(1, 4 if group < 5 else 1), self.chance(0.8)
        kernel, stride, pad = self.pair(1, 5), self.pair(1, self.pick([1, 3])), self.pair(0, 2)
        dilation = self.pair(1, self.pick([1, 1, 3]))
        extent = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
        axes = list(zip(shape[2:], extent, stride, pad, strict=True))
        if kind == "Convolution":
            sizes, channels = [(n + 2 * p - e) // s + 1 for n, e, s, p in axes], (outputs, shape[1] // group)
        else:
            sizes, channels = [(n - 1) * s + e - 2 * p for n, e, s, p in axes], (shape[1], outputs // group)
        settings = {"num_output": outputs, "group": group, "bias_term": has_bias, "dilation": dilation}
        for name, field, (h, w) in ("kernel", "kernel_size", kernel), ("stride", "stride", stride), ("pad", "pad", pad):
            settings |= {field: [h]} if h == w else self.pick([{field: [h, w]}, {f"{name}_h": h, f"{name}_w": w}])
        weights = self.normal((*channels, *kernel), (shape[1] // group * prod(kernel)) ** -0.5)
        blobs = [weights] + [self.normal(outputs, 0.3)] * has_bias
        return self.add(kind, [x], (shape[0], outputs, *sizes), blobs=blobs, convolution_param=settings)

    def deconvolution(self, x, shape):
        self.convolution(x, shape, "Deconvolution")

    def pooling(self, x, shape):
        settings = {"pool": self.pick(["MAX", "AVE"])}
        if self.chance(0.1):
            self.add("Pooling", [x], (*shape[:2], 1, 1), pooling_param=settings | {"global_pooling": True})
            return
        kernel, stride = self.pair(1, 4), self.pair(1, 3)
        pad = [min(p, k - 1) for p, k in zip(self.pair(0, 2), kernel, strict=True)]
        sizes = []
        for n, k, s, p in zip(shape[2:], kernel, stride, pad, strict=True):
            count = ceil((n + 2 * p - k) / s) + 1
            count -= any(pad) and (count - 1) * s >= n + p
            if n + 2 * p < k or (count - 1) * s >= n + p:
                return  # A window with no pixel in it gives no number worth comparing.
            sizes.append(count)
        for name, field, (h, w) in ("kernel", "kernel_size", kernel), ("stride", "stride", stride), ("pad", "pad", pad):
            settings |= {field: h} if h == w else {f"{name}_h": h, f"{name}_w": w}
        self.add("Pooling", [x], (*shape[:2], *sizes), pooling_param=settings)

    def lrn(self, x, shape):
        settings = {"local_size": self.pick([1, 3, 5]), "alpha": self.real(0.01, 2), "beta": self.real(0.3, 1)}
        settings |= {"k": self.pick([1, 2]), "norm_region": self.pick(["ACROSS_CHANNELS"] * 2 + ["WITHIN_CHANNEL"])}
        self.add("LRN", [x], shape, lrn_param=settings)

    def mvn(self, x, shape):
        # A small eps would magnify the rounding in a blob that is nearly flat.
        settings = {"normalize_variance": self.chance(), "across_channels": self.chance(), "eps": self.real(0.1, 1)}
        self.add("MVN", [x], shape, mvn_param=settings)

    def batch_norm(self, x, shape):
        count = self.real(0.5, 900)
        blobs = [self.normal(shape[1], 0.5) * count, self.random.uniform(0.5, 2, shape[1]) * count, np.array([count])]
        settings = self.pick([{}, {"eps": 0.01}, {"use_global_stats": True}, {"use_global_stats": False, "eps": 0.1}])
        y = self.add("BatchNorm", [x], shape, blobs=blobs, in_place=True, batch_norm_param=settings)
        if self.chance(0.7):
            blobs = [self.normal(shape[1]), self.normal(shape[1], 0.3)]
            self.add("Scale", [y], shape, blobs=blobs, in_place=True, scale_param={"bias_term": True})

    def scale(self, x, shape):
        axis, written = self.axis(shape)
        count = self.between(0, len(shape) - axis)
        settings, sizes = {"axis": written, "num_axes": count}, shape[axis : axis + count]
        if self.chance(0.3):
            self.add("Bias", [x], shape, blobs=[self.normal(sizes)], in_place=True, bias_param=settings)
        elif self.chance(0.3) and (others := self.others(x, lambda other: other == shape[: len(other)])):
            self.add("Scale", [x, self.pick(others)], shape, scale_param={"axis": 0})
        else:
            blobs = [self.normal(sizes) for _ in range(self.between(1, 2))]
            settings["bias_term"] = len(blobs) == 2
            self.add("Scale", [x], shape, blobs=blobs, in_place=True, scale_param=settings)

    def prelu(self, x, shape):
        is_shared = self.chance(0.3)
        slopes = self.normal(() if is_shared else shape[1], 0.5)
        self.add("PReLU", [x], shape, blobs=[slopes], in_place=True, prelu_param={"channel_shared": is_shared})

    def activation(self, x, shape):
        line = {"scale": self.real(0.2, 1.2), "shift": self.real(0.1, 1)}
        kind, fields = self.pick(
            [
                *[("ReLU", {})] * 4,
                ("ReLU", {"relu_param": {"negative_slope": self.real(-0.3, 0.3)}}),
                ("ELU", {"elu_param": {"alpha": self.real(0.2, 2)}}),
                *[(kind, {}) for kind in ("Sigmoid", "TanH", "BNLL", "AbsVal", "Dropout")],
                ("Power", {"power_param": line}),
                ("Power", {"power_param": line | {"power": self.pick([2, 0.5, -1])}}),
                ("Exp", {"exp_param": line | {"base": self.pick([-1, 2])}}),
                ("Log", {"log_param": line | {"base": self.pick([-1, 10])}}),
            ]
        )
        if kind in ("Power", "Exp", "Log"):
            x = self.add("Sigmoid", [x], shape)  # Positive, and small.
        self.add(kind, [x], shape, in_place=kind in ("ReLU", "ELU", "Sigmoid", "TanH", "Dropout"), **fields)

    def others(self, x, fits):
        return [name for name, shape in self.shapes.items() if name != x and fits(shape)]

    def company(self, x, shape, fits):
        """x and one or two blobs that fit it, for which a branch is made if need be."""
        others = self.others(x, fits) or [self.add("TanH", [x], shape)]
        return [x, *(self.pick(others) for _ in range(self.between(1, 2)))]

    def eltwise(self, x, shape):
        bottoms = self.company(x, shape, lambda other: other == shape)
        weighted = {"coeff": [self.pick([1, -1, self.real(-1, 1)]) for _ in bottoms]}
        settings = self.pick([{}, weighted, {"operation": "MAX"}, {"operation": "PROD"}])
        self.add("Eltwise", bottoms, shape, eltwise_param=settings)

    def concat(self, x, shape):
        axis, written = self.axis(shape)
        bottoms = self.company(x, shape, lambda other: other[axis:] and _with(other, axis, 0) == _with(shape, axis, 0))
        size = sum(self.shapes[bottom][axis] for bottom in bottoms)
        self.add("Concat", bottoms, _with(shape, axis, size), concat_param={"axis": written})

    def slice(self, x, shape):
        axis, written = self.axis(shape)
        if shape[axis] % 2 == 0 and self.chance(0.3):
            self.add("Slice", [x], *[_with(shape, axis, shape[axis] // 2)] * 2, slice_param={"axis": written})
        elif shape[axis] > 1:
            points = sorted({self.between(1, shape[axis] - 1) for _ in range(self.between(1, 2))})
            parts = [_with(shape, axis, int(size)) for size in np.diff([0, *points, shape[axis]])]
            self.add("Slice", [x], *parts, slice_param={"axis": written, "slice_point": points})

    def crop(self, x, shape):
        axis = self.between(1, 3)
        if others := self.others(x, lambda other: len(other) == 4 and all(np.less_equal(other, shape)[axis:])):
            reference = self.pick(others)
            sizes = self.shapes[reference][axis:]
            offsets = [self.between(0, whole - part) for whole, part in zip(shape[axis:], sizes, strict=True)]
            settings = {"axis": axis, "offset": self.pick([offsets, [min(offsets)]])}
            self.add("Crop", [x, reference], (*shape[:axis], *sizes), crop_param=settings)

    def inner_product(self, x, shape):
        axis, written = self.axis(shape)
        inputs, outputs = prod(shape[axis:]), self.between(1, 12)
        settings = {"num_output": outputs, "axis": written, "transpose": self.chance(0.3), "bias_term": self.chance()}
        weights = self.normal((inputs, outputs) if settings["transpose"] else (outputs, inputs), inputs**-0.5)
        blobs = [weights] + [self.normal(outputs, 0.3)] * settings["bias_term"]
        self.add("InnerProduct", [x], (*shape[:axis], outputs), blobs=blobs, inner_product_param=settings)

    def flatten(self, x, shape):
        axis, written = self.axis(shape)
        end = self.between(axis, len(shape) - 1)
        flat = (*shape[:axis], prod(shape[axis : end + 1]), *shape[end + 1 :])
        self.add("Flatten", [x], flat, flatten_param={"axis": written, "end_axis": end})

    def reshape(self, x, shape):
        sizes, left = [], prod(shape[1:])
        for _ in range(self.pick([1, 2, 2])):
            sizes.append(self.pick([size for size in range(1, 13) if left % size == 0]))
            left //= sizes[-1]
        settings = self.pick([{"shape": {"dim": [0, *sizes, -1]}}, {"shape": {"dim": [*sizes, left]}, "axis": 1}])
        self.add("Reshape", [x], (shape[0], *sizes, left), reshape_param=settings)

    def softmax(self, x, shape):
        self.add("Softmax", [x], shape, softmax_param={"axis": self.axis(shape)[1]})

    def tile(self, x, shape):
        axis, written = self.axis(shape)
        self.add("Tile", [x], _with(shape, axis, 2 * shape[axis]), tile_param={"axis": written, "tiles": 2})

    def reduction(self, x, shape):
        axis, operation = self.between(2, 3), self.pick(["SUM", "ASUM", "SUMSQ", "MEAN"])
        coefficient = 1 if operation == "MEAN" else 1 / prod(shape[axis:])
        settings = {"axis": axis, "operation": operation, "coeff": coefficient}
        self.add("Reduction", [x], shape[:axis], reduction_param=settings)


def _with(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])
