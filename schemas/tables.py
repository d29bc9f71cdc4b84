"""The metadata tables. A change here needs a migration in `migrations/versions`."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, ForeignKey, Integer, MetaData, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

Json = dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets a time's zone, and PostgreSQL answers in the connection's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    # SQLite can alter only those constraints that have a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map = {str: Text, Json: JSON(none_as_null=True), datetime: UtcTime}


class DatasetRow(Base):
    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    classes: Mapped[int]
    train_images: Mapped[int]
    test_images: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)


class ProjectRow(Base):
    __tablename__ = "projects"

    name: Mapped[str] = mapped_column(primary_key=True)
    setup: Mapped[Json | None]
    dataset_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id"))
    serving_version: Mapped[int | None]
    last_version: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now)


class RunRow(Base):
    __tablename__ = "runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    # No foreign key: a new project is made only once its first run has proved sound.
    project: Mapped[str] = mapped_column(index=True)
    status: Mapped[str] = mapped_column(index=True)
    job: Mapped[Json]
    dataset_id: Mapped[str | None] = mapped_column(ForeignKey("datasets.id"))
    plan_key: Mapped[str | None]
    checkpoint_key: Mapped[str | None]
    iteration: Mapped[int] = mapped_column(default=0)
    max_iter: Mapped[int | None]
    attempts: Mapped[int] = mapped_column(default=0)
    error: Mapped[Json | None]
    prepare_flow_run: Mapped[str | None]
    train_flow_run: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
    started_at: Mapped[datetime | None]
    heartbeat_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class MeasurementRow(Base):
    __tablename__ = "measurements"

    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True)
    iteration: Mapped[int] = mapped_column(primary_key=True)
    phase: Mapped[str] = mapped_column(primary_key=True)
    numbers: Mapped[Json]


class LogRow(Base):
    __tablename__ = "logs"

    # SQLite numbers only an INTEGER key by itself.
    id: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    run_id: Mapped[str] = mapped_column(ForeignKey("runs.id", ondelete="CASCADE"), index=True)
    at: Mapped[datetime] = mapped_column(default=now)
    level: Mapped[str]
    message: Mapped[str]


class ModelRow(Base):
    __tablename__ = "models"

    project: Mapped[str] = mapped_column(ForeignKey("projects.name"), primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str | None] = mapped_column(ForeignKey("runs.id"), unique=True)
    card_key: Mapped[str]
    files: Mapped[Json]  # the store keys of its exports and reports, by file name
    metrics: Mapped[Json]
    verdict: Mapped[Json]
    created_at: Mapped[datetime] = mapped_column(default=now)

    @property
    def name(self) -> str:
        return f"{self.project}@{self.version}"
