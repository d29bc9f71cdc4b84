"""What an attempt starts from: its plan's images and graphs, and the newest checkpoint that is sound."""

from dataclasses import dataclass

from netbrew.datasets import Dataset
from netbrew.graph import Array, Graph
from netbrew.graph.initializers import initial_value
from netbrew.graph.serial import load_graph, load_weights
from netbrew.models.model import MEAN_IMAGE
from netbrew.problems import PROBLEMS
from netbrew.schemas.runs import Lease, Plan, Stage
from netbrew.storage.workspace import Workspace
from netbrew.training.checkpoints import Checkpoint, latest_sound


@dataclass(frozen=True)
class Start:
    dataset: Dataset
    train: Graph
    test: Graph
    checkpoint: Checkpoint
    faults: list[str]
    """What is wrong with any checkpoint that was passed by."""


def takes_steps(plan: Plan) -> bool:
    """Whether it learns by gradients. A plan that does not is for one machine, and needs no TensorFlow."""
    return not (PROBLEMS[plan.test.feed.target].fitting or (plan.probe and not plan.recipe.max_iter))


def load_start(workspace: Workspace, lease: Lease, plan: Plan) -> Start:
    store, seed = workspace.store, plan.recipe.random_seed
    train, test = (load_graph(store.get(stage.graph)) for stage in (plan.train, plan.test))
    checkpoint, faults = latest_sound(store, workspace.runs.get(lease.run).checkpoint_key)
    if checkpoint is None:
        given = Checkpoint.load(store.get(plan.start)) if plan.start else Checkpoint({})
        parameters = {each.name: each for each in (*test.parameters, *train.parameters)}
        fresh = {name: initial_value(each, seed) for name, each in parameters.items() if name not in given.weights}
        checkpoint = Checkpoint(fresh | given.weights, given.history, given.iteration)
    return Start(Dataset.open(store, plan.dataset), train, test, checkpoint, faults)


def mean_image_of(workspace: Workspace, stage: Stage) -> Array | None:
    return load_weights(workspace.store.get(stage.mean_image))[MEAN_IMAGE] if stage.mean_image else None
