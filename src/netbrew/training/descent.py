"""The part of an attempt that takes gradient steps, and so needs TensorFlow."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import netbrew.backends.keras  # noqa: F401 (it comes first, and starts TensorFlow without its greetings)
from netbrew.datasets import Split
from netbrew.errors import Diverged
from netbrew.evaluation.seen_images import unseen_test_images
from netbrew.graph import Graph, Weights
from netbrew.problems import PROBLEMS
from netbrew.schemas.runs import Lease, Plan, Stage
from netbrew.storage.runs import LeaseLost
from netbrew.storage.workspace import Workspace
from netbrew.training.distributed.cluster import Cluster
from netbrew.training.freezing import trainables_of
from netbrew.training.hardware import hardware_for
from netbrew.training.learnt_images import planned_splits
from netbrew.training.loader.batches import Batches
from netbrew.training.loader.feeds import Loader, feature_loader, image_loader
from netbrew.training.loader.samples import oversampled, samples_of
from netbrew.training.run_logger import RunLogger
from netbrew.training.start import Start, mean_image_of
from netbrew.training.time_budget import training_seconds
from netbrew.training.trainer import Limits, Trainer
from netbrew.training.validation import balanced_score_name


class Descent:
    """With a cluster, making one waits for its other machines."""

    def __init__(self, workspace: Workspace, lease: Lease, plan: Plan, cluster: Cluster | None) -> None:
        self._workspace, self._lease, self._plan = workspace, lease, plan
        self.hardware = hardware_for(plan.recipe, cluster)

    def follow(self, start: Start) -> None:
        """Work out this machine's share of each step, and write nothing."""
        train, test, _ = self._loaders(start, lambda: None)
        logger = RunLogger(self._workspace, self._lease, start.checkpoint.iteration, lambda _: None)
        Trainer(self._plan.recipe, train, test, start.checkpoint, logger, hardware=self.hardware).follow()

    def train(self, start: Start, logger: RunLogger, began: float) -> tuple[Weights, int]:
        """Returns the weights to keep, and their iteration. The time limit counts from `began`."""
        workspace, lease, plan = self._workspace, self._lease, self._plan
        runs, recipe = workspace.runs, plan.recipe
        limits = Limits(training_seconds(plan.time_limit), workspace.settings.checkpoint_seconds)
        train, test, validation = self._loaders(start, logger.alive)
        # Frozen features can take longer than the limit, and are of no use without some steps.
        # Getting ready counts only once, or each pause for another user would shorten the training.
        spent = start.checkpoint.seconds or min(time.monotonic() - began, 0.8 * limits.total)
        first = replace(start.checkpoint, seconds=spent)
        trainer = Trainer(recipe, train, test, first, logger, validation, self.hardware)
        try:
            final = trainer.run(limits)
        except Diverged:
            logger.finish()
            raise
        except LeaseLost:
            with suppress(Diverged):
                logger.save_if_cancelled(trainer.state)
            raise
        logger.finish()
        best = trainer.validations.best_iteration
        if not trainer.validations.say_stop and final.iteration < recipe.max_iter:
            fitted = "fitted the schedule to" if recipe.fit_time else "ended training at"
            message = f"the time limit {fitted} {final.iteration} of {recipe.max_iter} iterations"
            runs.log(lease.run, message, level=logging.INFO if plan.preset else logging.WARNING)
        if best is None:
            return final.weights, final.iteration
        runs.log(lease.run, f"ended at iteration {final.iteration}; the model is that of {best}, which validated best")
        return final.best, best

    def _loaders(self, start: Start, alive: Callable[[], None]) -> tuple[Loader, Loader, Loader | None]:
        """To train on, to test on and to validate on."""
        workspace, plan, dataset, weights = self._workspace, self._plan, start.dataset, start.checkpoint.weights
        recipe, settings = plan.recipe, workspace.settings
        learning = {each.parameter.name for each in trainables_of(recipe, start.train)} | start.train.updates.keys()

        def loader(split: Split, stage: Stage, graph: Graph, *, training: bool = False) -> Loader:
            samples = samples_of(split, stage.feed, recipe.stride if training else 0)
            batches = Batches(oversampled(samples, recipe.oversample if training else 0), stage.feed, recipe)
            images = image_loader(graph, batches, mean_image_of(workspace, stage))
            if training and (batches.is_varied or batches.sampler.span(recipe.max_iter).start <= batches.size):
                return images
            if (targets := PROBLEMS[stage.feed.target].data.image_targets(split)) is None:
                return images
            folder = settings.home / "cache"
            return feature_loader(images, targets, learning, weights, folder, settings.cache_bytes, alive)

        trained_on, held_out = planned_splits(workspace, plan, dataset)
        validation = None if held_out is None else loader(held_out, plan.test, start.test)
        if validation and balanced_score_name(dataset, plan.test.feed):
            validation = replace(validation, uneven_classes=len(dataset.labels))
        test = loader(unseen_test_images(workspace, plan, dataset), plan.test, start.test)
        return loader(trained_on, plan.train, start.train, training=True), test, validation
