"""Write files as Keras 1 and 2 laid them out."""

import json

import h5py
import numpy as np


def layer(kind, name, *inputs, **config):
    """In a functional model, each of `inputs` is one call: a list of `[layer, call, output]`, or names in a string."""
    calls = [[[each, 0, 0] for each in call.split()] if isinstance(call, str) else call for call in inputs]
    return {"class_name": kind, "config": {"name": name, **config}} | (
        {"name": name, "inbound_nodes": calls} if calls else {}
    )


def entrance(name, *shape):
    return layer("InputLayer", name, batch_input_shape=[None, *shape])


def sequential(shape, first, *others):
    first = first | {"config": first["config"] | {"batch_input_shape": [None, *shape]}}
    return {"class_name": "Sequential", "config": [first, *others]}


def functional(layers, inputs, outputs, *calls, name="model"):
    ends = [[[end, 0, 0] if isinstance(end, str) else end for end in ends] for ends in (inputs, outputs)]
    return layer("Model", name, *calls, layers=layers, input_layers=ends[0], output_layers=ends[1])


def arrays(*shapes, seed=0):
    random = np.random.default_rng([seed, *(size for shape in shapes for size in shape)])
    return [random.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]


def write(path, config, weights, version="1.2.2", backend="tensorflow"):
    """`weights` has a list of arrays, or a dict of them by name, for each layer. Without `config`, weights alone."""
    is_old = version.startswith("1")
    with h5py.File(path, "w") as root:
        if config:
            root.attrs["model_config"] = json.dumps(config).encode()
        if config or not is_old:
            root.attrs["keras_version"] = version.encode()
        if not is_old:
            root.attrs["backend"] = backend
        holder = root.create_group("model_weights") if config else root
        holder.attrs["layer_names"] = np.array(list(weights), "S")
        for name, given in weights.items():
            named = given if isinstance(given, dict) else {f"{name}/w{9 - at}": each for at, each in enumerate(given)}
            named = {key + ":0" * (backend == "tensorflow"): each for key, each in named.items()}
            group = holder.create_group(name)
            group.attrs["weight_names"] = np.array(list(named), "S")
            for key, each in named.items():
                group[key] = each
    return path


def per_gate(fused, order):
    """Keras 1's W, U and b for one gate after another. `order` says which of the fused gates each is."""
    return [np.split(array, len(order), -1)[gate] for gate in order for array in fused]
