"""A run that is long enough to be interrupted, and the means to tell whether that changed it."""

from contextlib import ExitStack, contextmanager

from sqlalchemy import text

from netbrew.schemas.models import ModelCard
from netbrew.storage.runs import lock_run
from tests.support.commands import SOLVER, small_net
from tests.support.services import wait_for

ITERATIONS = 1500
# Momentum, a falling rate, dropout and mirroring: each is lost in its own way by a careless restart.
LONG_SPECS = {
    "solver.prototxt": SOLVER.replace('"fixed"', '"poly" power: 1')
    .replace("max_iter: 60", f"max_iter: {ITERATIONS} snapshot: 70")
    .replace("display: 10", "display: 50")
    .replace("test_interval: 30", "test_interval: 500"),
    "net.prototxt": small_net(
        transform="scale: 0.00390625 mirror: true",
        middle='layer { name: "drop" type: "Dropout" bottom: "pool" top: "pool" }',
    ),
}


@contextmanager
def held_mid_training(workspace, run_id, after=None):
    """The run, at a checkpoint of a later attempt than `after`. Its row is locked, so it cannot finish meanwhile."""
    past = after.attempts if after else 0

    def lock_if_under_way():
        attempt = ExitStack()
        session = attempt.enter_context(workspace.database.transaction())
        if workspace.database.engine.dialect.name == "postgresql":
            session.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        run = lock_run(session, run_id)
        if run.status == "running" and f"/{run.attempts}-" in (run.checkpoint_key or "") and run.attempts > past:
            held.push(attempt)
            return run
        attempt.close()
        assert run.status in ("pending", "running"), run.error

    with ExitStack() as held:
        run = wait_for(lock_if_under_way, "a checkpoint", pause=0.05)
        assert run.iteration < ITERATIONS
        yield run


def result(workspace, run_id):
    """The hash of the model's weights, and every measurement."""
    card = workspace.load(ModelCard, workspace.versions.of_run(run_id).card_key)
    return card.weights, workspace.runs.measurements(run_id)
