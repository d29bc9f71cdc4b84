"""netbrew's compiled step on one synthetic batch: no data, no transforms, no log. Arguments: the recipe's KEY=VALUE."""

import sys
import time

import numpy as np

from benchmarks.contenders import report
from benchmarks.nets import CLASSES, DECAY, MOMENTUM, RATE
from netbrew.backends.tensorflow import Variables
from netbrew.formats.loading import load_net
from netbrew.graph import Graph, Weights
from netbrew.schemas.recipe import Recipe
from netbrew.training.hardware import hardware_for
from netbrew.training.optim import schedules
from netbrew.training.optim.optimiser import Optimiser
from netbrew.training.step import MOST_AT_ONCE, Step


def step_of(graph: Graph, weights: Weights, *settings: str) -> Step:
    import tensorflow as tf

    chosen = dict(pair.split("=") for pair in settings)
    recipe = Recipe(base_lr=RATE, momentum=MOMENTUM, weight_decay=DECAY, max_iter=0, **chosen)
    hardware, random, (image, label) = hardware_for(recipe), np.random.default_rng(0), graph.inputs
    _, channels, height, width = graph.inputs[image].shape
    batch = {  # variables, so that nothing is worked out ahead as a constant
        image: tf.Variable(random.uniform(-0.5, 0.5, (graph.batch_size, height, width, channels)), dtype="float32"),
        label: tf.Variable(random.integers(CLASSES, size=graph.batch_size).astype(np.float32)),
    }
    variables = Variables([graph], weights)
    return Step(recipe, graph, variables, Optimiser(recipe, graph, variables, ()), lambda: batch, [image], hardware)


def main(*settings: str) -> None:
    net = load_net("bare.prototxt", None, phase="train")
    step, iteration, count = step_of(net.graph, net.weights, *settings), 0, 1
    while True:
        began = time.monotonic()
        step.run(iteration, [{schedules.RATE: RATE}] * count)
        report(iteration := iteration + count)
        count = min(MOST_AT_ONCE, max(1, int(count * 0.15 / (time.monotonic() - began))))  # as the trainer groups them


if __name__ == "__main__":
    main(*sys.argv[1:])
