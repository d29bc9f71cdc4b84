"""One attempt at a run: load its plan and its newest checkpoint, train, and store the model."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from netbrew.backends.devices import training_device
from netbrew.datasets import Dataset, Split
from netbrew.errors import Diverged
from netbrew.graph.initializers import initial_weights
from netbrew.graph.passes import classifier
from netbrew.graph.serial import load_graph, load_weights
from netbrew.models.model import MEAN_IMAGE
from netbrew.models.storing import library_versions, store_model
from netbrew.schemas.models import Lineage
from netbrew.schemas.runs import Lease, Plan, Stage
from netbrew.storage.workspace import Workspace
from netbrew.training.batches import Batches
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.journal import RunJournal
from netbrew.training.progress import Progress
from netbrew.training.trainer import Limits, Side, Trainer

NO_GPU = "the solver says solver_mode: GPU, and TensorFlow sees no GPU here; training goes on, on the CPU"


def train_to_end(workspace: Workspace, lease: Lease, show: Callable[[Progress], None]) -> str:
    """Returns the key of the model's card."""
    runs, run = workspace.runs, workspace.runs.get(lease.run)
    assert run.plan_key
    plan = workspace.load(Plan, run.plan_key)
    recipe, device = plan.recipe, training_device()
    dataset = Dataset.open(workspace.store, plan.dataset)
    train, test = _side(workspace, plan, plan.train, dataset.train), _side(workspace, plan, plan.test, dataset.test)

    key = run.checkpoint_key or plan.start
    start = Checkpoint.load(workspace.store.get(key)) if key else Checkpoint({})
    if not run.checkpoint_key:
        fresh = initial_weights(test.graph, recipe.random_seed) | initial_weights(train.graph, recipe.random_seed)
        start = replace(start, weights=fresh | start.weights)
    runs.rewind(lease, start.iteration)
    if recipe.solver_mode == "GPU" and device == "CPU":
        runs.log(run.id, NO_GPU, level=logging.WARNING)
    runs.log(run.id, f"training on {device}, from iteration {start.iteration} to {recipe.max_iter}")

    journal = RunJournal(workspace, lease, start.iteration, show)
    limits = Limits(plan.time_limit or math.inf, workspace.settings.checkpoint_seconds)
    try:
        final = Trainer(recipe, train, test, start, journal).run(limits)
    except Diverged:
        journal.flush()
        raise
    journal.flush()
    if final.iteration < recipe.max_iter:
        message = f"the time limit ended training at iteration {final.iteration} of {recipe.max_iter}"
        runs.log(run.id, message, level=logging.WARNING)

    lineage = Lineage(
        run=run.id,
        dataset=plan.dataset,
        sources=plan.sources,
        specs=plan.specs,
        recipe=recipe,
        seed=recipe.random_seed,
        iterations=final.iteration,
        started_from=plan.started_from,
        device=device,
        versions=library_versions(),
    )
    graph = classifier(test.graph, len(dataset.labels))
    preprocessing = plan.test.feed.preprocessing
    return store_model(workspace, graph, final.weights, dataset.labels, preprocessing, test.mean_image, lineage)


def _side(workspace: Workspace, plan: Plan, stage: Stage, split: Split) -> Side:
    mean = load_weights(workspace.store.get(stage.mean_image))[MEAN_IMAGE] if stage.mean_image else None
    return Side(load_graph(workspace.store.get(stage.graph)), Batches(split, stage.feed, plan.recipe.random_seed), mean)
