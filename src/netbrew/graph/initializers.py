"""Draw a graph's first weights."""

import hashlib
from math import ceil, prod

import numpy as np

from netbrew.graph.distributions import Bilinear, Fixed, Normal, Orthogonal, TruncatedNormal, Uniform, UnitSum
from netbrew.graph.model import Array, Graph, Parameter, Weights


def initial_weights(graph: Graph, seed: int) -> Weights:
    """Each parameter depends on the seed and its own name alone, so editing a layer leaves the others alone."""
    return {parameter.name: initial_value(parameter, seed) for parameter in graph.parameters}


def initial_value(parameter: Parameter, seed: int) -> Array:
    digest = hashlib.sha256(f"{seed}/{parameter.name}".encode()).digest()
    random = np.random.default_rng(int.from_bytes(digest))
    shape, dtype = parameter.shape, parameter.type.dtype
    values: Array
    match parameter.initializer:
        case Fixed(given):
            values = np.full(shape, given[0], dtype) if len(given) == 1 else np.reshape(given, shape)
        case Uniform(low, high):
            values = low + (high - low) * random.random(shape, np.float32)
        case Normal(mean, deviation, density):
            values = mean + deviation * random.standard_normal(shape, np.float32)
            if density < 1:
                values *= random.random(shape, np.float32) < density
        case TruncatedNormal(mean, deviation):
            values = random.standard_normal(shape, np.float32)
            while (far := np.abs(values) > 2).any():
                values[far] = random.standard_normal(np.count_nonzero(far), np.float32)
            values = mean + deviation * values
        case Orthogonal(gain):
            rows, columns = prod(shape[:-1]), shape[-1]
            q, r = np.linalg.qr(random.standard_normal((max(rows, columns), min(rows, columns))))
            q *= gain * np.sign(np.diag(r))
            values = (q if rows >= columns else q.T).reshape(shape)
        case UnitSum():
            values = 1 - random.random(shape, np.float32)
            values /= np.sum(values, axis=tuple(range(1, len(shape))), keepdims=True)
        case Bilinear():
            factor = ceil(shape[-1] / 2)
            centre = (2 * factor - 1 - factor % 2) / (2 * factor)
            ramp = 1 - np.abs(np.arange(shape[-1]) / factor - centre)
            values = np.tile(np.outer(ramp, ramp), (*shape[:-2], 1, 1))
    return np.asarray(values, dtype)
