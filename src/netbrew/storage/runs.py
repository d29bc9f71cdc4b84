"""Runs and their states: pending, then running, then completed, failed or cancelled.

Training writes through a lease, which is checked in the same transaction as each write. So a process that was
given up for dead, or whose run was cancelled, can change nothing.
"""

import logging
import secrets
from collections.abc import Sequence

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from netbrew.errors import InputError, NetbrewError, describe_error
from netbrew.schemas.requests import SCRATCH
from netbrew.schemas.runs import Job, Lease, Measurement, Status
from netbrew.schemas.tables import LogRow, MeasurementRow, RunRow, now
from netbrew.storage.database import Database, insert_if_absent
from netbrew.storage.projects import DatasetVersion, adopt_dataset, lock_project
from netbrew.storage.records import read_record

logger = logging.getLogger("netbrew")
ACTIVE = (Status.PENDING, Status.RUNNING)


class LeaseLost(NetbrewError):
    """The run has ended, or a later attempt has taken it over."""


def new_run_id() -> str:
    return secrets.token_hex(6)


def lock_run(session: Session, run_id: str) -> RunRow:
    run = session.get(RunRow, run_id, with_for_update=True)
    if run is None:
        raise InputError(f"there is no run {run_id}; `netbrew runs list` shows them")
    return run


def hold(session: Session, lease: Lease) -> RunRow:
    """The run, locked until the transaction ends, if the lease still stands."""
    run = _lock_active(session, lease.run)
    if run.status != Status.RUNNING or run.attempts != lease.attempt:
        raise LeaseLost(f"attempt {lease.attempt} of run {run.id} has been given up")
    run.heartbeat_at = now()
    return run


def _lock_active(session: Session, run_id: str) -> RunRow:
    run = lock_run(session, run_id)
    if run.status not in ACTIVE:
        raise LeaseLost(f"run {run_id} is {run.status}")
    return run


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, run_id: str, project: str, job: Job) -> None:
        """Does nothing if the run exists."""
        with self._database.transaction() as session:
            stored = job.model_dump(mode="json")
            insert_if_absent(session, RunRow, id=run_id, project=project, status=Status.PENDING, job=stored)

    def get(self, run_id: str) -> RunRow:
        with self._database.transaction() as session:
            return lock_run(session, run_id)

    def job(self, run_id: str) -> Job:
        return read_record(Job, self.get(run_id).job)

    def newest(self, project: str | None = None, limit: int | None = None) -> Sequence[RunRow]:
        query = select(RunRow).order_by(RunRow.created_at.desc(), RunRow.id).limit(limit)
        with self._database.transaction() as session:
            return session.scalars(query.where(RunRow.project == project) if project else query).all()

    def link_flow_runs(self, run_id: str, *, prepare: str | None = None, train: str | None = None) -> None:
        with self._database.transaction() as session:
            run = lock_run(session, run_id)
            run.prepare_flow_run = prepare or run.prepare_flow_run
            run.train_flow_run = train or run.train_flow_run

    def set_plan(self, run_id: str, plan_key: str, max_iter: int, dataset: DatasetVersion) -> bool:
        """Make the run ready to train, and its dataset the project's. False if that has grown in the meantime."""
        with self._database.transaction() as session:
            run = _lock_active(session, run_id)
            if run.plan_key:
                return True
            if not adopt_dataset(session, run.project, dataset):
                return False
            run.plan_key, run.max_iter, run.dataset_id = plan_key, max_iter, dataset.id
            project = lock_project(session, run.project)
            if project.setup is None and project.name != SCRATCH:
                project.setup = run.job["setup"]
            return True

    def begin_attempt(self, run_id: str) -> Lease:
        with self._database.transaction() as session:
            run = _lock_active(session, run_id)
            run.status, run.attempts = Status.RUNNING, run.attempts + 1
            run.started_at, run.heartbeat_at = run.started_at or now(), now()
            return Lease(run=run_id, attempt=run.attempts)

    def rewind(self, lease: Lease, iteration: int) -> None:
        """Forget what an earlier attempt measured from this iteration on."""
        with self._database.transaction() as session:
            hold(session, lease).iteration = iteration
            rows = MeasurementRow
            session.execute(delete(rows).where(rows.run_id == lease.run, rows.iteration >= iteration))

    def advance(
        self, lease: Lease, iteration: int, measurements: Sequence[Measurement], checkpoint_key: str | None = None
    ) -> None:
        with self._database.transaction() as session:
            run = hold(session, lease)
            run.iteration, run.checkpoint_key = iteration, checkpoint_key or run.checkpoint_key
            for row in measurements:
                insert_if_absent(
                    session, MeasurementRow, run_id=run.id, iteration=row.iteration, phase=row.phase, numbers=row.values
                )

    def measurements(self, run_id: str) -> list[Measurement]:
        rows = MeasurementRow
        query = select(rows).where(rows.run_id == run_id).order_by(rows.iteration, rows.phase)
        with self._database.transaction() as session:
            return [
                Measurement.model_validate({"phase": row.phase, "iteration": row.iteration, "values": row.numbers})
                for row in session.scalars(query)
            ]

    def end(self, run_id: str, status: Status, error: BaseException | None = None, attempt: int | None = None) -> bool:
        """End the run as failed or cancelled. False if it had ended, or if `attempt` is no longer its newest."""
        with self._database.transaction() as session:
            run = lock_run(session, run_id)
            if run.status not in ACTIVE or attempt not in (None, run.attempts):
                return False
            run.status, run.finished_at, run.error = status, now(), describe_error(error) if error else None
            message = f"{status}: {run.error['message']}" if run.error else status
            session.add(LogRow(run_id=run_id, level="ERROR" if error else "WARNING", message=message))
            return True

    def discard(self, run_id: str) -> None:
        """Remove a run that never got as far as a plan."""
        with self._database.transaction() as session:
            session.execute(delete(RunRow).where(RunRow.id == run_id, RunRow.plan_key.is_(None)))

    def log(self, run_id: str, *messages: str, level: int = logging.INFO) -> None:
        """Add to the run's log, and to this process's."""
        with self._database.transaction() as session:
            name = logging.getLevelName(level)
            # PostgreSQL's text cannot hold a NUL, which a name in a spec can.
            session.add_all(LogRow(run_id=run_id, level=name, message=text.replace("\0", "")) for text in messages)
        for message in messages:
            logger.log(level, "%s", message)

    def logs(self, run_id: str) -> Sequence[LogRow]:
        with self._database.transaction() as session:
            lock_run(session, run_id)
            return session.scalars(select(LogRow).where(LogRow.run_id == run_id).order_by(LogRow.id)).all()
