"""One attempt at a run: load its plan and its newest checkpoint, train, and store the model."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from netbrew.backends.devices import training_device
from netbrew.datasets import Dataset, Split
from netbrew.errors import Diverged
from netbrew.graph import Array, Graph, Weights
from netbrew.graph.initializers import initial_weights
from netbrew.graph.passes import answer
from netbrew.graph.serial import load_graph, load_weights
from netbrew.models.model import MEAN_IMAGE
from netbrew.models.storing import library_versions, store_model
from netbrew.schemas.models import Lineage
from netbrew.schemas.runs import Lease, Plan, Stage
from netbrew.storage.workspace import Workspace
from netbrew.training.batches import Batches
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.freezing import learners
from netbrew.training.journal import RunJournal
from netbrew.training.pacing import training_seconds
from netbrew.training.progress import Progress
from netbrew.training.samples import samples_of
from netbrew.training.sides import Side, fed_features, fed_images
from netbrew.training.trainer import Limits, Trainer
from netbrew.training.validation import training_sides

NO_GPU = "the solver says solver_mode: GPU, and TensorFlow sees no GPU here; training goes on, on the CPU"


def train_to_end(workspace: Workspace, lease: Lease, show: Callable[[Progress], None]) -> str:
    """Returns the key of the model's card."""
    runs, run = workspace.runs, workspace.runs.get(lease.run)
    assert run.plan_key
    plan = workspace.load(Plan, run.plan_key)
    recipe, device = plan.recipe, training_device()
    dataset = Dataset.open(workspace.store, plan.dataset)
    graphs = [load_graph(workspace.store.get(stage.graph)) for stage in (plan.train, plan.test)]

    key = run.checkpoint_key or plan.start
    start = Checkpoint.load(workspace.store.get(key)) if key else Checkpoint({})
    if not run.checkpoint_key:
        fresh = initial_weights(graphs[1], recipe.random_seed) | initial_weights(graphs[0], recipe.random_seed)
        start = Checkpoint(fresh | start.weights, start.history, start.iteration)
    runs.rewind(lease, start.iteration)
    if recipe.solver_mode == "GPU" and device == "CPU":
        runs.log(run.id, NO_GPU, level=logging.WARNING)
    runs.log(run.id, f"training on {device}, from iteration {start.iteration} to {recipe.max_iter}")

    journal = RunJournal(workspace, lease, start.iteration, show)
    limits = Limits(training_seconds(plan.time_limit), workspace.settings.checkpoint_seconds)
    began = time.monotonic()
    train, test, validation = _sides(workspace, plan, dataset, graphs, start.weights, journal)
    start = replace(start, seconds=start.seconds + time.monotonic() - began)
    trainer = Trainer(recipe, train, test, start, journal, validation)
    try:
        final = trainer.run(limits)
    except Diverged:
        journal.flush()
        raise
    journal.flush()
    best = trainer.validations.best_iteration
    if not trainer.validations.say_stop and final.iteration < recipe.max_iter:
        fitted = "fitted the schedule to" if recipe.fit_time else "ended training at"
        message = f"the time limit {fitted} {final.iteration} of {recipe.max_iter} iterations"
        runs.log(run.id, message, level=logging.WARNING)
    if best is not None:
        runs.log(run.id, f"stopped at iteration {final.iteration}; the model is that of {best}, which validated best")

    lineage = Lineage(
        run=run.id,
        dataset=plan.dataset,
        sources=plan.sources,
        specs=plan.specs,
        recipe=recipe,
        seed=recipe.random_seed,
        iterations=final.iteration if best is None else best,
        preset=plan.preset,
        started_from=plan.started_from,
        device=device,
        versions=library_versions(),
    )
    feed = plan.test.feed
    graph = answer(graphs[1], feed.target, len(dataset.labels), feed.preprocessing.layout)
    weights, mean = final.best or final.weights, _mean_image(workspace, plan.test)
    return store_model(
        workspace,
        graph,
        weights,
        dataset.labels,
        feed.preprocessing,
        mean,
        lineage,
        target=feed.target,
        mask_values=dataset.mask_values,
    )


def _sides(
    workspace: Workspace, plan: Plan, dataset: Dataset, graphs: list[Graph], weights: Weights, journal: RunJournal
) -> tuple[Side, Side, Side | None]:
    """To train on, to test on and to validate on."""
    recipe, settings = plan.recipe, workspace.settings
    learning = {learner.parameter.name for learner in learners(recipe, graphs[0])} | graphs[0].updates.keys()

    def side(split: Split, stage: Stage, graph: Graph, *, training: bool = False) -> Side:
        batches = Batches(samples_of(split, stage.feed, recipe.stride if training else 0), stage.feed, recipe)
        images = fed_images(graph, batches, _mean_image(workspace, stage))
        if training and (batches.is_varied or batches.timetable.span(recipe.max_iter).start <= batches.size):
            return images
        return fed_features(images, learning, weights, settings.home / "cache", settings.cache_bytes, journal.alive)

    trained_on, held_out = training_sides(dataset, recipe, plan.train.feed)
    validation = None if held_out is None else side(held_out, plan.test, graphs[1])
    return side(trained_on, plan.train, graphs[0], training=True), side(dataset.test, plan.test, graphs[1]), validation


def _mean_image(workspace: Workspace, stage: Stage) -> Array | None:
    return load_weights(workspace.store.get(stage.mean_image))[MEAN_IMAGE] if stage.mean_image else None
