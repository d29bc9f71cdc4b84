"""Loss layers and Accuracy."""

from math import log

from netbrew.formats.caffe.layer import Layer, register, require
from netbrew.graph import Shape, Size, Value, ops
from netbrew.graph.types import agree, known, product
from netbrew.schemas import caffe_pb2 as pb

_LARGEST_SOFTMAX_LOSS = -log(2.0**-126)  # of the smallest normal float32
_SMALLEST_PROBABILITY = 1e-20
_MODES = pb.LossParameter


@register("SoftmaxWithLoss", bottoms=2, tops=(1, 2), is_loss=True)
def softmax_with_loss(layer: Layer, scores: Value, labels: Value) -> list[Value]:
    require(not layer.message.loss_param.label_smoothing, "label_smoothing, from NVIDIA's fork, is not supported")
    axis = layer.axis(scores, layer.message.softmax_param.axis)
    labels = _labels_for(layer, scores, labels, axis)
    losses = layer.add(ops.SoftmaxCrossEntropy(axis, _LARGEST_SOFTMAX_LOSS), scores, labels)
    loss = _normalized(layer, losses, labels, batch_axes=axis)
    return [loss, layer.add(ops.Softmax(axis), scores)] if len(layer.message.top) == 2 else [loss]


@register("InfogainLoss", bottoms=(2, 3), tops=(1, 2), is_loss=True)
def infogain_loss(layer: Layer, scores: Value, labels: Value, gain: Value | None = None) -> list[Value]:
    require(gain, "give the matrix as a third bottom: netbrew does not open infogain_loss_param's source")
    assert gain is not None
    axis = layer.axis(scores, layer.message.infogain_loss_param.axis)
    classes, labels = known(scores.shape[axis]), _labels_for(layer, scores, labels, axis)
    chosen = layer.add(ops.OneHot(labels.rank, classes), labels)
    rows = layer.add(ops.Dense(), chosen, layer.reshape(gain, (classes, classes), "the matrix"))
    if axis != labels.rank:
        rows = layer.add(ops.Transpose((*range(axis), labels.rank, *range(axis, labels.rank))), rows)
    probabilities = layer.add(ops.Softmax(axis), scores)
    terms = layer.add(ops.Multiply(), rows, _negative_log(layer, probabilities))
    loss = _normalized(layer, layer.add(ops.Reduce("sum", (axis,)), terms), labels, batch_axes=axis)
    return [loss, probabilities][: max(len(layer.message.top), 1)]


@register("MultinomialLogisticLoss", bottoms=2, is_loss=True)
def multinomial_logistic_loss(layer: Layer, probabilities: Value, labels: Value) -> Value:
    rows, chosen = _rows_and_one_hot(layer, probabilities, labels)
    return _batch_mean(layer, _negative_log(layer, layer.sum(layer.add(ops.Multiply(), rows, chosen), 1)))


@register("HingeLoss", bottoms=2, is_loss=True)
def hinge_loss(layer: Layer, scores: Value, labels: Value) -> Value:
    spec = layer.message.hinge_loss_param
    rows, chosen = _rows_and_one_hot(layer, scores, labels)
    signed = layer.add(ops.Multiply(), rows, layer.affine(chosen, -2, 1))
    margins = layer.add(ops.Relu(), layer.affine(signed, shift=1))
    return _batch_mean(layer, margins if spec.norm == spec.L1 else layer.add(ops.Power(2), margins))


@register("SigmoidCrossEntropyLoss", bottoms=2, is_loss=True)
def sigmoid_cross_entropy_loss(layer: Layer, scores: Value, targets: Value) -> Value:
    targets = _same_rows(layer, scores, targets, scores.shape)
    losses = layer.add(ops.Subtract(), layer.add(ops.Softplus(), scores), layer.add(ops.Multiply(), scores, targets))
    return _normalized(layer, losses, targets, batch_axes=1, default=_MODES.BATCH_SIZE)


@register("EuclideanLoss", bottoms=2, is_loss=True)
def euclidean_loss(layer: Layer, a: Value, b: Value) -> Value:
    return layer.affine(_batch_mean(layer, _squared_differences(layer, a, b)), 0.5)


@register("ContrastiveLoss", bottoms=3, is_loss=True)
def contrastive_loss(layer: Layer, a: Value, b: Value, similar: Value) -> Value:
    spec = layer.message.contrastive_loss_param
    require(not set(a.shape[2:]) - {1}, f"needs one vector for each pair, not {a.type}")
    squared = layer.sum(_squared_differences(layer, a, b), 1)
    if spec.legacy_version:
        apart = layer.add(ops.Relu(), layer.affine(squared, -1, spec.margin))
    else:
        distance = layer.add(ops.Power(0.5), layer.add(ops.Clip(low=1e-20), squared))  # no infinite slope at 0
        apart = layer.add(ops.Power(2), layer.add(ops.Relu(), layer.affine(distance, -1, spec.margin)))
    differ = layer.add(ops.Equal(), _same_rows(layer, a, similar, a.shape[:1]), layer.constant(0))
    pulled = layer.add(ops.Multiply(), squared, layer.affine(differ, -1, 1))
    losses = layer.add(ops.Add(), pulled, layer.add(ops.Multiply(), apart, differ))
    return layer.affine(_batch_mean(layer, losses), 0.5)


@register("Accuracy", bottoms=2, tops=(1, 2))
def accuracy(layer: Layer, scores: Value, labels: Value) -> list[Value]:
    spec = layer.message.accuracy_param
    axis = layer.axis(scores, spec.axis)
    labels = _labels_for(layer, scores, labels, axis)
    layer.head(scores, 0)
    _, best = layer.add_node(ops.TopK(axis, spec.top_k, "last"), scores)
    found = layer.add(ops.Equal(), best, layer.add(ops.Reshape(axis, axis, (1,)), labels))
    hits = layer.add(ops.Reduce("sum", (axis,)), found)
    counted = _counted(layer, labels, spec.ignore_label) if spec.HasField("ignore_label") else None
    if counted:
        hits = layer.add(ops.Multiply(), hits, counted)
        overall = _share(layer, layer.sum(hits), layer.sum(counted))
    else:
        overall = layer.add(ops.Reduce("mean", tuple(range(hits.rank))), hits)
    layer.builder.metrics[layer.message.top[0]] = overall
    if len(layer.message.top) == 1:
        return [overall]
    chosen = layer.add(ops.OneHot(labels.rank, known(scores.shape[axis])), labels)
    by_class = ops.Reduce("sum", tuple(range(labels.rank)))
    right, seen = (layer.add(by_class, layer.add(ops.Scale(0), chosen, mask)) for mask in (hits, counted or hits))
    return [overall, _share(layer, right, seen if counted else layer.add(by_class, chosen))]


def _labels_for(layer: Layer, scores: Value, labels: Value, axis: int) -> Value:
    """One label for each position of the scores but the classes. Caffe checks only their number."""
    return layer.reshape(labels, scores.type.with_axis(axis).shape, f"for scores of {scores.type}, the label blob")


def _same_rows(layer: Layer, first: Value, other: Value, shape: Shape) -> Value:
    rows: list[Size] = [first.type.size(0)]
    require(agree(rows, other.shape[:1]), f"its bottoms differ in their batch size: {first.type} and {other.type}")
    return layer.reshape(other, shape, f"beside {first.type}, the other bottom")


def _rows_and_one_hot(layer: Layer, scores: Value, labels: Value) -> tuple[Value, Value]:
    labels = _same_rows(layer, scores, labels, scores.shape[:1])
    return layer.flatten(scores, 1), layer.add(ops.OneHot(1, known(product(scores.shape[1:]))), labels)


def _squared_differences(layer: Layer, a: Value, b: Value) -> Value:
    return layer.add(ops.Power(2), layer.add(ops.Subtract(), a, _same_rows(layer, a, b, a.shape)))


def _negative_log(layer: Layer, probabilities: Value) -> Value:
    """Caffe raises a probability to a floor, and lets the gradient through all the same."""
    lacking = layer.add(ops.Relu(), layer.affine(probabilities, -1, _SMALLEST_PROBABILITY))
    raised = layer.add(ops.Add(), probabilities, layer.add(ops.StopGradient(), lacking))
    return layer.affine(layer.add(ops.Log(), raised), -1)


def _batch_mean(layer: Layer, losses: Value, batch_axes: int = 1) -> Value:
    return layer.add(ops.Reduce("mean", tuple(range(batch_axes))), layer.sum(losses, batch_axes))


def _counted(layer: Layer, labels: Value, ignored: int) -> Value:
    return layer.affine(layer.add(ops.Equal(), labels, layer.constant(ignored)), -1, 1)


def _share(layer: Layer, amount: Value, count: Value) -> Value:
    return layer.add(ops.Divide(), amount, layer.add(ops.Clip(low=1), count))


def _normalized(layer: Layer, losses: Value, labels: Value, batch_axes: int, default: int = _MODES.VALID) -> Value:
    """One number from a loss for each label, by `loss_param`."""
    spec, mode = layer.message.loss_param, default
    if spec.HasField("normalization"):
        mode = spec.normalization
    elif spec.HasField("normalize"):
        mode = _MODES.VALID if spec.normalize else _MODES.BATCH_SIZE
    if spec.HasField("ignore_label"):
        counted = _counted(layer, labels, spec.ignore_label)
        losses = layer.add(ops.Multiply(), losses, counted)
        if mode == _MODES.VALID:
            return _share(layer, layer.sum(losses), layer.sum(counted))
    if mode == _MODES.NONE:
        return layer.sum(losses)
    return _batch_mean(layer, losses, batch_axes if mode == _MODES.BATCH_SIZE else losses.rank)
