"""One attempt at a run: load its newest checkpoint, train, and store the model."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from netbrew.datasets import Dataset
from netbrew.graph.batches import check_sharing
from netbrew.graph.serial import load_graph
from netbrew.models.store import library_versions, store_model
from netbrew.problems import PROBLEMS
from netbrew.problems.base import FitJob, Fitted
from netbrew.schemas.models import Lineage
from netbrew.schemas.probe import Probe
from netbrew.schemas.runs import Lease, Plan
from netbrew.storage.workspace import Workspace
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.distributed.cluster import Cluster, Summon, lead
from netbrew.training.learnt_images import planned_splits
from netbrew.training.probe.fit import ProbeRun
from netbrew.training.probe.several_labels import SeveralLabelsRun
from netbrew.training.progress import Progress
from netbrew.training.run_logger import RunLogger
from netbrew.training.start import load_start, mean_image_of, takes_steps
from netbrew.training.thresholds import with_thresholds
from netbrew.training.time_budget import training_seconds
from netbrew.training.validation import duplicate_groups


def train_to_end(
    workspace: Workspace, lease: Lease, plan: Plan, show: Callable[[Progress], None], summon: Summon | None = None
) -> str:
    """Returns the key of the model's card. Without `summon`, further machines are processes of this one."""
    if plan.recipe.devices * plan.recipe.machines > 1:
        check_sharing(load_graph(workspace.store.get(plan.train.graph)))
    if plan.recipe.machines > 1:
        return lead(workspace, lease, plan.recipe.machines, show, summon)
    return train_here(workspace, lease, plan, show)


def train_here(
    workspace: Workspace, lease: Lease, plan: Plan, show: Callable[[Progress], None], cluster: Cluster | None = None
) -> str:
    runs, run, recipe, feed = workspace.runs, lease.run, plan.recipe, plan.test.feed
    problem, descent = PROBLEMS[feed.target], None
    if takes_steps(plan):
        from netbrew.training.descent import Descent  # imports TensorFlow

        descent = Descent(workspace, lease, plan, cluster)
    device, warnings = (descent.hardware.name, descent.hardware.warnings) if descent else ("CPU", ())
    start = load_start(workspace, lease, plan)
    dataset, first = start.dataset, start.checkpoint.iteration
    runs.rewind(lease, first)
    if start.faults:
        runs.log(
            run, f"{' and '.join(start.faults)}, so training goes back to iteration {first}", level=logging.WARNING
        )
    runs.log(run, *warnings, level=logging.WARNING)
    runs.log(run, f"training on {device}, from iteration {first} to {recipe.max_iter}")

    logger, began = RunLogger(workspace, lease, first, show, plan.start), time.monotonic()
    if problem.fitting:
        job = FitJob(
            start.test,
            start.checkpoint.weights,
            feed.preprocessing,
            dataset.train,
            duplicate_groups(dataset.train),
            recipe,
            training_seconds(plan.time_limit),
            lambda message, level: runs.log(run, message, level=level),
            logger.alive,
        )
        fitted = problem.fitting.fit(job)
        logger.finish()
        return _store(workspace, run, plan, dataset, fitted, 0, device)
    probe = None
    if plan.probe:
        assert plan.start
        backbone = (Checkpoint.load(workspace.store.get(plan.start)) if recipe.max_iter else start.checkpoint).weights
        splits = planned_splits(workspace, plan, dataset)
        kind = SeveralLabelsRun if dataset.train.targets.ndim > 1 else ProbeRun
        probe = kind(workspace, lease, plan, dataset, splits, start.test, backbone, logger.alive)
        start = replace(start, checkpoint=probe.begin(start.checkpoint, logger))
    if descent:
        weights, iterations = descent.train(start, logger, began)
    else:
        logger.finish()  # with no checkpoint: the model has all that one would hold
        weights, iterations = start.checkpoint.weights, 0
    graph = problem.head.inference_graph(start.test, len(dataset.labels), feed.preprocessing.layout)
    record = held_out = None
    if probe:
        graph, weights, record, held_out = probe.finish(graph, weights if iterations else None)
        iterations = iterations if record.fine_tuned else 0
    card = _store(workspace, run, plan, dataset, Fitted(graph, weights, dataset.labels), iterations, device, record)
    if not problem.criterion.validation_size:
        return card
    return with_thresholds(workspace, card, planned_splits(workspace, plan, dataset)[1], held_out, logger.alive)


def _store(
    workspace: Workspace,
    run_id: str,
    plan: Plan,
    dataset: Dataset,
    fitted: Fitted,
    iterations: int,
    device: str,
    record: Probe | None = None,
) -> str:
    recipe, feed = plan.recipe, plan.test.feed
    lineage = Lineage(
        run=run_id,
        dataset=plan.dataset,
        sources=plan.sources,
        specs=plan.specs,
        recipe=recipe,
        seed=recipe.random_seed,
        iterations=iterations,
        preset=plan.preset,
        parent=plan.parent,
        started_from=plan.started_from,
        device=device,
        versions=library_versions(),
    )
    return store_model(
        workspace,
        fitted.graph,
        fitted.weights,
        fitted.labels,
        feed.preprocessing,
        mean_image_of(workspace, plan.test),
        lineage,
        target=feed.target,
        probe=record,
        **PROBLEMS[feed.target].head.card_fields(dataset),
    )
