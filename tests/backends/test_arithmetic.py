"""The faster ways to do a step's arithmetic give the plain way's numbers."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from netbrew.backends.tensorflow import Arithmetic, Program, Variables, fourier
from netbrew.graph import ops
from tests.support.golden import assert_close, conv, dense, graph_of, layer, pool, random_weights


def with_gradients(function, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = function(*inputs)
    return [y, *tape.gradient(y, inputs, tf.cast(np.random.default_rng(1).normal(size=y.shape), y.dtype))]


@pytest.mark.parametrize("seed", range(40))
def test_fourier_convolution_is_the_direct_one_for_any_window(seed):
    random = np.random.default_rng(seed)
    kernel, dilation = random.integers(1, 6, 2).tolist(), random.choice([1, 1, 2], 2).tolist()
    window = ops.Window(kernel, (1, 1), random.integers(-1, 7, (2, 2)).tolist(), dilation)
    sizes = [
        max(extent - sum(padding), 3) + int(random.integers(5))
        for extent, padding in zip(window.extent, window.padding, strict=True)
    ]
    x, weights = tf.constant(random.normal(size=(*sizes, 3, 2))), tf.constant(random.normal(0, 0.2, (*kernel, 3, 4)))

    def directly(x, weights):
        (top, bottom), (left, right) = (np.array(window.padding) + 1).tolist()
        x = tf.pad(tf.transpose(x, (3, 0, 1, 2)), [(0, 0), (top, bottom), (left, right), (0, 0)])[:, 1:-1, 1:-1]
        height, width = window.positions(sizes)
        taps = itertools.product(*(enumerate(range(0, k * d, d)) for k, d in zip(kernel, dilation, strict=True)))
        y = sum(x[:, row : row + height, at : at + width] @ weights[i, j] for (i, row), (j, at) in taps)
        return tf.transpose(y, (1, 2, 3, 0))

    convolve = fourier.Fourier(tuple(sizes), window.positions(sizes), window)
    x *= random.random((*sizes, 1, 2)) < (1 if seed % 2 else 0.2)

    def cleared(x, weights):
        return convolve.with_exact_zeros(convolve(x, weights), x, tf.constant(True))

    found = with_gradients(cleared, tf.cast(x, tf.float32), tf.cast(weights, tf.float32))

    expected = with_gradients(directly, x, weights)
    for ours, exact in zip(found, expected, strict=True):
        assert_close(ours, exact.numpy().astype(np.float32))
    np.testing.assert_array_equal(found[0] == 0, expected[0] == 0)


def wide_net(*middle):
    return graph_of(
        conv("num_output: 32 kernel_size: 5 pad: 2", "x", "a"),
        *middle,
        pool("kernel_size: 3 stride: 2", "a", "b"),
        layer("ReLU", "b", "b"),
        conv("num_output: 32 kernel_size: 5 pad: 2 bias_term: false", "b", "c"),
        pool("pool: AVE kernel_size: 3 stride: 2 pad: 1", "c", "d"),
        dense("num_output: 3", "d", "e"),
        layer("SoftmaxWithLoss", "e label", "loss"),
        phase="train",
        x=(128, 32, 12, 12),
        label=(128,),
    )


def traced(graph, arithmetic, batch=3, bias=1, margin=0):
    """The loss and its gradients, and the types that each kind of operation gives."""
    weights = {name: array * (0.05 if array.ndim > 1 else bias) for name, array in random_weights(graph).items()}
    variables = Variables([graph], weights)
    learning = [variable for variable in variables.by_name.values() if variable.trainable]

    @tf.function(input_signature=[tf.TensorSpec((batch, 32, 12, 12))], autograph=False)
    def run(x):
        with tf.GradientTape() as tape:
            loss = Program(graph, variables, arithmetic)({"x": x, "label": [0.0, 2, 1]}).loss
        return [loss, *tape.gradient(loss, learning)]

    kinds = {(op.type, op.outputs[0].dtype.name) for op in run.get_concrete_function().graph.operations if op.outputs}
    images = np.random.default_rng(0).normal(size=(3, 32, 12, 12)).astype(np.float32)
    images[..., :margin] = 0
    return run(images), kinds


@pytest.mark.parametrize("batch", [3, None])
def test_a_net_of_wide_convolutions_goes_through_the_fourier_transform(batch):
    expected, plain = traced(wide_net(), Arithmetic())

    found, kinds = traced(wide_net(), Arithmetic(transforms=True), batch)

    assert ("Conv2D", "float32") in plain - kinds
    for ours, direct in zip(found, expected, strict=True):
        assert_close(ours, direct.numpy())


def test_a_black_background_gives_a_bias_of_zero_no_gradient():
    graph = wide_net(layer("ReLU", "a", "a", name="first"))

    found, expected = (traced(graph, Arithmetic(transforms=on), bias=0, margin=8)[0] for on in (True, False))

    for ours, direct in zip(found, expected, strict=True):
        assert_close(ours, direct.numpy())


def test_a_root_never_sees_the_fourier_transforms_rounding():
    graph = wide_net(layer("Power", "a", "a", "power_param { power: 0.5 shift: 1e-9 }", name="root"))

    plans = [fourier.plan(node.op, node, graph) for node in graph.nodes if isinstance(node.op, ops.Conv)]

    assert list(map(bool, plans)) == [False, True]


@pytest.mark.parametrize(("kind", "settings"), [("Exp", ""), ("Power", "power_param { power: -1 }")])
def test_values_of_unbounded_range_never_enter_the_fourier_transform(kind, settings):
    graph = wide_net(layer("ReLU", "a", "a", name="first") + layer(kind, "a", "a", settings, name="wild"))

    plans = [fourier.plan(node.op, node, graph) for node in graph.nodes if isinstance(node.op, ops.Conv)]

    assert list(map(bool, plans)) == [True, False]


def test_a_large_kernel_on_large_images_needs_no_table_of_gigabytes():
    window = ops.Window((65, 65), (1, 1), ((32, 32),) * 2, (1, 1))

    assert not fourier.is_faster(fourier.Fourier((512, 512), (512, 512), window), channels=1, filters=4, batch=16)


@pytest.mark.parametrize(
    ("settings", "channels"), [("kernel_size: 3", 32), ("kernel_size: 5 stride: 2", 32), ("kernel_size: 5", 3)]
)
def test_other_convolutions_stay_direct(settings, channels):
    graph = graph_of(conv(f"num_output: 32 {settings}"), x=(64, channels, 16, 16))
    program = Program(graph, Variables([graph], random_weights(graph)), Arithmetic(transforms=True))

    run = tf.function(lambda x: program({"x": x}).outputs, autograph=False).get_concrete_function(
        tf.zeros((2, channels, 16, 16))
    )

    assert "Conv2D" in {op.type for op in run.graph.operations}


def test_bfloat16_is_for_the_products_and_not_for_the_loss_or_the_gradients():
    graph = wide_net(*(layer(kind, "a", "a", name=kind) for kind in ("BatchNorm", "Scale", "TanH")))
    expected, _ = traced(graph, Arithmetic())

    found, kinds = traced(graph, Arithmetic(bfloat16=True))

    assert {dtype for kind, dtype in kinds if kind in ("Conv2D", "MatMul", "FusedBatchNormV3")} == {"bfloat16"}
    assert {dtype for kind, dtype in kinds if kind in ("Tanh", "LogSoftmax")} == {"float32"}
    assert {each.dtype for each in found} == {tf.float32}
    np.testing.assert_allclose(found[0], expected[0], rtol=0.02)
    ours, exact = (np.concatenate([np.ravel(gradient) for gradient in each[1:]]) for each in (found, expected))
    assert np.corrcoef(ours, exact)[0, 1] > 0.99
