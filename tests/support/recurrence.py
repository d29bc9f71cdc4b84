"""Recurrent layers in plain NumPy, written from their equations, to check netbrew against."""

import numpy as np

ACTIVATIONS = {
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "selu": lambda x: 1.05070098 * np.where(x > 0, x, 1.67326324 * np.expm1(x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "softplus": lambda x: np.log1p(np.exp(x)),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "tanh": np.tanh,
}


def recur(kind, x, kernel, recurrent, bias=0.0, *, activation="tanh", gates="sigmoid", mask=None, first=(), **options):
    """h at every step, and the last states. Gates are in Keras 2's order; options are `reverse` and `reset_after`."""
    act, gate, units = ACTIVATIONS[activation], ACTIVATIONS[gates], len(recurrent)
    states = list(first) or [np.zeros((len(x), units))] * (2 if kind == "LSTM" else 1)
    bias, late_bias = bias if np.ndim(bias) == 2 else (bias, 0.0)
    shown, y = np.zeros((len(x), units)), np.zeros((*x.shape[:2], units))
    for t in range(x.shape[1])[:: -1 if options.get("reverse") else 1]:
        h, now = states[0], x[:, t].astype(np.float64) @ kernel + bias
        if kind == "LSTM":
            i, f, g, o = np.split(now + h @ recurrent, 4, 1)
            c = gate(f) * states[1] + gate(i) * act(g)
            new = [gate(o) * act(c), c]
        elif kind == "GRU":
            (xz, xr, xh), (hz, hr, hh) = np.split(now, 3, 1), np.split(h @ recurrent + late_bias, 3, 1)
            z, r = gate(xz + hz), gate(xr + hr)
            past = r * hh if options.get("reset_after") else (r * h) @ recurrent[:, 2 * units :]
            new = [z * h + (1 - z) * act(xh + past)]
        else:
            new = [act(now + h @ recurrent)]
        counts = True if mask is None else mask[:, t, None] != 0
        states = [np.where(counts, after, before) for after, before in zip(new, states, strict=True)]
        y[:, t] = shown = np.where(counts, new[0], shown)
    return y, states
