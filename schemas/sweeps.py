"""A sweep as it is stored: what to vary, and the trials so far."""

from datetime import datetime

from pydantic import Field, JsonValue
from sqlalchemy.orm import Mapped, mapped_column

from netbrew.schemas.base import Record, Schema
from netbrew.schemas.runs import Setup, Status
from netbrew.schemas.tables import Base, Json, now


class Span(Schema):
    low: float
    high: float
    whole: bool
    log: bool


class Trial(Schema):
    settings: dict[str, JsonValue]
    runs: tuple[str, ...] = ()
    """One for each seed, in order. The others start once the first has come through."""
    status: Status = Status.RUNNING
    """A pruned trial is `cancelled`."""
    curve: dict[int, float] = Field(default_factory=dict)
    """The first run's first validation score in each tenth of its length."""
    scores: tuple[float, ...] = ()
    """Each run's last, or its best if it stopped early."""


class Sweep(Record):
    dataset: str
    setup: Setup
    space: dict[str, Span | tuple[str, ...]]
    seeds: tuple[int, ...]
    most_trials: int
    at_once: int
    prunes: bool
    by: str
    """The validation number that is compared."""
    trials: tuple[Trial, ...] = ()
    problem: str | None = None


class SweepRow(Base):
    __tablename__ = "sweeps"

    id: Mapped[str] = mapped_column(primary_key=True)
    status: Mapped[str] = mapped_column(index=True)
    # Whether the work pools carry its runs out, and the service moves it on.
    pooled: Mapped[bool]
    record: Mapped[Json]
    created_at: Mapped[datetime] = mapped_column(default=now)
