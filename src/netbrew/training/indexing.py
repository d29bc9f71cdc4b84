"""Ingested sources as the next version of a project's dataset."""

from netbrew.datasets import Dataset, build_dataset
from netbrew.schemas.models import ModelCard
from netbrew.schemas.requests import SCRATCH
from netbrew.storage.projects import DatasetVersion
from netbrew.storage.workspace import Workspace

DEFAULT_TEST_SHARE = 0.2


def index(
    workspace: Workspace, project: str, data: str, test: str | None, test_share: float = DEFAULT_TEST_SHARE
) -> DatasetVersion:
    """The project's dataset with these sources added. It is not the project's until it is adopted."""
    base = workspace.projects.dataset_id(project)
    # A project that began with an imported model has labels before it has images.
    imported = None if base or project == SCRATCH else workspace.versions.find(project)
    labels = workspace.load(ModelCard, imported.card_key).labels if imported else ()
    dataset_id = build_dataset(workspace.store, data, test, test_share=test_share, base=base, labels=labels)
    dataset = Dataset.open(workspace.store, dataset_id)
    return DatasetVersion(dataset.id, base, len(dataset.labels), len(dataset.train), len(dataset.test))


def index_and_adopt(workspace: Workspace, project: str, data: str, test: str | None, test_share: float) -> str:
    while True:
        version = index(workspace, project, data, test, test_share)
        if workspace.projects.adopt(project, version):
            return version.id
