"""Start an attempt. Where memory may run out, it trains in a child process, where TensorFlow may die silently."""

import signal
from collections.abc import Callable

from netbrew import memory
from netbrew.schemas.runs import Lease, Plan
from netbrew.storage.workspace import Workspace
from netbrew.training.attempt import train_to_end
from netbrew.training.distributed.cluster import ProcessEnded, Summon, worker_process
from netbrew.training.memory_needs import check_fits, ran_out
from netbrew.training.progress import Progress

_SENT_BY_PEOPLE = (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP)


def train(workspace: Workspace, lease: Lease, show: Callable[[Progress], None], summon: Summon | None = None) -> str:
    """Returns the key of the model's card."""
    plan = plan_of(workspace, lease)
    is_in_doubt, kills = check_fits(workspace, plan), memory.oom_kills()
    try:
        if is_in_doubt and plan.recipe.machines == 1:
            with worker_process(lease, 0, {}) as process:
                while not (card := process.relay(show)):
                    workspace.runs.check_for_child(lease)
                return card
        return train_to_end(workspace, lease, plan, show, summon)
    except ProcessEnded as ended:
        if memory.was_oom_killed(ended.status, kills) or (is_in_doubt and ended.status not in _SENT_BY_PEOPLE):
            raise ran_out(workspace, lease.run) from ended
        raise


def plan_of(workspace: Workspace, lease: Lease) -> Plan:
    key = workspace.runs.get(lease.run).plan_key
    assert key
    return workspace.load(Plan, key)
