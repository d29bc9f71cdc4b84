"""What a run starts from, where that is not fresh weights: a caffemodel, a model, a solverstate or another run."""

from dataclasses import dataclass, replace

from netbrew.datasets import Dataset
from netbrew.errors import InputError
from netbrew.formats.caffe.feeds import Habits
from netbrew.formats.caffe.solverstate import read_solverstate
from netbrew.formats.caffe.weights import match_weights, read_caffemodel
from netbrew.graph import Array, Graph, Weights
from netbrew.graph.serial import load_weights
from netbrew.models.model import MEAN_IMAGE
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Plan, Setup
from netbrew.storage.workspace import Workspace
from netbrew.training.checkpoints import Checkpoint, history_slots
from netbrew.training.heads import follow_labels

Layers = dict[str, list[Array]]
"""Blobs by layer name, as a caffemodel lists them."""


class Given:
    """Weights that training is to start from, and the optimiser's state if it is to continue."""

    def __init__(self, workspace: Workspace, setup: Setup) -> None:
        self._workspace, self._setup, self._earlier = workspace, setup, Checkpoint({})
        self._caffemodel: Layers = {}
        self.source: str | None = None
        if setup.snapshot_run:
            key = workspace.runs.get(setup.snapshot_run).checkpoint_key
            assert key
            self.source, self._earlier = f"run {setup.snapshot_run}", Checkpoint.load(workspace.store.get(key))
        elif setup.weights:
            self.source, data = setup.weights.name, workspace.store.get(setup.weights.key)
            if setup.weights_card:
                self._earlier = Checkpoint(load_weights(data))
            else:
                self._caffemodel = read_caffemodel(data, self.source)

    @property
    def habits(self) -> Habits:
        card = self._setup.weights_card
        return Habits(self.layers(), card.preprocessing if card else None, self._earlier.weights.get(MEAN_IMAGE))

    def layers(self, graph: Graph | None = None) -> Layers:
        return self._caffemodel or _by_layer(self._earlier.weights, graph)

    def fit_to(self, graph: Graph, recipe: Recipe, dataset: Dataset) -> "Start | None":
        if not self.source:
            return None
        source, earlier = self.source, self._earlier
        match = match_weights(graph, self.layers(graph), source)
        if self._setup.snapshot_run:
            self._check_continuation(self._setup.snapshot_run, recipe, dataset)
        if state := self._setup.solverstate:
            source, snapshot = state.name, read_solverstate(self._workspace.store.get(state.key), state.name)
            earlier = Checkpoint({}, snapshot.history(graph, history_slots(recipe.type)), snapshot.iteration)
        if earlier.iteration and earlier.iteration >= recipe.max_iter:
            raise InputError(f"{source} is at iteration {earlier.iteration}; raise max_iter, now {recipe.max_iter}")
        groups = {f"loaded from {source}": match.loaded, "fresh": match.fresh, f"unused in {source}": match.unused}
        notes = [f"{title}: {', '.join(names) or 'no layer'}" for title, names in groups.items()]
        weights, warnings = match.weights, list[str]()
        if card := self._setup.weights_card:
            weights, warnings = follow_labels(graph, weights, card.labels, dataset.labels)
        return Start(replace(earlier, weights=weights, seconds=0, recent_losses=[]), source, notes, warnings)

    def _check_continuation(self, run: str, recipe: Recipe, dataset: Dataset) -> None:
        key = self._workspace.runs.get(run).plan_key
        assert key
        plan, afresh = self._workspace.load(Plan, key), "to start afresh from its weights, give its model as --weights"
        if len({kind.replace("Nesterov", "SGD") for kind in (plan.recipe.type, recipe.type)}) > 1:
            raise InputError(f"run {run} used {plan.recipe.type}, whose state {recipe.type} cannot use; {afresh}")
        labels = Dataset.open(self._workspace.store, plan.dataset).labels
        if labels != dataset.labels[: len(labels)]:
            raise InputError(f"run {run} numbered its classes differently from this dataset; {afresh}")


@dataclass(frozen=True)
class Start:
    checkpoint: Checkpoint
    source: str
    notes: list[str]
    warnings: list[str]


def _by_layer(weights: Weights, graph: Graph | None) -> Layers:
    """Our weights as a caffemodel would list them, with a shared blob under each of the graph's layers that uses it."""
    blobs: dict[str, dict[int, Array]] = {}
    for name, array in weights.items():
        layer, _, index = name.rpartition("/")
        if layer:
            blobs.setdefault(layer, {})[int(index)] = array
    for layer, parameters in graph.layers.items() if graph else ():
        for position, parameter in enumerate(parameters):
            if parameter.name in weights:
                blobs.setdefault(layer, {}).setdefault(position, weights[parameter.name])
    return {layer: [arrays[position] for position in sorted(arrays)] for layer, arrays in blobs.items()}
