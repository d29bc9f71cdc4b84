"""A sweep on the work pools."""

import pytest

from tests.support.commands import succeed, write_specs
from tests.support.images import shapes_archive
from tests.support.services import wait_for

pytestmark = pytest.mark.slow


def test_the_service_carries_a_sweep_to_its_end(stack, tmp_path):
    job = shapes_archive(tmp_path / "shapes.zip"), "--solver", write_specs(tmp_path), "--set", "max_iter=40"
    started = succeed("sweeps", "start", *job, "--vary", "base_lr=0,0.05", "--pool", "--no-wait")
    for trial in started["trials"]:
        run = stack.settled(*trial["runs"])
        assert run.status == "completed" and stack.flow_run(run.train_flow_run)["work_pool_name"] == "netbrew-gpu"

    wait_for(lambda: succeed("sweeps", "show", started["sweep"])["status"] == "completed", "the sweep's end")
    assert succeed("sweeps", "show", started["sweep"])["best"]["set"] == {"base_lr": "0.05"}
