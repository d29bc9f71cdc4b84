"""netbrew's compiled step on one synthetic batch: no data, no transforms, no log. Arguments: the recipe's KEY=VALUE."""

import itertools
import sys

import numpy as np

from benchmarks.contenders import report
from benchmarks.nets import CLASSES, DECAY, MOMENTUM, RATE
from netbrew.backends.keras import Variables
from netbrew.formats.loading import load_net
from netbrew.schemas.recipe import Recipe
from netbrew.training import dials
from netbrew.training.hardware import hardware_for
from netbrew.training.optimiser import Optimiser
from netbrew.training.step import Step


def main(*settings: str) -> None:
    import tensorflow as tf

    chosen = dict(pair.split("=") for pair in settings)
    recipe = Recipe(base_lr=RATE, momentum=MOMENTUM, weight_decay=DECAY, max_iter=0, **chosen)
    hardware, net = hardware_for(recipe), load_net("bare.prototxt", None, phase="train")
    graph, random = net.graph, np.random.default_rng(0)
    _, channels, height, width = graph.inputs["data"].shape
    batch = {  # variables, so that nothing is worked out ahead as a constant
        "data": tf.Variable(random.uniform(-0.5, 0.5, (graph.batch_size, height, width, channels)), dtype="float32"),
        "label": tf.Variable(random.integers(CLASSES, size=graph.batch_size).astype(np.float32)),
    }
    variables = Variables([graph], net.weights)
    step = Step(recipe, graph, variables, Optimiser(recipe, graph, variables, ()), lambda: batch, ["data"], hardware)
    for iteration in itertools.count():
        step(iteration, {dials.RATE: RATE})
        report(iteration)


if __name__ == "__main__":
    main(*sys.argv[1:])
