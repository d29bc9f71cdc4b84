"""A Caffe solver as a recipe, and a recipe written back into a solver."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import ValidationError

from netbrew.errors import InputError, Origin, SpecError
from netbrew.formats.caffe.text import Parsed, parse
from netbrew.schemas.caffe_pb2 import SolverParameter
from netbrew.schemas.recipe import Recipe

Solver = Parsed[SolverParameter]

NET_FIELDS = ("net", "net_param", "train_net", "train_net_param", "test_net", "test_net_param")
_SHARED_KEYS = [key for key in Recipe.model_fields if key in SolverParameter.DESCRIPTOR.fields_by_name]
_READ_ELSEWHERE = {*NET_FIELDS, "train_state", "test_state", "solver_type", "snapshot_prefix", "weights"}
_WITHOUT_EFFECT = {
    "debug_info",
    "device_id",
    "layer_wise_reduce",
    "snapshot_after_train",
    "snapshot_diff",
    "snapshot_format",
    "test_compute_loss",
}


def read_solver(data: bytes, file: str) -> Solver:
    solver = parse(data, file, SolverParameter)
    if solver.message.HasField("type") and solver.message.HasField("solver_type"):
        raise SpecError("solver_type is the old spelling of type; keep one of them", solver.origin("solver_type"))
    return solver


def as_written(value: float) -> float:
    """0.01 for the float32 nearest to it."""
    return float(str(np.float32(value)))


def stated_keys(solver: Solver, test_net: int = 0) -> dict[str, Any]:
    """The recipe keys that the solver states."""
    message = solver.message
    keys = {field.name: value for field, value in message.ListFields() if field.name in _SHARED_KEYS}
    keys = {key: as_written(value) if isinstance(value, float) else value for key, value in keys.items()}
    if message.stepvalue:
        keys["stepvalue"] = list(message.stepvalue)
    if message.test_iter:
        keys["test_iter"] = message.test_iter[min(test_net, len(message.test_iter) - 1)]
    if message.HasField("solver_type"):
        keys["type"] = SolverParameter.SolverType.Name(message.solver_type)
    if message.HasField("solver_mode"):
        keys["solver_mode"] = SolverParameter.SolverMode.Name(message.solver_mode)
    if message.random_seed < 0:
        keys.pop("random_seed", None)
    return keys


def make_recipe(keys: Mapping[str, Any], overrides: Mapping[str, Any], solver: Solver | None = None) -> Recipe:
    """Lay `--set` over a solver's keys, and blame a wrong value on whichever of them gave it."""
    for key in overrides:
        if key not in Recipe.model_fields:
            close = difflib.get_close_matches(key.lower(), Recipe.model_fields, 1)
            advice = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(Recipe.model_fields)}"
            raise InputError(f"{key!r} is not a recipe key; {advice}")
    try:
        return Recipe.model_validate({**keys, **overrides})
    except ValidationError as error:
        problem = error.errors()[0]
    if problem["type"] == "missing":
        key = str(problem["loc"][0])
        raise SpecError(f"there is no {key}; add it, or give --set {key}=...", Origin(solver.file if solver else None))
    if problem["loc"]:
        key = str(problem["loc"][0])
        cause = f"{key} is {problem['input']!r}, but {problem['msg'].replace('Input', 'it', 1)}"
    else:
        cause = problem["msg"].removeprefix("Value error, ")
        key = cause.split()[0]
    if solver is None or key in overrides:
        raise InputError(cause)
    raise SpecError(cause, solver.origin("solver_type" if key == "type" and not solver.message.HasField(key) else key))


def ignored_fields(solver: Solver) -> tuple[list[str], list[str]]:
    """Notes on the fields that change no result, and warnings on those that would."""
    notes, warnings = [], []
    for field, _ in solver.message.ListFields():
        if field.name in _WITHOUT_EFFECT:
            notes.append(solver.origin(field.name).describe(f"{field.name} is ignored; it changes no result"))
        elif field.name not in _READ_ELSEWHERE and field.name not in _SHARED_KEYS:
            warnings.append(
                solver.origin(field.name).describe(f"{field.name} is ignored; BVLC Caffe has no such field")
            )
    return notes, warnings


def solver_message(recipe: Recipe) -> SolverParameter:
    """The recipe's keys that Caffe's solver has, less those at their defaults."""
    keys = recipe.model_dump(include=set(_SHARED_KEYS), exclude_defaults=True)
    keys.pop("test_iter", None)
    keys.update(lr_policy=recipe.lr_policy, random_seed=recipe.random_seed)
    return SolverParameter(**keys)
