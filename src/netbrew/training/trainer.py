"""The one training loop."""

import math
import time
from collections import deque
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

import numpy as np

from netbrew.backends.keras import Program, Variables
from netbrew.errors import Diverged
from netbrew.graph import Graph
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Phase
from netbrew.training.batches import Batches
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.optimiser import Optimiser
from netbrew.training.periodic_test import PeriodicTest
from netbrew.training.prefetch import prefetching
from netbrew.training.progress import Progress
from netbrew.training.rates import learning_rate
from netbrew.training.step import Numbers, Step
from netbrew.training.transforms import net_inputs


@dataclass(frozen=True)
class Side:
    """A phase's graph, and what it is fed."""

    graph: Graph
    batches: Batches
    mean_image: np.ndarray | None


class Journal(Protocol):
    """Where the loop reports to. Any of these may raise, to end the training."""

    def measured(self, phase: Phase, iteration: int, numbers: Numbers) -> None: ...
    def progressed(self, progress: Progress) -> None: ...
    def alive(self) -> None: ...
    def save(self, checkpoint: Checkpoint) -> None: ...


@dataclass(frozen=True)
class Limits:
    """In seconds of training."""

    total: float = math.inf
    between_checkpoints: float = math.inf


class Trainer:
    def __init__(self, recipe: Recipe, train: Side, test: Side, start: Checkpoint, journal: Journal) -> None:
        self._recipe, self._train, self._journal = recipe, train, journal
        self._variables = Variables([train.graph, test.graph], start.weights)
        self._optimiser = Optimiser(recipe, train.graph, self._variables, start.history)
        self._test = PeriodicTest(recipe, Program(test.graph, self._variables), test.batches, test.mean_image)
        self._iteration = start.iteration
        self._losses = deque(start.recent_losses, maxlen=recipe.average_loss)
        self._began = time.monotonic() - start.seconds
        self._recent_steps: deque[float] = deque(maxlen=200)

    def run(self, limits: Limits) -> Checkpoint:
        """Train to `max_iter` or to the time limit. The checkpoint that is returned has been saved."""
        recipe, batches = self._recipe, self._train.batches
        display = recipe.display or max(1, recipe.max_iter // 100)
        saved_at = self._seconds()
        with prefetching(batches.for_training, self._iteration * recipe.iter_size) as iterator:
            step = Step(
                recipe,
                self._train.graph,
                self._variables,
                self._optimiser,
                lambda: net_inputs(batches.feed, self._train.mean_image, next(iterator)),
                [batches.feed.image_input],
            )
            while self._iteration < recipe.max_iter and self._seconds() < limits.total:
                if _due(self._iteration, recipe.test_interval) and (self._iteration or recipe.test_initialization):
                    self._run_test()
                numbers = self._smoothed(step(self._iteration))
                self._journal.progressed(self._progress(numbers["loss"]))
                if _due(self._iteration, display):
                    self._record(numbers)
                self._iteration += 1
                overdue = self._seconds() - saved_at >= limits.between_checkpoints
                if (overdue or _due(self._iteration, recipe.snapshot)) and self._iteration < recipe.max_iter:
                    self._save()
                    saved_at = self._seconds()
            final = self._save()
            self._record(self._smoothed(step.look(self._iteration)))
        self._run_test()
        return final

    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _smoothed(self, numbers: Numbers) -> Numbers:
        if not math.isfinite(numbers["loss"]):
            self._record(numbers)
            raise Diverged("the loss is", self._iteration)
        self._losses.append(numbers["loss"])
        return numbers | {"loss": fmean(self._losses)}

    def _record(self, numbers: Numbers) -> None:
        rate = learning_rate(self._recipe, self._iteration)
        self._journal.measured("train", self._iteration, numbers | {"learning_rate": rate})

    def _run_test(self) -> None:
        if numbers := self._test(self._journal.alive):
            self._journal.measured("test", self._iteration, numbers)

    def _progress(self, loss: float) -> Progress:
        # Timed from the end of the first step, which compiles.
        ends = self._recent_steps
        ends.append(self._seconds())
        pace = (ends[-1] - ends[0]) / (len(ends) - 1) if len(ends) > 1 else None
        images = self._train.batches.feed.batch_size * self._recipe.iter_size
        return Progress(self._iteration + 1, self._recipe.max_iter, loss, images, pace)

    def _save(self) -> Checkpoint:
        weights = self._variables.weights()
        # A clamped loss can stay finite over weights that are not.
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise Diverged("the weights are", self._iteration)
        state = Checkpoint(weights, self._optimiser.history(), self._iteration, self._seconds(), list(self._losses))
        self._journal.save(state)
        return state


def _due(iteration: int, interval: int) -> bool:
    return interval > 0 and iteration % interval == 0
