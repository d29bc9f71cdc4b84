"""Whatever is killed or restarted, there is one completed run, with the weights of an unbroken one."""

import os
import signal
from contextlib import ExitStack, suppress

import pytest
from sqlalchemy.exc import OperationalError

from netbrew.flows.training import run_of
from netbrew.runs import recovery, submit
from netbrew.schemas.options import TrainOptions
from netbrew.schemas.requests import TrainRequest
from netbrew.service.inbox.files import Inboxes
from netbrew.storage.runs import lock_run, new_run_id
from netbrew.storage.workspace import Workspace
from netbrew.tasks.preparation import commit_plan, index, ingest, prepare
from tests.support.commands import succeed
from tests.support.inboxes import SPECS, drop, s3_event
from tests.support.recovery import held_mid_training, result
from tests.support.services import wait_for
from tests.support.stack import is_alive, kill, new_name

pytestmark = pytest.mark.slow


@pytest.fixture
def run(stack, long_job):
    """A run on the GPU pool's queue. It is prepared here, which saves starting a process."""
    workspace, run_id = Workspace(), new_run_id()
    data, _, solver = map(str, long_job)
    submit.submit(workspace, TrainRequest(data=data, project=new_name(), options=TrainOptions(solver=solver)), run_id)
    with recovery.heartbeat(workspace, workspace.runs.get(run_id)):
        dataset = index(run_id, ingest(run_id))
        commit_plan(run_id, prepare(run_id, dataset), dataset)
    with workspace.database.transaction() as session:
        lock_run(session, run_id).pooled = True
    return run_id


def process_of(stack, run):
    return int(stack.flow_run(run.train_flow_run)["infrastructure_pid"])


def states(stack, run_id):
    return [each["state_name"] for each in stack.flow_runs(f"run:{run_id}")]


def assert_sound(stack, run_id, unbroken):
    workspace, run = Workspace(), stack.settled(run_id)
    assert run.status == "completed", run.error
    assert [model.run_id for model in workspace.versions.all(run.project)] == [run_id]
    assert result(workspace, run_id) == unbroken
    begun = [log.message for log in workspace.runs.logs(run_id) if log.message.startswith("training on")]
    assert [("from iteration 0 " in line) for line in begun] == [True] + [False] * (len(begun) - 1)
    return run


def test_a_run_outlives_each_way_of_losing_its_process_or_its_worker(stack, run, unbroken):
    workspace = Workspace()
    with held_mid_training(workspace, run) as row:
        kill(process_of(stack, row))

    with held_mid_training(workspace, run, after=row) as row:
        os.kill(frozen := process_of(stack, row), signal.SIGSTOP)
    wait_for(lambda: not is_alive(frozen), "its worker to kill it")

    with held_mid_training(workspace, run, after=row) as row:
        assert row.attempts == 3
        assert sum(log.message.startswith("starting again") for log in workspace.runs.logs(run)) == 2
        stopped = process_of(stack, row)
        stack.gpu_worker.stop(signal.SIGTERM)
    assert stack.gpu_worker.process.returncode == 0 and not is_alive(stopped)
    stack.gpu_worker.start()

    # Until the process wakes, this is the same as killing both.
    with held_mid_training(workspace, run, after=row) as row:
        os.kill(frozen := process_of(stack, row), signal.SIGSTOP)
        kill(stack.gpu_worker.process.pid)
    try:
        stack.gpu_worker.start()
        with held_mid_training(workspace, run, after=row):
            assert states(stack, run)[:4] == ["Crashed", "Crashed", "Interrupted", "Crashed"]
            kill(stack.gpu_worker.process.pid)
    finally:
        os.kill(frozen, signal.SIGCONT)

    wait_for(lambda: not is_alive(frozen), "the stale process to give up")
    assert assert_sound(stack, run, unbroken).crashes == 0  # it has got further since
    assert states(stack, run) == ["Crashed", "Crashed", "Interrupted", "Cancelled", "Completed"]


def test_restarting_postgresql_then_prefect_s_server(stack, run, unbroken):
    workspace, project = Workspace(), new_name()
    with suppress(OperationalError), held_mid_training(workspace, run) as row:
        reached = row.iteration
        stack.postgres.stop()
    stack.postgres.start()

    wait_for(lambda: workspace.runs.get(run).iteration > reached, "training to go on")
    with ExitStack() as outage:
        with held_mid_training(workspace, run):
            outage.callback(stack.prefect.start)
            stack.prefect.stop(signal.SIGKILL)
        drop(workspace, project, SPECS | {"a.tar": "not an archive"})
        stack.announce(s3_event(Inboxes(workspace).path(project, "a.tar"))).raise_for_status()
        queued = stack.first_run(project)
        wait_for(lambda: workspace.runs.get(run).status == "completed", "training to end without the server")

    assert assert_sound(stack, run, unbroken).attempts == 1
    assert states(stack, run) == ["Completed"]
    stack.settled(queued)
    assert states(stack, queued) == ["Failed"]


def test_cancelling_here_then_in_prefect_then_crashing_once_too_often(stack, run):
    workspace = Workspace()
    with held_mid_training(workspace, run) as row:
        first = process_of(stack, row)
        row.status = "cancelled"
    assert stack.settled(run).status == "cancelled"
    wait_for(lambda: not is_alive(first), "the process to end")

    assert succeed("runs", "resume", run)["status"] == "pending"
    with held_mid_training(workspace, run, after=row) as row:
        second = process_of(stack, row)
        stack.prefect.call("POST", f"/flow_runs/{row.train_flow_run}/set_state", {"state": {"type": "CANCELLING"}})
    assert stack.settled(run).status == "cancelled"
    wait_for(lambda: not is_alive(second), "the process to end")
    assert states(stack, run) == ["Cancelled", "Cancelled"]

    # This is what the Retry button sends.
    stack.prefect.call("POST", f"/flow_runs/{row.train_flow_run}/set_state", {"state": {"type": "SCHEDULED"}})
    wait_for(lambda: workspace.runs.get(run).attempts == 3, "the retry", pause=0.05)
    with workspace.database.transaction() as session:
        row = lock_run(session, run)
        row.crashes = workspace.settings.max_crashes - 1  # each further one would only cost the test time
        kill(process_of(stack, row))

    row = stack.settled(run)

    assert row.status == "failed"
    assert "crashed 5 times" in row.error["message"] and "status code -9" in row.error["message"]
    assert states(stack, run) == ["Cancelled", "Failed"]


def test_a_form_s_run_that_dies_before_it_is_recorded_starts_again(stack, long_job, tmp_path):
    with stack.cpu_worker.stopped():
        flow_run = stack.start("brew", request={"data": str(tmp_path), "options": {"solver": str(long_job[2])}})
        stack.prefect.call("POST", f"/flow_runs/{flow_run}/set_state", {"state": {"type": "CRASHED"}})
    wait_for(lambda: Workspace().runs.find(run_of(flow_run)), "the run")
    assert stack.settled(run_of(flow_run)).status == "failed"  # the folder has no images
