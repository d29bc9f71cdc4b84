"""Whether a new model takes the place of the serving one."""

import math

import numpy as np

from netbrew.datasets import Split
from netbrew.evaluation.scores import answers
from netbrew.models.model import Model
from netbrew.schemas.models import Evaluation, Verdict

SIGNIFICANCE = 0.05


def judge(candidate: Evaluation, serving: Model, version: int, test: Split) -> Verdict:
    """Promote unless the candidate is worse beyond chance, on the same test images."""
    # Runs of one project can end in any order, and an older dataset may lack a class.
    if serving.card.lineage.run and (lacking := set(serving.labels) - set(candidate.labels)):
        reason = f"held back: it lacks classes that {serving.name} knows ({', '.join(sorted(lacking))})"
        return Verdict(promoted=False, reason=reason, against=version)
    if not len(test):
        reason = f"held back: there are no test images on which to compare it with {serving.name}"
        return Verdict(promoted=False, reason=reason, against=version)
    index_of = {label: index for index, label in enumerate(candidate.labels)}
    translated = np.array([index_of.get(label, -1) for label in serving.labels])
    theirs = np.concatenate([translated[rows.argmax(axis=1)] for _, rows in answers(serving, test)])
    was_right, is_right = theirs == test.targets, np.array(candidate.predicted) == test.targets
    gained, lost = int((is_right & ~was_right).sum()), int((was_right & ~is_right).sum())
    promoted = chance_of_losing(gained, lost) >= SIGNIFICANCE
    counts = f"against {serving.name} it gains {gained} and loses {lost} of {len(test)} test images"
    reason = f"serving: {counts}" if promoted else f"held back: {counts}, which is worse beyond chance"
    return Verdict(promoted=promoted, reason=reason, against=version)


def chance_of_losing(gained: int, lost: int) -> float:
    """How often two equal models would differ this badly or worse: McNemar's exact test, one-sided."""
    n = gained + lost
    every = math.lgamma(n + 1) - n * math.log(2)
    return sum(math.exp(every - math.lgamma(k + 1) - math.lgamma(n - k + 1)) for k in range(gained + 1))
