"""Inputs, parameters and constants."""

from dataclasses import replace
from itertools import zip_longest
from math import prod, sqrt

from netbrew.errors import Origin, SpecError
from netbrew.formats.cntk.call import Call, Dims, Tensor, register
from netbrew.graph import Array, Parameter, TensorType, ops
from netbrew.graph.distributions import Fixed, Initializer, Normal, Uniform
from netbrew.graph.types import show

_FREEZERS = ("needGradient", "needsGradient", "computeGradient")


def declared(call: Call) -> Dims:
    """An input's or a parameter's sizes as written."""
    site = call.site
    if len(site.arguments) > 7:
        call.fail("it has more than the limit of 7 dimensions")
    dims = call.wholes(0, least=0 if site.is_parameter else 1)
    if not site.function.startswith("Image"):
        return dims
    *rows, width, height, channels = dims[:3] if site.is_input else dims
    return (*rows, channels, width, height) if call.is_legacy() else (*rows, width, height, channels)


def stated_rows(call: Call) -> int:
    """The first size of a call's first argument, which is 0 if that is still to be inferred."""
    return declared(replace(call, site=call.source(0)))[0] if call.is_open(0) else call.node(0).dims[0]


@register("InputValue Input SparseInputValue SparseInput", "size ...")
@register("ImageInput Image SparseImageInput SparseImage", "width height channels", "width height channels images")
def given(call: Call) -> Tensor:
    return call.work.tensors[call.site]


@register("Constant Const", "value")
def constant(call: Call) -> Tensor:
    value, dims = call.numeral(0).number(), (call.option("rows", "1").whole(1), call.option("cols", "1").whole(1))
    is_scalar = prod(dims) == 1
    held = call.add(ops.Constant((value,), () if is_scalar else dims[::-1], call.work.dtype))
    return Tensor(dims, held, number=value if is_scalar else None)


@register("LearnableParameter Parameter", "size ...")
@register("ImageParameter", "width height channels ...")
def parameter(call: Call, open_dims: Dims | None = None) -> Tensor:
    work, site, dims = call.work, call.site, declared(call)
    init = call.option("init", "uniform").choice("init", "uniform", "gaussian", "heNormal", "fixedValue", "fromFile")
    matrix = _matrix(call) if init == "fromFile" else None
    dims = _inferred(call, dims, open_dims if matrix is None else matrix.shape)
    shape = (prod(dims),) if work.plain_vectors and max(dims) == prod(dims) else dims[::-1]
    if matrix is not None:
        are_vectors = 1 in matrix.shape and max(dims) == prod(dims)
        if matrix.size != prod(dims) or not (matrix.shape[0] == dims[0] or are_vectors):
            call.fail(f"it is [{show(dims)}], but its file holds {matrix.shape[0]} rows of {matrix.shape[1]} numbers")
        work.weights[site.name] = matrix.T.reshape(shape)
    multiplier = call.option("learningRateMultiplier", "1").number(0)
    is_state = not multiplier or site in work.running or not all(call.option(key, "true").flag() for key in _FREEZERS)
    made = Parameter(TensorType(shape, work.dtype), site.name, Fixed(), is_state=is_state, origin=site.origin)
    work.builder.check_size(made.type, site.origin)
    lr_mult = multiplier if site in work.learning and not is_state else 0
    return Tensor(
        dims, work.builder.parameter(replace(made, initializer=_initializer(call, init, dims), lr_mult=lr_mult))
    )


def _inferred(call: Call, dims: Dims, wanted: Dims | None) -> Dims:
    """A last size of 0 takes all that is left."""
    if all(dims):
        return dims
    if wanted is None:
        call.fail("a size of 0 cannot be inferred from the way in which this parameter is used; write it out")
    filled = [size or other for size, other in zip_longest(dims, wanted[: len(dims)], fillvalue=1)]
    if not dims[-1]:
        filled[-1] = max(1, prod(wanted) // prod(filled[:-1]))
    return tuple(filled)


def _initializer(call: Call, init: str, dims: Dims) -> Initializer:
    scale, fan_in = abs(call.option("initValueScale", "1").number()), prod(dims[1:])
    match init:
        case "uniform":
            return Uniform(-0.05 * scale, 0.05 * scale)
        case "gaussian":
            return Normal(0, 0.2 * scale / sqrt(fan_in))
        case "heNormal":
            return Normal(0, scale * sqrt(2 / fan_in))
    return Fixed((call.option("value", "0").number(),))


def _matrix(call: Call) -> Array:
    import numpy as np  # slow to import, and few nets need it to be described

    name = call.option("initFromFilePath", "")
    if not name.text:
        call.fail("init=fromFile needs an initFromFilePath")
    file = call.work.files.beside(name)
    rows: list[Array] = []
    for number, line in enumerate(file.data.decode("utf-8-sig", errors="replace").splitlines(), 1):
        try:
            with np.errstate(over="ignore"):
                row = np.array(line.split(), call.work.dtype)
        except ValueError:
            row = np.array([np.nan])
        if not np.isfinite(row).all():
            raise SpecError("a row must be finite numbers with blanks between them", Origin(file.name, number))
        if row.size and rows and row.size != rows[0].size:
            raise SpecError(f"this row has {row.size} numbers, and the first {rows[0].size}", Origin(file.name, number))
        rows += [row] if row.size else []
    if not rows:
        raise SpecError("the file holds no numbers", Origin(file.name))
    return np.stack(rows)
