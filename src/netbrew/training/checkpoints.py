"""The whole state of a training. Data order and random choices follow from the seed and the iteration."""

import json
from dataclasses import dataclass, field

import numpy as np

from netbrew.errors import NetbrewError
from netbrew.graph import Weights
from netbrew.graph.serial import dump_weights, load_weights
from netbrew.schemas.recipe import SolverType

FORMAT_VERSION = 2
_GROUPS = ("weights", "best", "history0", "history1")


def history_slots(solver: SolverType) -> int:
    return 2 if solver in ("Adam", "AdaDelta") else 1


@dataclass(frozen=True)
class Checkpoint:
    weights: Weights
    history: tuple[Weights, ...] = ()
    """The optimiser's buffers, as Caffe holds them. One that is missing is zero."""
    iteration: int = 0
    seconds: float = 0
    recent_losses: list[float] = field(default_factory=list)
    position: float | None = None
    """The place in the schedule, where a time limit has moved it ahead of the iteration."""
    validations: list[dict[str, float]] = field(default_factory=list)
    best: Weights = field(default_factory=dict)
    """For early stopping: the weights as they were at the best validation."""

    def dump(self) -> bytes:
        arrays: Weights = {
            "format_version": np.array([FORMAT_VERSION], np.int64),
            "iteration": np.array([self.iteration], np.int64),
            "seconds": np.array([self.seconds], np.float64),
            "recent_losses": np.array(self.recent_losses, np.float64),
            "course": np.frombuffer(json.dumps([self.position, self.validations]).encode(), np.uint8),
        }
        for group, members in zip(_GROUPS, (self.weights, self.best, *self.history), strict=False):
            arrays |= {f"{group}:{name}": array for name, array in members.items()}
        return dump_weights(arrays)

    @classmethod
    def load(cls, data: bytes) -> "Checkpoint":
        arrays = load_weights(data)
        if (version := arrays["format_version"].item()) > FORMAT_VERSION:
            raise NetbrewError(f"a checkpoint has format {version}, which is newer than this netbrew; upgrade netbrew")
        groups: dict[str, Weights] = {group: {} for group in _GROUPS}
        for key, array in arrays.items():
            group, _, name = key.partition(":")
            if group in groups:
                groups[group][name] = array
        position, validations = json.loads(arrays["course"].tobytes()) if version > 1 else (None, [])
        return cls(
            position=position,
            validations=validations,
            best=groups["best"],
            weights=groups["weights"],
            history=(groups["history0"], groups["history1"]),
            iteration=arrays["iteration"].item(),
            seconds=arrays["seconds"].item(),
            recent_losses=arrays["recent_losses"].tolist(),
        )
