"""Ingested sources as the next version of a project's dataset."""

from netbrew.datasets import Dataset, build_dataset
from netbrew.storage.projects import DatasetVersion
from netbrew.storage.workspace import Workspace

DEFAULT_TEST_SHARE = 0.2


def index(
    workspace: Workspace, project: str, data: str, test: str | None, test_share: float = DEFAULT_TEST_SHARE
) -> DatasetVersion:
    """The project's dataset with these sources added. It is not the project's until it is adopted."""
    base = workspace.projects.dataset_id(project)
    dataset = Dataset.open(
        workspace.store, build_dataset(workspace.store, data, test, test_share=test_share, base=base)
    )
    return DatasetVersion(dataset.id, base, len(dataset.labels), len(dataset.train), len(dataset.test))


def index_and_adopt(workspace: Workspace, project: str, data: str, test: str | None, test_share: float) -> str:
    while True:
        version = index(workspace, project, data, test, test_share)
        if workspace.projects.adopt(project, version):
            return version.id
