"""Several devices and machines give the numbers of one."""

import numpy as np
import pytest

from netbrew.errors import InputError, SpecError
from netbrew.graph.batches import check_sharing
from netbrew.models.load import load_card
from netbrew.schemas.computing import Heartbeat
from netbrew.schemas.runs import Lease
from netbrew.storage.workspace import Workspace
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.distributed import cluster
from tests.support import distributed
from tests.support.commands import small_net
from tests.support.golden import graph_of, layer
from tests.support.runs import finish, planner

ACROSS_THE_BATCH = """
layer { name: "norm" type: "BatchNorm" bottom: "pool" top: "pool" }
layer { name: "scale" type: "Scale" bottom: "pool" top: "pool" scale_param { bias_term: true } }
layer { name: "drop" type: "Dropout" bottom: "pool" top: "pool" }
"""
NET = small_net(transform="scale: 0.01 crop_size: 14 mirror: true", data="shuffle: true", middle=ACROSS_THE_BATCH)
# Which samples count then differs from one device to the next.
NET = NET.replace('top: "loss"', 'top: "loss" loss_param { ignore_label: 1 }')
RECIPE = {"base_lr": 0.01, "max_iter": 12, "display": 1, "lr_policy": "exp", "gamma": 0.9, "batch_size": 7}


def last_checkpoint(workspace, run):
    return Checkpoint.load(workspace.store.get(workspace.runs.get(run).checkpoint_key))


def assert_alike(workspace, run, other):
    found, expected = (last_checkpoint(workspace, each).weights for each in (run, other))
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-5, err_msg=name)
    found, expected = ([row.values["loss"] for row in workspace.runs.measurements(each)] for each in (run, other))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def log_of(workspace, run):
    return "\n".join(row.message for row in workspace.runs.logs(run))


@pytest.mark.slow
def test_three_devices_give_the_weights_of_one(tmp_path):
    # The last batch of each epoch has one sample, so two devices get none.
    recipe = RECIPE | {"epoch_size": 22, "last_batch": "short", "iter_size": 2}
    workspace = planner(tmp_path, recipe, NET)("one")
    planner(tmp_path, recipe | {"devices": 3, "xla": True}, NET)("three")

    finish(workspace, "one")
    distributed.in_new_process(distributed.train_each, "three")

    assert_alike(workspace, "three", "one")
    assert "training on 3 x CPU" in log_of(workspace, "three")
    assert "xla is for one device" in log_of(workspace, "three")


@pytest.mark.slow
@pytest.mark.skipif(
    not distributed.can_isolate(), reason="needs `unshare` and user namespaces, to keep its ports private"
)
def test_two_machines_outlive_a_loss_and_give_the_weights_of_one(tmp_path):
    recipe = RECIPE | {"snapshot": 4, "test_interval": 8}
    workspace = planner(tmp_path, recipe, NET)("one")
    planner(tmp_path, recipe | {"machines": 2}, NET)("two")

    finish(workspace, "one")
    said = distributed.in_new_process(distributed.lose_a_machine_and_try_again, "two", isolated=True)

    lost, card = said.strip().split("\n", 1)[0], said.split()[-1]
    assert "machine" in lost
    assert workspace.runs.get("two").attempts == 2
    assert_alike(workspace, "two", "one")
    assert load_card(workspace, card).card.lineage.device == "CPU of each of 2 machines"
    assert len(workspace.store.keys_in("checkpoints/two")) == 1  # the kill may leave half a file too, for clean-up


def test_a_recipe_alone_opens_no_port(tmp_path):
    workspace = planner(tmp_path, RECIPE | {"machines": 2}, NET)("two")

    with pytest.raises(InputError, match="NETBREW_PEER_HOST"):
        finish(workspace, "two")


def test_a_machine_that_is_late_silent_or_failing_is_named(monkeypatch):
    clock = [0]
    monkeypatch.setattr(cluster.time, "monotonic", lambda: clock[0])
    rendezvous = cluster.Rendezvous(Workspace(), Lease(run="run", attempt=1))
    rendezvous.write(3, Heartbeat(failure="its disk is full"))
    for clock[0] in range(0, 140, 20):
        rendezvous.write(0, Heartbeat(beats=clock[0]))
        rendezvous.write(1, Heartbeat(beats=min(clock[0], 100)))
        for rank in (0, 1, 2):
            rendezvous.check(rank)

    clock[0] = 135

    rendezvous.check(0)
    for rank, cause in ((1, "gave no sign of life"), (2, "did not join"), (3, "has failed: its disk is full")):
        with pytest.raises(cluster.PeerLost, match=f"machine {rank} {cause}"):
            rendezvous.check(rank)


@pytest.mark.parametrize(
    "across",
    [
        layer("Softmax", "x", "y", "softmax_param { axis: 0 }"),
        layer("Concat", "x x", "y", "concat_param { axis: 0 }"),
        layer("BatchReindex", "x which", "y"),
        layer("Filter", "x which", "y"),
    ],
)
def test_a_layer_that_mixes_samples_is_refused_by_name(across):
    with pytest.raises(SpecError, match="net.prototxt:3: y: this layer works across the samples"):
        check_sharing(graph_of(across, x=(4, 3), which=(4,)))
