"""The one operator that stands for every Keras layer which has no operators of its own, and what it may name."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from netbrew.graph.ops.base import Op
from netbrew.graph.types import Shape, ShapeError, TensorType, expect

SEPARATE_INPUTS = frozenset({"GroupQueryAttention", "GroupedQueryAttention", "MultiHeadAttention"})
"""These take their inputs one by one, and all others as a list."""

_BY_RANK = "AdaptiveAveragePooling AdaptiveMaxPooling AveragePooling Conv ConvLSTM Cropping GlobalAveragePooling"
_BY_RANK += " GlobalMaxPooling MaxPooling SpatialDropout UpSampling ZeroPadding"
_OTHERS = """
    Activation Add AdditiveAttention AlphaDropout Attention AugMix AutoContrast Average Bidirectional CategoryEncoding
    CenterCrop Concatenate ContrastLimitedAdaptiveHistogramEqualization Conv1DTranspose Conv2DTranspose Conv3DTranspose
    Dense DepthwiseConv1D DepthwiseConv2D Discretization Dot Dropout ELU EinsumDense Embedding Equalization Flatten GRU
    GaussianDropout GaussianNoise GroupNormalization Hashing Identity LSTM LayerNormalization LeakyReLU Maximum
    MelSpectrogram Minimum Multiply Normalization PReLU Permute RMSNormalization RandAugment RandomBrightness
    RandomColorDegeneration RandomColorJitter RandomContrast RandomCrop RandomElasticTransform RandomErasing RandomFlip
    RandomGaussianBlur RandomGrayscale RandomHue RandomInvert RandomPerspective RandomPosterization RandomRotation
    RandomSaturation RandomSharpness RandomShear RandomTranslation RandomZoom ReLU RepeatVector Rescaling Reshape
    Resizing STFTSpectrogram SeparableConv1D SeparableConv2D SimpleRNN Softmax Solarization Subtract TimeDistributed
    ReversibleEmbedding TernaryDense UnitNormalization
"""
STOCK_LAYERS = frozenset(
    {*_OTHERS.split(), *SEPARATE_INPUTS, *(f"{kind}{rank}D" for kind in _BY_RANK.split() for rank in (1, 2, 3))}
)
"""None of them runs code that it is given, or opens a file."""


@dataclass(frozen=True)
class KerasLayer(Op, name="keras_layer"):
    """(inputs..., weights...): a stock layer of Keras 3. Its weights are in Keras's order, and none is state."""

    kind: str
    arguments: str
    """Those of its constructor, in JSON."""
    takes: tuple[Shape, ...]
    gives: tuple[Shape, ...]
    training: bool = False

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        if not 0 < len(self.takes) <= len(inputs):
            raise ShapeError(f"this {self.kind} takes {len(self.takes)} inputs")
        for x, shape in zip(inputs, self.takes, strict=False):
            expect(f"the input of this {self.kind}", x, shape)
        return tuple(map(inputs[0].with_shape, self.gives))


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    initializer: dict[str, Any]
    """As Keras writes one: `class_name` and `config`."""


class Measured(NamedTuple):
    """What Keras says of a layer, for inputs of some shapes."""

    outputs: tuple[tuple[int | None, ...], ...]
    weights: tuple[Weight, ...]


def refusal(kind: Any, arguments: Any) -> str | None:
    """Why Keras may not be given these. It would import what a map names, so maps are held to a few plain forms."""
    if not isinstance(kind, str) or kind not in STOCK_LAYERS or not isinstance(arguments, dict):
        return f"{kind} is not among the Keras layers that may be named"
    for key, value in arguments.items():
        is_object = isinstance(value, dict) and value.keys() == {"class_name", "config"}
        if is_object and key in ("layer", "backward_layer"):
            if cause := refusal(value["class_name"], value["config"]):
                return cause
        elif is_object and key.endswith("_initializer") and isinstance(value["config"], dict):
            if not re.fullmatch("[A-Za-z]+", str(value["class_name"])) or not _is_plain([*value["config"].values()]):
                return f"{key} is not one of Keras's initializers"
        elif not _is_plain(value) or (value and key in ("layer", "backward_layer")):
            return f"{key} of {kind} cannot be given like this"
    return None


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list) else not isinstance(value, dict)
