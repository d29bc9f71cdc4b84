"""A run that does not fit in memory is wrong input, however that shows."""

import resource
import signal
from functools import partial
from types import SimpleNamespace

import pytest

from netbrew import memory
from netbrew.deployments import worker
from netbrew.errors import InputError
from netbrew.runs import submit
from netbrew.runs.options import train_options
from netbrew.schemas.requests import TrainRequest
from netbrew.storage.runs import lock_run
from netbrew.storage.workspace import Workspace
from netbrew.tasks import attending
from netbrew.training import memory_needs, supervisor
from tests.support.commands import refuse, small_net, spawn, write_specs
from tests.support.images import shapes_archive
from tests.support.projects import planned, prepared

GIB = 2**30
WIDE = small_net().replace("num_output: 6", "num_output: 256")  # 196 KiB an image after its convolution


@pytest.fixture
def data(tmp_path):
    return shapes_archive(tmp_path / "data.tar", per_class=8)


@pytest.fixture
def solver(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return write_specs(tmp_path, WIDE)


def with_memory(monkeypatch, size):
    monkeypatch.setattr(memory, "capacity", lambda: memory.Capacity(size, size, is_capped=False))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/pod/box", {"pod/memory.max": 3 * GIB, "pod/box/memory.max": "max"}),
        ("4:memory:/box\n0::/", {"memory/box/memory.limit_in_bytes": 3 * GIB}),
        ("4:memory:/as/the/host/sees/it", {"memory/memory.limit_in_bytes": 3 * GIB}),
    ],
)
def test_the_limits_of_a_container_count(tmp_path, monkeypatch, membership, files):
    meminfo = f"MemTotal: {64 * 2**20} kB\nMemAvailable: {32 * 2**20} kB\nSwapTotal: 0 kB"
    for name, content in (files | {"self/cgroup": membership, "meminfo": meminfo}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_PROC", tmp_path)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.capacity().most == 3 * GIB


def test_a_batch_that_cannot_fit_is_refused_when_planning(data, solver, monkeypatch):
    with_memory(monkeypatch, 6 * GIB)
    message = refuse("train", data, "--solver", solver, "--set", "batch_size=36000")["message"]

    assert "6.0 GiB" in message and "lower batch_size (now 36,000)" in message
    assert not Workspace().runs.newest()
    for fitting in ({"batch_size": 8192}, {"batch_size": 36000, "last_batch": "short"}, {"test_batch_size": 36000}):
        planned(data, solver=solver, set=fitting)


def test_a_pool_s_run_is_measured_against_the_machine_that_trains_it(data, solver, monkeypatch):
    workspace, options = Workspace(), train_options(solver=solver, set={"batch_size": 36000})
    with_memory(monkeypatch, 6 * GIB)
    submit.submit(workspace, TrainRequest(data=str(data), options=options), "run", trusted=True)
    workspace.runs.begin_preparing("run", pooled=True)
    plan = prepared("run")

    with pytest.raises(InputError, match="needs at least"):
        supervisor.train(workspace, workspace.runs.begin_attempt("run"), print)
    with_memory(monkeypatch, 600 * GIB)
    assert not memory_needs.check_fits(workspace, plan)


@pytest.mark.parametrize("kind", ["host", "GPU"])
def test_an_allocation_that_fails_on_a_pool_ends_the_run(data, solver, monkeypatch, kind):
    import tensorflow as tf

    error = MemoryError() if kind == "host" else tf.errors.ResourceExhaustedError(None, None, "OOM")
    run, _ = planned(data, solver=solver)
    monkeypatch.setattr(attending, "is_deployed", lambda: True)
    with pytest.raises(InputError, match=r"ran out of memory; lower batch_size \(now 16\)"), attending.training(run):
        raise error
    assert (Workspace().runs.get(run).status, Workspace().runs.get(run).error["would_recur"]) == ("failed", True)


@pytest.mark.parametrize(("kills", "status"), [(0, "pending"), (1, "failed")])
def test_a_worker_tells_the_kernel_s_kill_from_any_other(data, solver, monkeypatch, kills, status):
    run, _ = planned(data, solver=solver)
    with Workspace().database.transaction() as session:
        lock_run(session, run).train_flow_run = "flow"
    monkeypatch.setattr(memory, "oom_kills", lambda: kills)

    worker.fail_if_out_of_memory(SimpleNamespace(id="flow", parameters={"run": run}), -signal.SIGKILL, kills_before=0)

    assert Workspace().runs.get(run).status == status


@pytest.mark.slow
def test_a_run_that_may_not_fit_is_tried(data, solver, monkeypatch):
    with_memory(monkeypatch, GIB)
    workspace, (run, plan), shown = Workspace(), planned(data, solver=solver, set={"max_iter": 1}), []
    assert memory_needs.check_fits(workspace, plan)
    assert workspace.store.exists(supervisor.train(workspace, workspace.runs.begin_attempt(run), shown.append))
    assert shown[-1].iteration == 1


@pytest.mark.slow
def test_a_run_that_hits_an_rlimit_says_so(data, solver):
    keys = ["--set", "batch_size=20000", "--json"]  # too few for planning to be sure
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (6 * GIB, 6 * GIB))
    finished = spawn("train", data, "--solver", solver, *keys, preexec_fn=cap)
    assert finished.status == 2, finished.err
    assert "ran out of memory" in finished.json["error"]["message"]


def test_a_run_without_steps_needs_more_for_larger_images(data, solver, monkeypatch):
    monkeypatch.setattr(memory_needs, "takes_steps", lambda plan: False)
    plans = [planned(data, solver=solver, set={"new_height": side, "new_width": side})[1] for side in (16, 256)]
    small, large = (memory_needs._estimate(Workspace(), plan, on_gpu=False) for plan in plans)

    assert (large.generous - 8 * large.least) - (small.generous - 8 * small.least) > 256 * 240**2 * 4
