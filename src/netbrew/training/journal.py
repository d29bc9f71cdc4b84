"""The training loop's reports, written to its run about once a second."""

import math
import time
from collections.abc import Callable

from netbrew.schemas.runs import Lease, Measurement, Phase
from netbrew.storage.workspace import Workspace
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.progress import Progress

_SECONDS_BETWEEN_WRITES = 1


class RunJournal:
    def __init__(self, workspace: Workspace, lease: Lease, iteration: int, show: Callable[[Progress], None]) -> None:
        self._workspace, self._lease, self._iteration, self._show = workspace, lease, iteration, show
        self._progress: Progress | None = None
        self._measurements: list[Measurement] = []
        self._lines: list[str] = []
        self._written_at = -math.inf

    def measured(self, phase: Phase, iteration: int, numbers: dict[str, float]) -> None:
        values = {name: value if math.isfinite(value) else None for name, value in numbers.items()}
        self._measurements.append(Measurement(phase=phase, iteration=iteration, values=values))
        parts = [f"{name.replace('learning_rate', 'rate')} {value:.4g}" for name, value in numbers.items()]
        if phase == "train" and self._progress and self._progress.seconds_per_step:
            parts.append(self._progress.speed())
        self._lines.append(f"{phase} {iteration}: {', '.join(parts)}")

    def progressed(self, progress: Progress) -> None:
        self._progress, self._iteration = progress, progress.iteration
        self.alive()

    def alive(self) -> None:
        if time.monotonic() - self._written_at >= _SECONDS_BETWEEN_WRITES:
            self.flush()

    def save(self, checkpoint: Checkpoint) -> None:
        store, run = self._workspace.store, self._lease.run
        previous = self._workspace.runs.get(run).checkpoint_key
        # The attempt is in the key, so a stale process cannot overwrite its successor's file.
        key = f"checkpoints/{run}/{self._lease.attempt}-{checkpoint.iteration}"
        store.put(key, checkpoint.dump())
        self._write(key)
        if previous and previous != key:
            store.delete(previous)
        self.flush()

    def flush(self) -> None:
        self._write()
        if self._progress:
            self._show(self._progress)

    def _write(self, checkpoint_key: str | None = None) -> None:
        runs = self._workspace.runs
        runs.advance(self._lease, self._iteration, self._measurements, checkpoint_key)
        if self._lines:
            runs.log(self._lease.run, *self._lines)
        self._measurements, self._lines, self._written_at = [], [], time.monotonic()
