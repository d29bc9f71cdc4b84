"""BatchNorm, LRN and MVN."""

from math import isclose

from netbrew.backends.caffe.raising import Blob, Raiser, pattern, require, rule
from netbrew.backends.caffe.terms import Term, reduced, squared, unscaled
from netbrew.graph import ops
from netbrew.graph.types import known

_AXIS = "it normalises the channels, on axis 1, only"


@rule(ops.Normalize, "BatchNorm, on axis 1")
def normalize(raiser: Raiser, op: ops.Normalize, x: Term, mean: Term, variance: Term, *count: Term) -> None:
    require(op.axis == 1, _AXIS)
    blobs = raiser.blobs(mean, variance) + (raiser.blobs(*count) or [Blob(ops.Constant((1.0,), (1,)), (1,))])
    raiser.add("BatchNorm", x, blobs=blobs, batch_norm_param={"use_global_stats": True, "eps": op.epsilon})


@rule(ops.BatchNormalize, "BatchNorm, on axis 1")
def batch_normalize(raiser: Raiser, op: ops.BatchNormalize, x: Term) -> None:
    require(op.axis == 1, _AXIS)
    require(raiser.term.position == 0, "BatchNorm has no top for a batch's statistics")
    graph, settings = raiser.graph, {"use_global_stats": False, "eps": op.epsilon}
    # The running sums are no inputs of this node, but the layer keeps them.
    sums = [parameter for parameter in graph.layers.get(x.origin.name or "", ()) if parameter.is_state]
    if len(sums) == 3 and (update := graph.producers.get(graph.updates.get(sums[2].name, sums[2]))):
        settings["moving_average_fraction"] = unscaled(Term(update.outputs[0], graph, update.origin))[1]
    empty = [Blob(ops.Constant((0.0,)), (size,)) for size in (known(x.shape[1]), known(x.shape[1]), 1)]
    blobs = raiser.blobs(*map(x.beside, sums)) if len(sums) == 3 else empty
    raiser.add("BatchNorm", x, blobs=blobs, batch_norm_param=settings)


@rule(ops.LocalResponseNorm, "LRN, on axis 1 of 4")
def across_channels(raiser: Raiser, op: ops.LocalResponseNorm, x: Term) -> None:
    require(op.axis == 1 and x.rank == 4, "LRN works across the channels of images only")
    raiser.add("LRN", x, lrn_param={"local_size": op.size, "alpha": op.alpha, "beta": op.beta, "k": op.bias})


@pattern("LRN")
def within_channel(raiser: Raiser, term: Term) -> Term | None:
    match term:
        case Term(ops.Multiply(), [x, Term(ops.Power(exponent), [Term(ops.Affine(alpha, 1), [mean])])]) if x.rank == 4:
            size = mean.op.window.kernel[0] if isinstance(mean.op, ops.AveragePool) else 0
            padding = ((size // 2, size // 2),) * 2
            pool = ops.AveragePool(ops.Window((size, size), (1, 1), padding, (1, 1)), "channels_first", padding)
            if size % 2 and mean.op == pool and squared(mean.inputs[0]) == x:
                settings = {"local_size": size, "alpha": alpha, "beta": -exponent, "norm_region": "WITHIN_CHANNEL"}
                return raiser.add("LRN", x, lrn_param=settings)
    return None


@pattern("MVN")
def mean_variance_norm(raiser: Raiser, term: Term) -> Term | None:
    centred, epsilon = _over_deviation(term) or (term, None)
    match centred:
        case Term(ops.Shift(0), [x, Term(ops.Affine(-1, 0), [mean])]) if reduced(mean, "mean") == x:
            if mean.rank in (1, 2) and 2 <= x.rank <= 4 and (epsilon is None or term.inputs[1].rank == mean.rank):
                settings = {"across_channels": mean.rank == 1, "normalize_variance": epsilon is not None}
                return raiser.add("MVN", x, mvn_param=settings | {"eps": epsilon})
    return None


def _over_deviation(term: Term) -> tuple[Term, float] | None:
    """x and eps, if the term is x / sqrt(variance + 2 * eps * deviation + eps ** 2)."""
    match term:
        case Term(
            ops.Scale(0), [x, Term(ops.Power(-0.5), [Term(ops.Add(), [variance, Term(ops.StopGradient(), [rest])])])]
        ):
            deviation, twice, square = unscaled(rest)
            is_deviation = deviation.op == ops.Power(0.5) and deviation.inputs == [variance]
            if is_deviation and squared(reduced(variance, "mean")) == x and isclose(square, (twice / 2) ** 2):
                return x, twice / 2
    return None
