import numpy as np
import pytest

from netbrew.errors import SpecError
from netbrew.graph import BATCH
from netbrew.graph.passes import class_count, classifier, with_preprocessing
from netbrew.network import Network
from netbrew.schemas.preprocessing import ImageFormat, Preprocessing
from tests.support.golden import assert_close, conv, dense, graph_of, layer, random_weights

INPUTS = {"x": (2, 3, 1, 1), "label": (2,)}
HEADS = dense("num_output: 4", "x", "a") + dense("num_output: 5", "x", "b")


def loss(scores, weight):
    return layer("SoftmaxWithLoss", f"{scores} label", f"{scores}_loss", f"loss_weight: {weight}")


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("ending", "width"),
    [
        (loss("a", 1) + loss("b", 0.3), 4),
        (loss("a", 1) + loss("b", 1), 5),
        (layer("Softmax", "a", "p"), 4),
        (layer("Softmax", "a", "p") + layer("ArgMax", "p"), 4),
        (layer("Accuracy", "a label"), 4),
        ("", 5),
    ],
)
def test_which_head_answers(ending, width):
    assert class_count(graph_of(HEADS, ending, **INPUTS)) == width


def test_spare_outputs_go_before_the_softmax_and_the_rest_is_pruned():
    layers = conv("num_output: 4 kernel_size: 1 bias_term: false", "x", "a"), dense("num_output: 5", "x", "b")
    ending = layer("Softmax", "a", "p") + layer("MultinomialLogisticLoss", "p label")
    graph = classifier(graph_of(*layers, ending, **INPUTS), 3)
    weights, x = random_weights(graph), np.linspace(-1, 1, 21, dtype=np.float32).reshape(7, 3, 1, 1)

    assert (list(graph.inputs), list(weights), graph.outputs["probabilities"].shape) == (["x"], ["a/0"], (BATCH, 3))
    assert_close(Network(graph, weights).run(x)["probabilities"], softmax(x[..., 0, 0] @ weights["a/0"][:3, :, 0, 0].T))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (dense("num_output: 2") + layer("ReLU", "y", "z"), "net.prototxt:3: y: has 2 outputs, but there are 3 classes"),
        (conv("num_output: 3 kernel_size: 1 pad: 1"), "this net gives Nx3x3x3"),
        (layer("Scale", "x label", "y", "scale_param { axis: 0 }"), "depend on one input"),
        (layer("Slice", "x", "a b", "slice_param { axis: 0 }"), "fixes the batch size"),
    ],
)
def test_nets_that_cannot_classify(layers, message):
    with pytest.raises(SpecError, match=message):
        classifier(graph_of(layers, **INPUTS), 3)


@pytest.mark.parametrize("use_mean_image", [False, True])
def test_preprocessing_crops_reorders_subtracts_and_scales(use_mean_image):
    random = np.random.default_rng(0)
    pixels, mean_image = random.uniform(0, 255, (3, 5, 6, 3)).astype("f"), random.uniform(0, 255, (3, 5, 6)).astype("f")
    preprocessing = Preprocessing(
        image=ImageFormat(height=5, width=6, channels=3),
        crop=(2, 3),
        channel_order="bgr",
        mean=() if use_mean_image else (10, 20, 30),
        mean_image=use_mean_image,
        scale=0.01,
    )
    mean = mean_image if use_mean_image else np.float32([10, 20, 30]).reshape(3, 1, 1)
    fed = (pixels[..., ::-1].transpose(0, 3, 1, 2) - mean)[:, :, 1:3, 1:4] * np.float32(0.01)

    graph, constants = with_preprocessing(
        classifier(graph_of(layer("Flatten"), x=(1, 3, 2, 3)), 18), preprocessing, mean_image
    )
    network = Network(graph, constants)

    assert_close(network.run({"image": pixels})["probabilities"], softmax(fed.reshape(3, 18)))
    assert_close(network.to_keras()(pixels), softmax(fed.reshape(3, 18)))


def test_preprocessing_must_fit_the_net():
    graph = classifier(graph_of(layer("Flatten"), x=(1, 3, 2, 3)), 2)

    with pytest.raises(SpecError, match="takes 3x2x3, but its images are 1x2x3"):
        with_preprocessing(graph, Preprocessing(image=ImageFormat(height=2, width=3, channels=1)), None)
