"""Find, check and copy to the store every file that train options name. Nothing is stored unless all is well."""

from dataclasses import dataclass, field
from pathlib import Path

from netbrew.errors import InputError, Origin, SpecError
from netbrew.formats.caffe.files import choose_nets, mean_files
from netbrew.formats.caffe.mean import read_mean
from netbrew.formats.caffe.net import NetSpec, read_net
from netbrew.formats.caffe.solver import Solver, read_solver, stated_keys
from netbrew.formats.caffe.solverstate import read_solverstate
from netbrew.formats.caffe.weights import read_caffemodel
from netbrew.graph.serial import dump_weights
from netbrew.models.loading import is_model, load_model
from netbrew.schemas.requests import TrainOptions
from netbrew.schemas.runs import Setup, StoredFile, WeightsCard
from netbrew.storage.blobs import key_of
from netbrew.storage.user_files import find_beside, read_user_file
from netbrew.storage.workspace import Workspace
from netbrew.training.specs import Specs


def gather(
    workspace: Workspace, options: TrainOptions, *, trusted: bool = False, standing: Setup | None = None
) -> Setup:
    """`standing` is the project's setup, which supplies what the options leave out."""
    files = _Files(workspace, trusted)
    base = standing or Setup()
    solver_file = files.take(options.solver) if options.solver else base.solver
    solver = read_solver(files.content(solver_file), solver_file.name) if solver_file else None
    overrides = dict(base.overrides)
    if options.solver and solver:
        overrides = {key: value for key, value in overrides.items() if key not in stated_keys(solver)}
    overrides |= options.overrides | ({"random_seed": options.seed} if options.seed >= 0 else {})

    is_new_net = bool(options.net or options.solver)
    net_file = files.take(options.net) if options.net else None if is_new_net else base.net
    if not solver and not net_file:
        raise InputError("there is nothing to train: give --solver, --net or both")
    files.companions = {} if is_new_net else dict(base.companions)
    given = read_net(files.content(net_file), net_file.name) if net_file else None
    nets = choose_nets(solver, given, files.net)
    Specs(solver, nets, overrides).recipe()
    if is_new_net:
        files.take_means(mean_files(nets.spec))

    start = files.start(options, solver if options.solver else None)
    if start == Setup() and not options.net:  # weights belong to their net
        start = Setup(weights=base.weights, weights_card=base.weights_card)
    files.store()
    chosen: dict[str, object] = {
        "solver": solver_file,
        "net": net_file,
        "companions": files.companions,
        "overrides": overrides,
    }
    chosen |= {"time_limit": options.time_limit or base.time_limit, "group_by": options.group_by or base.group_by}
    return start.model_copy(update=chosen)


@dataclass
class _Files:
    workspace: Workspace
    trusted: bool
    companions: dict[str, StoredFile] = field(default_factory=dict)
    _held: dict[str, bytes] = field(default_factory=dict)

    def take(self, location: str, data: bytes | None = None) -> StoredFile:
        data = read_user_file(location) if data is None else data
        key = key_of("specs", data)
        self._held[key] = data
        return StoredFile(name=location, key=key)

    def content(self, file: StoredFile) -> bytes:
        return self._held[file.key] if file.key in self._held else self.workspace.store.get(file.key)

    def store(self) -> None:
        for data in self._held.values():
            self.workspace.store.add("specs", data)

    def net(self, name: str, origin: Origin) -> NetSpec:
        if name not in self.companions:
            self.companions[name] = self._named(name, origin, "put the net there, or give --net")
        return read_net(self.content(self.companions[name]), self.companions[name].name)

    def take_means(self, named_by: dict[str, str]) -> None:
        for name, net in named_by.items():
            if location := find_beside(net, name, trusted=self.trusted):
                self.companions[name] = self.take(location)
                read_mean(self.content(self.companions[name]), location)

    def start(self, options: TrainOptions, solver: Solver | None) -> Setup:
        """The fields of a setup that say what training starts from."""
        if options.weights and options.snapshot:
            raise InputError("--weights starts afresh from given weights and --snapshot continues; give one of them")
        if options.weights.lower().endswith(".solverstate"):
            return self._snapshot(options.weights)
        if options.snapshot:
            return self._snapshot(options.snapshot)
        if options.weights:
            return self._weights(options.weights)
        if solver and solver.message.weights:
            if len(solver.message.weights) > 1 or "," in solver.message.weights[0]:
                raise SpecError("only one weights file can be loaded", solver.origin("weights", 0))
            file = self._named(
                solver.message.weights[0], solver.origin("weights", 0), "put it there, or give --weights"
            )
            return Setup(weights=self._checked(file))
        return Setup()

    def _weights(self, name: str) -> Setup:
        if is_model(name, self.workspace):
            model = load_model(name, self.workspace)
            card = WeightsCard(labels=model.card.labels, preprocessing=model.card.preprocessing)
            return Setup(weights=self.take(model.name or name, dump_weights(model.weights)), weights_card=card)
        return Setup(weights=self._checked(self.take(name)))

    def _snapshot(self, name: str) -> Setup:
        if name.isalnum() and not Path(name).exists():
            if not self.workspace.runs.get(name).checkpoint_key:
                raise InputError(f"run {name} has no checkpoint to continue from")
            return Setup(snapshot_run=name)
        state = self.take(name)
        learned_net = read_solverstate(self.content(state), name).learned_net
        weights = self._named(learned_net, Origin(name), "put the caffemodel that was saved with it there")
        return Setup(solverstate=state, weights=self._checked(weights))

    def _checked(self, weights: StoredFile) -> StoredFile:
        read_caffemodel(self.content(weights), weights.name)
        return weights

    def _named(self, name: str, origin: Origin, advice: str) -> StoredFile:
        location = find_beside(origin.file or "", name, trusted=self.trusted)
        if not location:
            raise SpecError(f"there is no file {name!r} beside this one; {advice}", origin)
        return self.take(location)
