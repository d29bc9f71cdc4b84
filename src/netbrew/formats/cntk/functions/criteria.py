"""Criteria and error counts, which are sums over the minibatch, and the other sums."""

from netbrew.formats.cntk.call import Call, Tensor, register
from netbrew.formats.cntk.functions.arithmetic import logarithm, pair
from netbrew.graph import Value, ops


def _each(call: Call, x: Value, lead: int) -> Value:
    return call.add(ops.Reduce("sum", tuple(range(lead, x.rank))), x) if x.rank > lead else x


def _total(call: Call, x: Value, lead: int) -> Tensor:
    each = _each(call, x, lead)
    return Tensor((1,), _each(call, each, 0), each=each if lead else None)


def _compared(call: Call) -> tuple[Tensor, Tensor]:
    labels, scores = pair(call)
    if labels.size != scores.size or labels.lead != scores.lead:
        names = call.source(0).name, call.source(1).name
        if labels.size == scores.size:
            call.fail(f"cannot compare {names[0]} with {names[1]}: only one of them depends on an input")
        call.fail(f"cannot compare {names[0]}, which is {labels}, with {names[1]}, which is {scores}")
    call.work.scores[call.site] = call.source(0 if call.source(1).is_input else 1)
    return labels, scores


def _negated_sum(call: Call, labels: Tensor, logarithms: Value) -> Value:
    return call.add(ops.Affine(-1), _each(call, call.add(ops.Multiply(), call.flat(labels), logarithms), labels.lead))


@register("CrossEntropyWithSoftmax CEWithSM", "labels scores")
def cross_entropy_with_softmax(call: Call) -> Tensor:
    labels, scores = _compared(call)
    if labels.indices:
        return _total(call, call.add(ops.SoftmaxCrossEntropy(1), call.flat(scores), labels.indices), 1)
    logarithms = call.add(ops.LogSoftmax(scores.lead), call.flat(scores))
    return _total(call, _negated_sum(call, labels, logarithms), scores.lead)


@register("CrossEntropy", "labels probabilities")
def cross_entropy(call: Call) -> Tensor:
    labels, chances = _compared(call)
    return _total(call, _negated_sum(call, labels, logarithm(call, call.flat(chances))), chances.lead)


@register("Logistic", "labels probabilities")
def logistic(call: Call) -> Tensor:
    labels, chances = _compared(call)
    yes = [call.flat(each) for each in (labels, chances)]
    no = [call.add(ops.Affine(-1, 1), each) for each in yes]
    of_truth = call.add(ops.Add(), call.add(ops.Multiply(), *yes), call.add(ops.Multiply(), *no))
    return _total(call, call.add(ops.Affine(-1), logarithm(call, of_truth)), chances.lead)


@register("SquareError SE", "a b")
def square_error(call: Call) -> Tensor:
    a, b = _compared(call)
    return _total(call, call.add(ops.Power(2), call.add(ops.Subtract(), call.flat(a), call.flat(b))), a.lead)


@register("ErrorPrediction ClassificationError", "labels scores", "labels scores top")
def error_prediction(call: Call) -> Tensor:
    labels, scores = _compared(call)
    top = call.node(2).number if len(call.site.arguments) > 2 else 1
    if top is None or top < 1 or top % 1:
        call.fail("its third argument must be a Constant, a whole number from 1 on")
    truth = call.add(ops.Reshape(1, 1, (1,)), labels.indices) if labels.indices else _best(call, labels, 1)
    hits = _each(call, call.add(ops.Equal(), _best(call, scores, int(top)), truth), scores.lead)
    return _total(call, call.add(ops.Affine(-1, 1), hits), scores.lead)


def _best(call: Call, x: Tensor, count: int) -> Value:
    op = ops.TopK(x.lead, min(count, x.size), "first")
    return call.builder.add_node(op, call.flat(x), origin=call.site.origin).outputs[1]


@register("CosDistance CosDist", "a b")
def cosine(call: Call) -> Tensor:
    a, b = _compared(call)
    x, y = call.flat(a), call.flat(b)
    inner, *squares = (_each(call, call.add(ops.Multiply(), *each), a.lead) for each in ((x, y), (x, x), (y, y)))
    norms = call.add(ops.Multiply(), *(call.add(ops.Power(0.5), each) for each in squares))
    return a.holding(call.add(ops.Divide(), inner, norms), (1,))


@register("SumElements", "x")
def sum_elements(call: Call) -> Tensor:
    x = call.node(0)
    return _total(call, x.value, x.lead)


@register("MatrixL1Reg L1Reg", "x")
def l1_norm(call: Call) -> Tensor:
    x = call.node(0)
    return _total(call, call.add(ops.Abs(), x.value), x.lead)


@register("MatrixL2Reg L2Reg", "x")
def l2_norm(call: Call) -> Tensor:
    return Tensor((1,), call.add(ops.Power(0.5), _each(call, call.add(ops.Power(2), call.node(0).value), 0)))
