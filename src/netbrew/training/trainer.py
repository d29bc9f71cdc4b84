"""The one training loop."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Protocol

import numpy as np

from netbrew.backends.tensorflow import Variables
from netbrew.errors import Diverged
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Phase
from netbrew.training.callbacks import Numbers
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.early_stopping import Validations
from netbrew.training.hardware import PLAIN, Hardware
from netbrew.training.loader.feeds import Loader
from netbrew.training.loader.prefetch import prefetching
from netbrew.training.optim.optimiser import Optimiser
from netbrew.training.optim.schedules import RATE, Schedules
from netbrew.training.periodic_test import PeriodicTest
from netbrew.training.progress import Progress
from netbrew.training.step import MOST_AT_ONCE, Step
from netbrew.training.time_budget import Pacer

_IS_LAST = "is last"
_SECONDS_AT_ONCE = 0.15


class RunLog(Protocol):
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
    def __init__(
        self,
        recipe: Recipe,
        train: Loader,
        test: Loader,
        start: Checkpoint,
        logger: RunLog,
        validation: Loader | None = None,
        hardware: Hardware = PLAIN,
    ) -> None:
        self._recipe, self._train, self._logger = recipe, train, logger
        self._hardware = replace(hardware, arithmetic=replace(hardware.arithmetic, batch=train.batches.feed.batch_size))
        self._variables = Variables([train.graph, test.graph], start.weights)
        self._optimiser = Optimiser(recipe, train.graph, self._variables, start.history)
        as_served = replace(hardware.arithmetic, bfloat16=False)
        self._test = PeriodicTest(test, self._variables, as_served, recipe.test_iter)
        self._validate = validation and PeriodicTest(validation, self._variables, as_served)
        self._schedules = Schedules(recipe, train.batches.sampler)
        self.validations = Validations(recipe, train.batches.sampler, start)
        self._iteration = start.iteration
        self._position = start.iteration if start.position is None else start.position
        self._losses = deque(start.recent_losses, maxlen=recipe.average_loss)
        self._began = time.monotonic() - start.seconds
        self._timings: deque[tuple[float, int]] = deque(maxlen=200)
        """When the latest calls ended, and at which iteration. So the first, which compiles, is not timed."""

    def run(self, limits: Limits) -> Checkpoint:
        """Train to the schedule's end, the time limit or an early stop. The checkpoint that is returned was saved."""
        recipe = self._recipe
        display = recipe.display or max(1, recipe.max_iter // 100)
        pacer = Pacer(recipe.max_iter, limits.total if recipe.fit_time else math.inf, self._position)
        saved_at, step_seconds = self._seconds(), math.inf
        if self.validations.has(self._iteration):  # a new attempt forgets what was measured from here on
            self._logger.measured("validation", self._iteration, self.validations.newest)
        elif self._losses:  # it is resumed, and a cancellation may have cut a validation short
            self._validate_if_due()
        with self._stepping() as step:
            while self._has_more() and self._seconds() < limits.total:
                if _due(self._iteration, recipe.test_interval) and (self._iteration or recipe.test_initialization):
                    self._run_test()
                count, began = self._steps_at_once(step_seconds), time.perf_counter()
                schedules = [self._broadcast_schedules(ahead) for ahead in range(count)]
                for numbers, used in zip(step.run(self._iteration, schedules), schedules, strict=True):
                    loss = self._record(numbers, used, is_shown=_due(self._iteration, display))
                    self._iteration += 1
                step_seconds = (time.perf_counter() - began) / count
                self._timings.append((self._seconds(), self._iteration))
                pacer.advance(self._seconds(), self._iteration, count)
                self._position = pacer.position
                self._logger.progressed(self._progress(loss, limits))
                self._validate_if_due()
                overdue = self._seconds() - saved_at >= limits.between_checkpoints
                if (overdue or _due(self._iteration, recipe.snapshot)) and self._has_more():
                    self._save()
                    saved_at = self._seconds()
            if recipe.fit_time and not self.validations.say_stop:  # the last step may have overrun the limit
                self._position = max(self._position, recipe.max_iter)
            self._run_validation()
            final = self._save()
            used = self._broadcast_schedules(is_last=True)
            self._record(step.evaluate(self._iteration, used), used, is_shown=True)
        self._run_test()
        return final

    def follow(self) -> None:
        """On a machine that is not the chief: take each step that the chief announces."""
        with self._stepping() as step:
            while True:
                schedules = self._hardware.from_chief(dict.fromkeys([*self._schedules_at(), _IS_LAST], 0))
                if schedules.pop(_IS_LAST):
                    break
                step(self._iteration, schedules)
                self._iteration += 1
            step.evaluate(self._iteration, schedules)

    def _broadcast_schedules(self, ahead: int = 0, *, is_last: bool = False) -> Numbers:
        """The chief's clock and validations decide the rate and the end, so it tells the others."""
        schedules = self._schedules_at(ahead)
        self._hardware.from_chief(schedules | {_IS_LAST: is_last})
        return schedules

    @contextmanager
    def _stepping(self) -> Iterator[Step]:
        recipe, train, hardware = self._recipe, self._train, self._hardware
        first, even = self._iteration * recipe.iter_size, train.batches.sampler.is_even
        with prefetching(train.for_training, first, even=even, device=hardware.feeds) as iterator:
            yield Step(
                recipe,
                train.graph,
                self._variables,
                self._optimiser,
                lambda: train.inputs(next(iterator)),
                train.channels_last,
                hardware,
            )

    def _has_more(self) -> bool:
        return self._position < self._recipe.max_iter and not self.validations.say_stop

    def _schedules_at(self, ahead: int = 0) -> Numbers:
        return self._schedules.at(self._iteration + ahead, self._position + ahead, self.validations.history)

    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _steps_at_once(self, step_seconds: float) -> int:
        """Up to the next test, validation or snapshot, and few enough to notice a time limit or a cancellation."""
        recipe = self._recipe
        if self._hardware.cluster:
            return 1
        intervals = filter(None, (recipe.test_interval, self.validations.interval, recipe.snapshot))
        to_next = (interval - self._iteration % interval for interval in intervals)
        bounds = (MOST_AT_ONCE, _SECONDS_AT_ONCE / step_seconds, recipe.max_iter - self._position, *to_next)
        return max(1, int(min(bounds)))

    def _record(self, numbers: Numbers, schedules: Numbers, *, is_shown: bool) -> float:
        """Log one step's numbers. Returns the smoothed loss."""
        loss = numbers["loss"]
        if is_finite := math.isfinite(loss):
            self._losses.append(loss)
            loss = fmean(self._losses)
        if is_shown or not is_finite:
            self._logger.measured("train", self._iteration, numbers | {"loss": loss, "learning_rate": schedules[RATE]})
        if not is_finite:
            raise Diverged("the loss is", self._iteration)
        return loss

    def _run_test(self) -> None:
        if numbers := self._test(self._logger.alive):
            self._logger.measured("test", self._iteration, numbers)

    def _validate_if_due(self) -> None:
        if _due(self._iteration, self.validations.interval):
            self._run_validation()

    def _run_validation(self) -> None:
        if self._validate and not self.validations.has(self._iteration):
            numbers = self._validate(self._logger.alive)
            self.validations.add(self._iteration, numbers, self._variables.weights)
            self._logger.measured("validation", self._iteration, numbers)

    def _seconds_per_step(self) -> float | None:
        if len(self._timings) < 2:
            return None
        (began, first), (ended, last) = self._timings[0], self._timings[-1]
        return (ended - began) / (last - first)

    def _progress(self, loss: float, limits: Limits) -> Progress:
        images = self._train.batches.sampler.samples(self._iteration - 1)
        allowed = max(0, limits.total - self._seconds())
        return Progress(self._iteration, self._recipe.max_iter, loss, images, self._seconds_per_step(), allowed)

    def _save(self) -> Checkpoint:
        self._logger.save(state := self.state())
        return state

    def state(self) -> Checkpoint:
        """It holds even after the logger has ended the training."""
        weights = self._variables.weights()
        # A clamped loss can stay finite over weights that are not.
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise Diverged("the weights are", self._iteration)
        return Checkpoint(
            weights,
            self._optimiser.history(),
            self._iteration,
            self._seconds(),
            list(self._losses),
            None if self._position == self._iteration else self._position,
            list(self.validations.history),
            self.validations.best,
        )


def _due(iteration: int, interval: int) -> bool:
    return interval > 0 and iteration % interval == 0
