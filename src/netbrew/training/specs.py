"""A setup's files, parsed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from netbrew.formats.caffe.files import Nets, choose_nets
from netbrew.formats.caffe.net import read_net
from netbrew.formats.caffe.solver import Solver, make_recipe, read_solver, stated_keys
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Setup, StoredFile

DEFAULT_EPOCHS, FEWEST_DEFAULT_ITERATIONS = 10, 300


@dataclass(frozen=True)
class Specs:
    solver: Solver | None
    nets: Nets
    overrides: Mapping[str, Any]

    def recipe(self, batches_per_epoch: float = 1) -> Recipe:
        if self.solver:
            return make_recipe(stated_keys(self.solver, self.nets.test_net), self.overrides, self.solver)
        iterations = max(FEWEST_DEFAULT_ITERATIONS, round(DEFAULT_EPOCHS * batches_per_epoch))
        adam = {"type": "Adam", "momentum": 0.9, "base_lr": 0.001, "lr_policy": "poly", "power": 1}
        return make_recipe(adam | {"max_iter": iterations, "test_interval": iterations // 10}, self.overrides)


def read_specs(setup: Setup, content: Callable[[StoredFile], bytes]) -> Specs:
    solver = read_solver(content(setup.solver), setup.solver.name) if setup.solver else None
    given = read_net(content(setup.net), setup.net.name) if setup.net else None
    files = setup.companions
    nets = choose_nets(solver, given, lambda name, _: read_net(content(files[name]), files[name].name))
    return Specs(solver, nets, setup.overrides)
