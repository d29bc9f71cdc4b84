"""report.html: one file that loads nothing from outside."""

from collections.abc import Sequence

from netbrew.datasets import Dataset
from netbrew.evaluation.scores import Scores
from netbrew.pages import render, thumbnail
from netbrew.pages.charts import line_chart
from netbrew.schemas.models import ModelCard
from netbrew.schemas.runs import Measurement, Plan

MOST_CLASSES_IN_MATRIX = 40


def render_report(
    project: str, card: ModelCard, plan: Plan, dataset: Dataset, scores: Scores, measurements: Sequence[Measurement]
) -> str:
    shown = scores.most_confused(MOST_CLASSES_IN_MATRIX)
    names = dict.fromkeys(["loss", *(name for row in measurements for name in row.values)])
    charts = [line_chart(name, measurements) for name in sorted(names, key=lambda name: name == "learning_rate")]
    return render(
        "report.html",
        project=project,
        card=card,
        plan=plan,
        scores=scores,
        training_images=len(dataset.train),
        charts=[chart for chart in charts if chart],
        matrix_labels=[scores.labels[index] for index in shown],
        matrix=scores.confusion_among(shown).tolist(),
        mistakes=[(each, thumbnail(dataset.test.image(each.index))) for each in scores.evaluation.mistakes],
    )
