import pytest

from tests.support.commands import SOLVER, succeed
from tests.support.images import shapes_archive

NET = """\
from netbrew.dsl import *

net = Net(
    Conv(6, 3) >> BatchNorm() >> Relu() >> MaxPool(2),
    Head(GlobalAvgPool() >> Dense(CLASSES), weight=0.3),
    Dense(CLASSES),
    recipe={"base_lr": 0.003, "batch_size": 12, "epochs": 6},
)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "iterations"), [((), 45), (("--solver", "solver.prototxt"), 60)])
def test_a_net_trains_by_its_own_recipe_or_by_a_caffe_solver(solver, iterations, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(NET)
    (tmp_path / "solver.prototxt").write_text(SOLVER.replace("0.05", "0.01"))

    result = succeed("train", shapes_archive(tmp_path / "data.tar"), "--net", "net.py", *solver)

    assert result["iteration"] == iterations
    assert result["metrics"]["accuracy"] > 0.9
