import click

from netbrew.cli.output import Result, percent, reports, table, warn


def _predictions_as_text(result: Result) -> str:
    rows = ((row["path"], row["label"], percent(max(row["probabilities"]))) for row in result["predictions"])
    return table(("image", "label", "probability"), rows)


@click.command()
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@reports(_predictions_as_text)
def predict(model: str, images: tuple[str, ...]) -> Result:
    """Classify images with MODEL: a project, project@version, or a folder that --out wrote."""
    from netbrew.models.loading import load_model

    loaded = load_model(model)
    return {"model": loaded.name, "labels": loaded.labels, "predictions": loaded.predict(images)}


def _evaluation_as_text(result: Result) -> str:
    rows = (
        (label, percent(row["precision"]), percent(row["recall"]), row["support"])
        for label, row in result["per_class"].items()
    )
    summary = f"accuracy {percent(result['metrics']['accuracy'])} on {result['images']:,} images"
    return f"{table(('class', 'precision', 'recall', 'images'), rows)}\n\n{summary}"


@click.command()
@click.argument("model")
@click.argument("data")
@reports(_evaluation_as_text)
def evaluate(model: str, data: str) -> Result:
    """Score MODEL on DATA, an archive or folder of labelled images."""
    from netbrew.datasets import Dataset, ingest_source
    from netbrew.evaluation.scores import Scores, score
    from netbrew.models.loading import load_model
    from netbrew.storage.workspace import Workspace

    workspace = Workspace()
    loaded = load_model(model, workspace)
    images = Dataset.for_evaluation(workspace.store, ingest_source(workspace.store, data), loaded.labels)
    (source,) = images.sources
    warnings = [*source.manifest.warnings, *(f"skipped {each.path}: {each.reason}" for each in source.manifest.skipped)]
    if len(images) < len(source.images):
        warnings.append(f"only the test side is scored: {len(images):,} of {len(source.images):,} images")
    warn(warnings)
    scores = Scores(score(loaded, images))
    return {
        "model": loaded.name,
        "labels": loaded.labels,
        "images": scores.images,
        "metrics": scores.metrics,
        "per_class": scores.per_class,
        "confusion": scores.confusion.tolist(),
        "skipped": [each.model_dump() for each in source.manifest.skipped],
        "warnings": warnings,
    }
