"""Whether a new model takes the place of the serving one, given how both did on the same images."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from netbrew.datasets import Dataset
from netbrew.evaluation.paired import chance_of_losing, interval
from netbrew.schemas.dataset import Target
from netbrew.schemas.models import Change, Comparison, Occasion, Verdict
from netbrew.schemas.upkeep import EVERY_CLASS, UpkeepKeys

CHANGES_KEPT = 50  # of the losses, and of the gains
_MEASURES = {"class": "accuracy", "mask": "mean IoU of an image", "image": "PSNR in dB"}


@dataclass(frozen=True)
class Marks:
    """How one model did on each image of an exam."""

    scores: np.ndarray
    """Higher is better. For a classifier, 1 or 0."""
    answers: Sequence[str] | None = None


@dataclass(frozen=True)
class Exam:
    """Those of a dataset's test images that neither model has learnt from."""

    on: Occasion
    target: Target
    dataset: Dataset
    indices: np.ndarray
    candidate: Marks
    serving: Marks | None
    against: str | None
    """The name of the model that serves, or that did."""
    recalls: Mapping[str, tuple[int, int]]
    """By label: how many of its images, or pixels, the candidate has right, and how many there are."""


def judge(rule: UpkeepKeys, exams: Sequence[Exam]) -> Verdict:
    comparisons = [_compare(rule, exam, exam.serving) for exam in exams if exam.serving]
    faults = [f"{_counts(each)}, which is {each.fault}" for each in comparisons if each.fault]
    faults += next(filter(None, (list(_floors_missed(rule, exam)) for exam in exams)), [])
    if faults:
        reason = f"held back: {'; '.join(faults)}"
    elif rule.gate == "manual":
        reason = "held back: the project's gate is manual; `netbrew models promote` serves it"
    else:
        reason = f"serving: {_counts(comparisons[0]) if comparisons else 'no other version was'}"
    return Verdict(promoted=not faults and rule.gate != "manual", reason=reason, comparisons=tuple(comparisons))


def _compare(rule: UpkeepKeys, exam: Exam, serving: Marks) -> Comparison:
    differences = exam.candidate.scores.astype(float) - serving.scores
    by_difference = np.argsort(differences, kind="stable")
    lost, gained = by_difference[differences[by_difference] < 0], by_difference[differences[by_difference] > 0][::-1]
    return Comparison(
        on=exam.on,
        against=str(exam.against),
        dataset=exam.dataset.id,
        images=len(differences),
        left_out=len(exam.dataset.test) - len(differences),
        measure=_MEASURES[exam.target],
        serving=serving.scores.mean(),
        candidate=exam.candidate.scores.mean(),
        interval=interval(differences, of_shares=exam.target != "image"),
        gained=len(gained),
        lost=len(lost),
        chance=chance_of_losing(differences),
        fault=_fault(rule, exam, differences),
        changes=tuple(_change(exam, serving, at) for at in [*lost[:CHANGES_KEPT], *gained[:CHANGES_KEPT]]),
    )


def _fault(rule: UpkeepKeys, exam: Exam, differences: np.ndarray) -> str | None:
    if chance_of_losing(differences) < rule.gate_significance:
        return "worse beyond chance"
    # Four images lost of six are within chance, and no reason to serve a model. One image decides nothing.
    margin = 10 * math.log10(1 + rule.gate_margin) if exam.target == "image" else rule.gate_margin
    is_one_slip = exam.target == "class" and differences.sum() == -1 and exam.candidate.scores.any()
    if -differences.mean() > margin + 1e-9 and not is_one_slip:
        return f"worse by more than the margin of {rule.gate_margin * 100:g}%"
    if rule.gate == "better" and exam.on == "test" and chance_of_losing(-differences) >= rule.gate_significance:
        return "not better beyond chance"
    return None


def _change(exam: Exam, serving: Marks, at: int) -> Change:
    test, index = exam.dataset.test, int(exam.indices[at])
    return Change(
        index=index,
        path=test.path(index),
        gained=bool(exam.candidate.scores[at] > serving.scores[at]),
        label=exam.dataset.labels[test.targets[index]] if serving.answers else None,
        was=serving.answers[at] if serving.answers else None,
        now=exam.candidate.answers[at] if exam.candidate.answers else None,
    )


def _counts(comparison: Comparison) -> str:
    counts = f"it gains {comparison.gained:,} and loses {comparison.lost:,}"
    if comparison.on == "test":
        return f"against {comparison.against} {counts} of {comparison.images:,} test images"
    return f"of the {comparison.images:,} images that {comparison.against} was promoted on, {counts}"


def _floors_missed(rule: UpkeepKeys, exam: Exam) -> Iterator[str]:
    where = "" if exam.on == "test" else f" on the images that {exam.against} was promoted on"
    for label, (right, total) in exam.recalls.items():
        floor = rule.min_recall.get(label, rule.min_recall.get(EVERY_CLASS, 0))
        if total and right / total < floor:
            yield f"its recall of {label}{where} is {right:,} in {total:,}, below the floor of {floor * 100:g}%"
        elif not total and exam.on == "test" and rule.min_recall.get(label):
            yield f"there is no held-out image of {label} to show its recall on"
