"""Reads a run's archives into sources, and makes of them the next version of its project's dataset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import select, update

from netbrew.datasets import Dataset, build_dataset, ingest_source, withdraw_source
from netbrew.datasets.archives.locations import redact
from netbrew.datasets.targets import TARGETS
from netbrew.datasets.versions import packs
from netbrew.datasets.versions.stored import Source, load_manifest, stated_nodata
from netbrew.errors import InputError, NoLabels, Origin, storable
from netbrew.schemas.dataset import PROBLEM_NAMES, DatasetManifest, Target
from netbrew.schemas.models import ModelCard, SetAside
from netbrew.schemas.options import DataOptions
from netbrew.schemas.requests import SCRATCH
from netbrew.schemas.runs import Setup
from netbrew.schemas.tables import ModelRow, UploadRow
from netbrew.storage.blobs import BlobStore
from netbrew.storage.edits import applied_edits
from netbrew.storage.projects import Addition, DatasetVersion, Removal
from netbrew.storage.transfer import blob_url
from netbrew.storage.workspace import Workspace

DEFAULT_TEST_SHARE = 0.2


def upload_name(location: str) -> str:
    return storable(redact(location).partition("?")[0].rstrip("/").rpartition("/")[2] or location)


@dataclass(frozen=True)
class ProjectReading(DataOptions):
    """With what a project has learnt so far. Where new images can be read in several ways, they are read to fit it."""

    target: Target | None = None
    known_labels: tuple[str, ...] = ()
    erased: tuple[str, ...] = ()


def project_reading(workspace: Workspace, project: str, setup: Setup | None = None) -> DataOptions:
    """How a setup, by default the project's, reads images. If it names no `nodata`, that of earlier uploads holds."""
    reading = (setup or workspace.projects.setup(project) or Setup()).reading
    edits = applied_edits(workspace.database, project)
    if not (dataset := workspace.projects.dataset_id(project)):
        return ProjectReading(**reading.given(), erased=edits.erased) if edits.erased else reading
    manifest = load_manifest(workspace.store, DatasetManifest, dataset)
    if reading.nodata is None:
        reading = replace(reading, nodata=stated_nodata(packs.open_sources(workspace.store, manifest.sources)))
    # Images without labels are read only on request.
    target = manifest.target if TARGETS[manifest.target].needs_labels() else None
    return ProjectReading(**reading.given(), target=target, known_labels=manifest.labels, erased=edits.erased)


def ingest_for(store: BlobStore, reading: DataOptions, location: str, **how: Any) -> str:
    """Read an archive, and return its source's id. `how` has further keywords of `ingest_source`."""
    target = next((target for target, name in PROBLEM_NAMES.items() if name == reading.problem), None)
    source = ingest_source(store, location, **reading.given(), **how)
    if target and TARGETS[target].needs_labels() and target != (found := Source(store, source).manifest.target):
        cause = f"the problem is {reading.problem}, but these images are laid out for {PROBLEM_NAMES[found]}"
        raise InputError(cause, Origin(redact(location)))
    return source


def ingest_both(
    store: BlobStore, reading: DataOptions, data: str, test: str | None, **how: Any
) -> tuple[str, str | None]:
    """The sources of the training and the test images. The latter are never split, so they need no groups."""
    source = ingest_for(store, reading, data, **how)
    return source, ingest_for(store, replace(reading, group_by=None), test, **how) if test else None


def ingest_run(
    workspace: Workspace, run_id: str, queue: Callable[[UploadRow, str, str | None], bool]
) -> list[Addition]:
    """Read all that the run brings. Of several archives, a wrong one is left out.

    `queue` is offered each upload, with its location and its source, and says whether it has taken unlabelled images.
    An archive without any labels has no source.
    """
    store, job, uploads = workspace.store, workspace.runs.job(run_id), workspace.runs.uploads(run_id)
    if job.dataset:
        return []
    reading = project_reading(workspace, workspace.runs.get(run_id).project, job.setup)
    if not uploads:
        if not job.data:  # a scheduled run may take the project's images as they are
            return []
        data, test = ingest_both(store, reading, job.data, job.test, trusted=job.trusted)
        return [Addition(upload_name(job.data), data, test, test_name=job.test and upload_name(job.test))]
    additions, errors = [], []
    for upload in (each for each in uploads if not each.withdrawn_at):
        location = blob_url(store, upload.copy) if upload.copy else job.data
        try:
            try:
                source = ingest_for(store, reading, location)
            except NoLabels:
                if not queue(upload, location, None):
                    raise
            else:
                queue(upload, location, source)
                additions.append(Addition(upload.name, source, etag=upload.etag))
            _note_fault(workspace, run_id, upload.name, upload.etag, None)
        except InputError as error:
            # The user knows the archive by its name, and not by where its copy is.
            error.origin = replace(error.origin, file=error.file and error.file.replace(redact(location), upload.name))
            error.args = error.cause, error.origin
            _note_fault(workspace, run_id, upload.name, upload.etag, error)
            errors.append(error)
    if errors and not additions:
        raise errors[0]
    return additions


def index_run(workspace: Workspace, run_id: str, additions: Sequence[Addition]) -> DatasetVersion:
    project = workspace.runs.get(run_id).project
    if pinned := workspace.runs.job(run_id).dataset:
        is_lone = project == SCRATCH
        return version_of(Dataset.open(workspace.store, pinned), None) if is_lone else index_all(workspace, project, [])
    withdrawn = {(each.name, each.etag) for each in workspace.runs.uploads(run_id) if each.withdrawn_at}
    wanted = [each for each in additions if (each.name, each.etag) not in withdrawn]
    if withdrawn and not wanted:
        raise InputError("the run's uploads have been withdrawn")

    def leave_out(addition: Addition, error: InputError) -> None:
        _note_fault(workspace, run_id, addition.name, addition.etag, error)

    while True:
        version = index_all(workspace, project, wanted, leave_out=leave_out)
        if version.classes != 1 or not workspace.runs.uploads(run_id):
            return version
        dataset = Dataset.open(workspace.store, version.id)
        if not dataset.kind.one_class_each or version.classes >= dataset.kind.fewest_classes:
            return version
        # Classes may arrive one archive at a time, so the project keeps what it cannot train on yet.
        if workspace.projects.adopt(project, version, run_id):
            raise InputError(
                f"{project} has only one class so far, {dataset.labels[0]!r}. It keeps these images, "
                "and will train when an upload brings another class"
            )


def left_out(workspace: Workspace, run_id: str) -> list[str]:
    """A warning for each archive that the run does without."""
    uploads = workspace.runs.uploads(run_id)
    return [f"{each.name} is left out: {each.error}" for each in uploads if each.error and not each.withdrawn_at]


def _note_fault(workspace: Workspace, run_id: str, name: str, etag: str | None, error: InputError | None) -> None:
    cause = error and storable(error.cause)
    with workspace.database.transaction() as session:
        session.execute(update(UploadRow).filter_by(run_id=run_id, name=name, etag=etag).values(error=cause))


def index(
    workspace: Workspace, project: str, data: str, test: str | None, test_share: float = DEFAULT_TEST_SHARE
) -> DatasetVersion:
    """The project's dataset with these sources added. It is not the project's until it is adopted."""
    addition = Addition(Source(workspace.store, data).manifest.name, data, test)
    return index_all(workspace, project, [addition], test_share)


def index_all(
    workspace: Workspace,
    project: str,
    additions: Sequence[Addition],
    test_share: float = DEFAULT_TEST_SHARE,
    leave_out: Callable[[Addition, InputError], None] | None = None,
) -> DatasetVersion:
    """An addition that does not fit is passed to `leave_out`. It is an error only if none fits."""
    newest = base = workspace.projects.dataset_id(project)
    first, added, errors = {} if base else _first_dataset(workspace, project), [], []
    for each in additions:
        try:
            newest = build_dataset(
                workspace.store,
                each.data,
                each.test,
                test_share=test_share,
                base=newest,
                after_changes=each.after_changes,
                **first,
            )
            added.append(each)
        except InputError as error:
            # A source bears the name under which anyone first sent it.
            is_test = each.test and error.file == Source(workspace.store, each.test).manifest.name
            name = (each.test_name or error.file) if is_test else each.name
            errors.append(type(error)(error.cause, Origin(name)) if error.file else error)
            if leave_out:
                leave_out(each, error)
    if errors and not added:
        raise errors[0]
    if not newest:
        raise InputError(f"{project} has no images; upload some")
    dataset = Dataset.open(workspace.store, newest)
    return replace(version_of(dataset, base, added), edits=None if base else dataset.manifest.edits)


def version_of(dataset: Dataset, base: str | None, added: Sequence[Addition] = ()) -> DatasetVersion:
    return DatasetVersion(dataset.id, base, len(dataset.labels), len(dataset.train), len(dataset.test), tuple(added))


def removal_of(dataset: Dataset, source: str, name: str, reason: str | None = None) -> Removal:
    return Removal(name, source, tuple(each for each in dataset.manifest.uploads if each.data == source), reason)


def without(workspace: Workspace, project: str, dataset: Dataset, removals: Sequence[Removal]) -> DatasetVersion:
    """The dataset less these uploads, which must not be all. It is not the project's until it is adopted."""
    store, smaller, keep = workspace.store, dataset.id, imported_labels(workspace, project)
    for each in removals:
        smaller = withdraw_source(store, smaller, each.source, keep=keep)
    return replace(version_of(Dataset.open(store, smaller), dataset.id), removed=tuple(removals))


def without_set_aside(workspace: Workspace, project: str, uploads: Sequence[SetAside]) -> DatasetVersion | None:
    """The project's dataset less those of these uploads that it has. None if it has none, or no others."""
    if not uploads or not (id := workspace.projects.dataset_id(project)):
        return None
    dataset, present = Dataset.open(workspace.store, id), uploads_in(workspace.store, id)
    removals = [removal_of(dataset, each.source, each.name, each.reason) for each in uploads if each.source in present]
    return without(workspace, project, dataset, removals) if 0 < len(removals) < len(present) else None


def withdrawn_from(workspace: Workspace, project: str, dataset: str | None) -> list[str]:
    """The names of those of a dataset's uploads that the project has withdrawn."""
    withdrawn = workspace.projects.withdrawn(project)
    return [withdrawn[source] for source in uploads_in(workspace.store, dataset) if source in withdrawn]


def uploads_in(store: BlobStore, dataset: str | None) -> list[str]:
    """Each by the id of the source that has its training images."""
    uploads = load_manifest(store, DatasetManifest, dataset).uploads if dataset else ()
    return list(dict.fromkeys(upload.data for upload in uploads))


def imported_labels(workspace: Workspace, project: str) -> Sequence[str]:
    """The classes of the model that was imported last. A project keeps them even while it has no images of them."""
    query = select(ModelRow.card_key).filter_by(project=project, run_id=None).order_by(ModelRow.version.desc())
    found = workspace.database.read(query.limit(1))
    return workspace.load(ModelCard, found[0][0]).labels if found else ()


def _first_dataset(workspace: Workspace, name: str) -> dict[str, Any]:
    """A project has labels and no images if it began with an imported model, or if every upload was withdrawn."""
    if not (project := None if name == SCRATCH else workspace.projects.find(name)):
        return {}
    serving, edits = workspace.versions.find(name), applied_edits(workspace.database, name)
    labels = project.former_labels or (workspace.load(ModelCard, serving.card_key).labels if serving else ())
    unused = set(project.former_labels) - set(imported_labels(workspace, name))
    return {"labels": labels, "unused": unused, "edits": edits}


def index_and_adopt(
    workspace: Workspace, project: str, data: str, test: str | None, test_share: float, name: str | None = None
) -> str:
    """`name` is the upload's. By default it is that under which its content first arrived."""
    addition = Addition(name or Source(workspace.store, data).manifest.name, data, test)
    while True:
        version = index_all(workspace, project, [addition], test_share)
        if workspace.projects.adopt(project, version):
            return version.id
