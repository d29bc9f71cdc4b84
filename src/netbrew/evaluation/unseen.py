"""Which images a model has learnt from, itself or through the models that it started from."""

from collections.abc import Iterable

import numpy as np

from netbrew.datasets import Dataset
from netbrew.datasets.records import Array, Side
from netbrew.datasets.splitting import too_alike
from netbrew.schemas.models import Lineage, ModelCard
from netbrew.schemas.runs import Plan
from netbrew.storage.workspace import Workspace

_LOOK = np.dtype("<u8")


def seen_by(workspace: Workspace, lineage: Lineage) -> Array:
    """The hashes of their pixels. What a model learnt before it came to this installation is not known."""
    looks, visited = [np.empty(0, _LOOK)], set()
    earlier: Lineage | None = lineage
    while earlier and not earlier.seen:
        if earlier.dataset:
            dataset = Dataset.open(workspace.store, earlier.dataset)
            looks.append(dataset.images["look"][dataset.samples["side"] != Side.TEST])
        name = earlier.started_from
        earlier = _lineage_of(workspace, name) if name and name not in visited else None
        visited.add(name)
    if earlier and earlier.seen:
        looks.append(np.frombuffer(workspace.store.get(earlier.seen), _LOOK))
    return np.unique(np.concatenate(looks))


def with_seen(workspace: Workspace, lineage: Lineage) -> Lineage:
    """So that a long line of models is not walked again for each new one."""
    if not lineage.started_from:
        return lineage
    key = workspace.store.add("evaluations", seen_by(workspace, lineage).astype(_LOOK).tobytes())
    return lineage.model_copy(update={"seen": key})


def with_near_copies(seen: Array, datasets: Iterable[Dataset]) -> Array:
    """Where near copies make up a class, the split has had to part them, and they are not added."""
    looks = [seen]
    for dataset in datasets:
        families, own = dataset.samples["family"], dataset.images["look"]
        is_kin = np.isin(families, families[np.isin(own, seen)])
        looks.append(own[is_kin & ~too_alike(dataset.samples, own)])
    return np.unique(np.concatenate(looks))


def _lineage_of(workspace: Workspace, name: str) -> Lineage | None:
    if name.startswith("run ") and (run := workspace.runs.find(name.removeprefix("run "))) and run.plan_key:
        plan = workspace.load(Plan, run.plan_key)
        return Lineage(dataset=plan.dataset, started_from=plan.started_from, versions={})
    version = workspace.versions.find(name) if "@" in name else None
    return workspace.load(ModelCard, version.card_key).lineage if version else None
