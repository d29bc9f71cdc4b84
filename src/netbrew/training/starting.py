"""What a run starts from, where that is not fresh weights: a caffemodel, a model, a solverstate or another run."""

from dataclasses import dataclass, replace

from netbrew.datasets import Dataset
from netbrew.errors import InputError
from netbrew.formats.caffe.solverstate import read_solverstate
from netbrew.formats.caffe.weights import match_weights, read_caffemodel
from netbrew.graph import Array, Graph, Weights
from netbrew.graph.serial import load_weights
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Plan, Setup
from netbrew.storage.workspace import Workspace
from netbrew.training.checkpoints import Checkpoint, history_slots


@dataclass(frozen=True)
class Start:
    checkpoint: Checkpoint
    source: str
    notes: list[str]


def find_start(workspace: Workspace, setup: Setup, graph: Graph, recipe: Recipe, dataset: Dataset) -> Start | None:
    earlier = Checkpoint({})
    if setup.snapshot_run:
        source, earlier = f"run {setup.snapshot_run}", _last_state(workspace, setup.snapshot_run, recipe, dataset)
        layers = _by_layer(earlier.weights, graph)
    elif setup.weights:
        source, data = setup.weights.name, workspace.store.get(setup.weights.key)
        is_ours = setup.weights_format == "netbrew"
        layers = _by_layer(load_weights(data), graph) if is_ours else read_caffemodel(data, source)
    else:
        return None
    match = match_weights(graph, layers, source)
    if setup.solverstate:
        source = setup.solverstate.name
        snapshot = read_solverstate(workspace.store.get(setup.solverstate.key), source)
        earlier = Checkpoint({}, snapshot.history(graph, history_slots(recipe.type)), snapshot.iteration)
    if earlier.iteration and earlier.iteration >= recipe.max_iter:
        raise InputError(f"{source} is at iteration {earlier.iteration} already; raise max_iter, now {recipe.max_iter}")
    groups = {f"loaded from {source}": match.loaded, "fresh": match.fresh, f"unused in {source}": match.unused}
    notes = [f"{title}: {', '.join(names) or 'no layer'}" for title, names in groups.items()]
    return Start(replace(earlier, weights=match.weights, seconds=0, recent_losses=[]), source, notes)


def _last_state(workspace: Workspace, run_id: str, recipe: Recipe, dataset: Dataset) -> Checkpoint:
    run = workspace.runs.get(run_id)
    assert run.plan_key and run.checkpoint_key
    plan = workspace.load(Plan, run.plan_key)
    afresh = "to start afresh from its weights, give its model as --weights"
    if len({kind.replace("Nesterov", "SGD") for kind in (plan.recipe.type, recipe.type)}) > 1:
        raise InputError(f"run {run_id} used {plan.recipe.type}, whose state {recipe.type} cannot use; {afresh}")
    labels = Dataset.open(workspace.store, plan.dataset).labels
    if labels != dataset.labels[: len(labels)]:
        raise InputError(f"run {run_id} numbered its classes differently from this dataset; {afresh}")
    return Checkpoint.load(workspace.store.get(run.checkpoint_key))


def _by_layer(weights: Weights, graph: Graph) -> dict[str, list[Array]]:
    """Our weights as a caffemodel would list them, with a shared blob under each layer that uses it."""
    blobs: dict[str, dict[int, Array]] = {}
    for name, array in weights.items():
        layer, _, index = name.rpartition("/")
        if layer:
            blobs.setdefault(layer, {})[int(index)] = array
    for layer, parameters in graph.layers.items():
        for position, parameter in enumerate(parameters):
            if parameter.name in weights:
                blobs.setdefault(layer, {}).setdefault(position, weights[parameter.name])
    return {layer: [arrays[position] for position in sorted(arrays)] for layer, arrays in blobs.items()}
