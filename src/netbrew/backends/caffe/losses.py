"""Loss layers and Accuracy, each of which is many nodes in the graph."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isclose, log
from typing import Any

import numpy as np

from netbrew.backends.caffe.raising import Raiser, pattern
from netbrew.backends.caffe.terms import Term, reduced, squared, unflattened, unscaled, unshaped
from netbrew.graph import ops

_LARGEST_SOFTMAX_LOSS = -log(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class _Average:
    """One way to read a scalar as a loss for each label, made into one number as `loss_param` says."""

    losses: Term
    normalization: str
    batch_axes: int | None = None
    labels: Term | None = None
    ignored: int | None = None

    def fits(self, labels: Term, batch_axes: int) -> bool:
        return self.labels in (None, labels) and self.batch_axes in (None, batch_axes)

    def settings(self, default: str = "VALID") -> dict[str, Any]:
        # With no label ignored, these two are the same.
        mode = "VALID" if self.normalization == "FULL" and self.ignored is None else self.normalization
        return {"ignore_label": self.ignored, "normalization": None if mode == default else mode}


@pattern("SoftmaxWithLoss")
def softmax_with_loss(raiser: Raiser, term: Term) -> Term | None:
    for average in _averages(term):
        match average.losses:
            case Term(ops.SoftmaxCrossEntropy(axis, float(limit)), [scores, labels]):
                if average.fits(labels, axis) and isclose(limit, _LARGEST_SOFTMAX_LOSS):
                    fields: dict[str, Any] = {"softmax_param": {"axis": axis}, "loss_param": average.settings()}
                    return raiser.add("SoftmaxWithLoss", scores, unshaped(labels), **fields)
    return None


@pattern("InfogainLoss")
def infogain_loss(raiser: Raiser, term: Term) -> Term | None:
    for average in _averages(term):
        match average.losses:
            case Term(ops.Reduce("sum", [axis]), [Term(ops.Multiply(), [rows, logarithms])]):
                if rows.op == ops.Transpose((*range(axis), rows.rank - 1, *range(axis, rows.rank - 1))):
                    rows = rows.inputs[0]
                match rows, _under_negative_log(logarithms):
                    case Term(ops.Dense(False), [Term(ops.OneHot(), [labels]), gain]), Term(ops.Softmax() as op, [x]):
                        if op.axis == axis and average.fits(labels, axis):
                            fields: dict[str, Any] = {
                                "infogain_loss_param": {"axis": axis},
                                "loss_param": average.settings(),
                            }
                            return raiser.add("InfogainLoss", x, unshaped(labels), unshaped(gain), **fields)
    return None


@pattern("SigmoidCrossEntropyLoss")
def sigmoid_cross_entropy_loss(raiser: Raiser, term: Term) -> Term | None:
    for average in _averages(term):
        match average.losses:
            case Term(ops.Subtract(), [Term(ops.Softplus(), [scores]), Term(ops.Multiply(), [same, targets])]):
                if same == scores and average.fits(targets, 1):
                    settings = average.settings(default="BATCH_SIZE")
                    return raiser.add("SigmoidCrossEntropyLoss", scores, unshaped(targets), loss_param=settings)
    return None


@pattern("MultinomialLogisticLoss")
def multinomial_logistic_loss(raiser: Raiser, term: Term) -> Term | None:
    chosen = _under_negative_log(_under_batch_mean(term))
    match chosen and reduced(chosen, "sum"):
        case Term(ops.Multiply(), [rows, Term(ops.OneHot(1), [labels])]):
            return raiser.add("MultinomialLogisticLoss", unflattened(rows), unshaped(labels))
    return None


@pattern("HingeLoss")
def hinge_loss(raiser: Raiser, term: Term) -> Term | None:
    losses = _under_batch_mean(term)
    match squared(losses) or losses:
        case Term(ops.Relu(0), [Term(ops.Affine(1, 1), [Term(ops.Multiply(), [rows, signs])])]):
            match signs:
                case Term(ops.Affine(-2, 1), [Term(ops.OneHot(1), [labels])]):
                    settings = {"norm": "L2" if squared(losses) else "L1"}
                    return raiser.add("HingeLoss", unflattened(rows), unshaped(labels), hinge_loss_param=settings)
    return None


@pattern("EuclideanLoss")
def euclidean_loss(raiser: Raiser, term: Term) -> Term | None:
    pair = _under_squared_difference(_under_half_batch_mean(term))
    return pair and raiser.add("EuclideanLoss", *pair)


@pattern("ContrastiveLoss")
def contrastive_loss(raiser: Raiser, term: Term) -> Term | None:
    match _under_half_batch_mean(term):
        case Term(ops.Add(), [Term(ops.Multiply(), [distances, alike]), Term(ops.Multiply(), [apart, differ])]):
            pair = _under_squared_difference(reduced(distances, "sum"))
            similar, zero = _under_is_not(alike) or (None, None)
            if not (pair and similar and zero == 0 and alike.inputs == [differ]):
                return None
            match squared(apart) or apart:
                case Term(ops.Relu(0), [Term(ops.Affine(-1, margin), [gap])]):
                    is_root = gap.op == ops.Power(0.5) and gap.inputs[0].inputs == [distances]
                    if is_root if squared(apart) else gap == distances:
                        settings = {"margin": margin, "legacy_version": not is_root}
                        return raiser.add("ContrastiveLoss", *pair, unshaped(similar), contrastive_loss_param=settings)
    return None


@pattern("Accuracy")
def accuracy(raiser: Raiser, term: Term) -> Term | None:
    overall, tops = term, [term]
    match term:
        case Term(ops.Divide(), [Term(ops.Reduce(), [Term(ops.Scale(0), [Term(ops.OneHot()), _])]), _]):
            # The share of each class, which is a second top beside the layer's metric.
            metrics = [metric for metric in map(term.beside, raiser.graph.metrics.values()) if metric.op]
            overall, tops = (metrics[0], [metrics[0], term]) if metrics else (overall, tops)
    for average in _averages(overall):
        if average.normalization != ("FULL" if average.ignored is None else "VALID"):
            continue
        match average.losses:
            case Term(ops.Reduce("sum", [axis]), [Term(ops.Equal(), [best, Term(ops.Reshape(), [labels])])]):
                match best:
                    case Term(ops.TopK(along, k, "last"), [scores]) if along == axis and average.fits(labels, axis):
                        settings = {"axis": axis, "top_k": k, "ignore_label": average.ignored}
                        return raiser.add("Accuracy", scores, unshaped(labels), tops=tops, accuracy_param=settings)
    return None


def _averages(term: Term) -> Iterator[_Average]:
    if term.rank:
        return
    match term:
        case Term(ops.Divide(), [total, Term(ops.Clip(1, None), [count])]):
            losses = reduced(total, "sum")
            if losses and losses.inputs[1:] == [reduced(count, "sum")]:
                yield from (each for each in _less_ignored(losses, "VALID") if each.labels)
    if losses := reduced(term, "sum"):
        yield from _less_ignored(losses, "NONE")
    if rows := reduced(term, "mean"):
        yield from _less_ignored(rows, "FULL")
        if losses := reduced(rows, "sum"):
            yield from _less_ignored(losses, "BATCH_SIZE", rows.rank)


def _less_ignored(losses: Term, normalization: str, batch_axes: int | None = None) -> Iterator[_Average]:
    if isinstance(losses.op, ops.Multiply) and (found := _under_is_not(losses.inputs[1])):
        yield _Average(losses.inputs[0], normalization, batch_axes, *found)
    yield _Average(losses, normalization, batch_axes)


def _under_is_not(term: Term) -> tuple[Term, int] | None:
    """x and n, if the term is 1 where x is not the whole number n."""
    match term:
        case Term(ops.Affine(-1, 1), [Term(ops.Equal(), [x, Term(ops.Constant([number]))])]) if number % 1 == 0:
            return x, int(number)
    return None


def _under_batch_mean(term: Term) -> Term | None:
    """The losses, if the term is the mean of their sums for each image."""
    rows = None if term.rank else reduced(term, "mean")
    return reduced(rows, "sum") or rows if rows and rows.rank == 1 else None


def _under_half_batch_mean(term: Term) -> Term | None:
    mean, scale, shift = unscaled(term)
    return _under_batch_mean(mean) if (scale, shift) == (0.5, 0) else None


def _under_squared_difference(term: Term | None) -> tuple[Term, Term] | None:
    match squared(term):
        case Term(ops.Subtract(), [a, b]) if a.shape == b.shape:
            return a, unshaped(b)
    return None


def _under_negative_log(term: Term | None) -> Term | None:
    """p, if the term is -log(p), with p raised to Caffe's floor."""
    match term:
        case Term(ops.Affine(-1, 0), [Term(ops.Log(), [Term(ops.Add(), [p, Term(ops.StopGradient(), [lacking])])])]):
            match lacking:
                case Term(ops.Relu(0), [Term(ops.Affine(-1, 1e-20), [same])]) if same == p:
                    return p
    return None
