"""Putting a run's model and the serving one through the same exams."""

import numpy as np

from netbrew.datasets import Dataset, withdraw_source
from netbrew.datasets.labelling import some
from netbrew.errors import InputError
from netbrew.evaluation.examinee import Examinee
from netbrew.evaluation.gate import Exam, Marks, judge
from netbrew.evaluation.unseen import seen_by, with_near_copies
from netbrew.models.loading import load_version
from netbrew.models.model import Model
from netbrew.schemas.models import Occasion, Verdict
from netbrew.schemas.requests import SCRATCH
from netbrew.schemas.upkeep import UpkeepKeys
from netbrew.storage.workspace import Workspace
from netbrew.training.indexing import withdrawn_from


def reach_verdict(workspace: Workspace, project: str, rule: UpkeepKeys, candidate: Examinee, own: Dataset) -> Verdict:
    if project == SCRATCH:
        return Verdict(promoted=False, reason="a run without a project stands alone")
    version = workspace.versions.find(project)
    serving = Examinee(load_version(workspace, version)) if version else None
    withdrawn = withdrawn_from(workspace, project, own.id)
    if obstacle := _obstacle(candidate.model, serving.model if serving else None, withdrawn):
        verdict = Verdict(promoted=False, reason=f"held back: {obstacle}")
    else:
        verdict = _examine(workspace, rule, candidate, serving, own, workspace.projects.withdrawn(project))
    return verdict.model_copy(update={"against": version.version if version else None})


def _obstacle(candidate: Model, serving: Model | None, withdrawn: list[str]) -> str | None:
    if withdrawn:
        return f"it has learnt from {some(withdrawn)}, which was withdrawn meanwhile"
    if serving and serving.card.target != candidate.card.target:
        return f"{serving.name} gives another kind of answer, so the two cannot be compared"
    # Runs of one project can end in any order, and an older dataset may lack a class.
    if serving and serving.card.lineage.run and (lacking := set(serving.labels) - set(candidate.labels)):
        return f"it lacks classes that {serving.name} knows ({', '.join(sorted(lacking))})"
    return None


def _examine(
    workspace: Workspace,
    rule: UpkeepKeys,
    candidate: Examinee,
    serving: Examinee | None,
    own: Dataset,
    withdrawn: dict[str, str],
) -> Verdict:
    datasets: dict[Occasion, Dataset] = {"test": own}
    name, notes = serving.model.name if serving else None, []
    if serving and (promoted_on := serving.model.card.lineage.dataset):
        if (earlier := _without(workspace, promoted_on, withdrawn)) is None:
            notes.append(f"All the images that {name} was promoted on have been withdrawn.")
        elif earlier.id != own.id:
            datasets["promotion"] = earlier
    elif serving:
        notes.append(f"{name} was imported. If it was trained on some of these images, they flatter it.")

    seen = np.concatenate([seen_by(workspace, each.model.card.lineage) for each in (candidate, serving) if each])
    seen, exams = with_near_copies(seen, datasets.values()), []
    for on, dataset in datasets.items():
        try:
            exam = _sit(on, dataset, np.flatnonzero(~np.isin(dataset.test.images["look"], seen)), candidate, serving)
        except InputError as error:
            return Verdict(promoted=False, reason=f"held back: it cannot be compared with {name}: {error.cause}")
        if len(exam.indices) or not serving:
            exams.append(exam)
        elif on == "test":
            reason = f"held back: there are no test images that neither it nor {name} has learnt from"
            return Verdict(promoted=False, reason=reason)
        else:
            notes.append(f"None of the images that {name} was promoted on is still held out.")
    verdict = judge(rule, exams, name)
    if serving and name and any(each.on == "promotion" and each.fault for each in verdict.comparisons):
        notes += [
            *_lost_to_new_classes(exams[-1], serving.model),
            *_suspicions(workspace, own, exams[-1].dataset, name),
        ]
    return verdict.model_copy(update={"notes": tuple(notes)})


def _sit(on: Occasion, dataset: Dataset, indices: np.ndarray, candidate: Examinee, serving: Examinee | None) -> Exam:
    ours, theirs = candidate.marks(dataset, indices), serving.marks(dataset, indices) if serving else None
    if theirs and not (has_data := np.isfinite(ours.scores + theirs.scores)).all():
        indices, ours, theirs = indices[has_data], Marks(ours.scores[has_data]), Marks(theirs.scores[has_data])
    return Exam(on, candidate.model.card.target, dataset, indices, ours, theirs, candidate.recalls(dataset, indices))


def _without(workspace: Workspace, dataset_id: str, withdrawn: dict[str, str]) -> Dataset | None:
    """A withdrawn upload's images and labels are nothing to hold a model to."""
    dataset = Dataset.open(workspace.store, dataset_id)
    sources = {upload.data for upload in dataset.manifest.uploads}
    if sources <= withdrawn.keys():
        return None
    for source in sorted(sources & withdrawn.keys()):
        dataset = Dataset.open(workspace.store, withdraw_source(workspace.store, dataset.id, source))
    return dataset


def _lost_to_new_classes(exam: Exam, serving: Model) -> list[str]:
    """The old images cannot show what a new class gains, only what it costs."""
    if not exam.serving or not exam.candidate.answers:
        return []
    known, lost = set(serving.labels), np.flatnonzero(exam.candidate.scores < exam.serving.scores).tolist()
    if not (taken := [answer for at in lost if (answer := exam.candidate.answers[at]) not in known]):
        return []
    note = (
        f"{len(taken):,} of those {len(lost):,} losses are now answered {some(sorted(set(taken)))}, which "
        f"{serving.name} does not know. A new class that resembles old ones has that price; if it is worth paying, "
        "`netbrew models promote` serves the model."
    )
    return [note]


def _suspicions(workspace: Workspace, own: Dataset, earlier: Dataset, serving: str) -> list[str]:
    project, old = serving.partition("@")[0], {upload.data for upload in earlier.manifest.uploads}
    names = workspace.projects.upload_names(project)
    if not (newer := [names.get(each.data, each.data) for each in own.manifest.uploads if each.data not in old]):
        return []
    note = (
        f"New since {serving}: {some(newer)}. Check the labels: a mislabelled upload spoils its own test images too, "
        f"and every later model. `netbrew uploads withdraw {project} UPLOAD` takes it out."
    )
    return [note]
