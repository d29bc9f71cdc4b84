from pathlib import Path

import click

from netbrew.cli.datasets import nodata_option
from netbrew.cli.output import Result, percent, reports, table, warn
from netbrew.cli.train import FOLDER

_SHARES_SHOWN = 5


def _largest_shares(labels: list[str], shares: list[float]) -> str:
    largest = sorted(zip(shares, labels, strict=True), reverse=True)[:_SHARES_SHOWN]
    return ", ".join(f"{label} {percent(share)}" for share, label in largest if share)


def _predictions_as_text(result: Result) -> str:
    found, labels = result["predictions"], result["labels"]
    if result["target"] == "mask":
        masks = ((row["path"], row["mask"], _largest_shares(labels, row["shares"])) for row in found)
        return table(("image", "mask", "shares"), masks)
    if result["target"] == "image":
        copies = ((row["path"], row["reconstruction"], f"{row['mse']:.4g}") for row in found)
        return table(("image", "reconstruction", "mse"), copies)
    rows = ((row["path"], row["label"], percent(max(row["probabilities"]))) for row in found)
    return table(("image", "label", "probability"), rows)


@click.command()
@click.argument("model")
@click.argument("images", nargs=-1, required=True, metavar="IMAGE...")
@click.option("--out", type=FOLDER, help="Write masks or reconstructions here, and not into a new folder predictions/.")
@reports(_predictions_as_text)
def predict(model: str, images: tuple[str, ...], out: Path | None) -> Result:
    """Classify or segment images with MODEL: a project, project@version, or a folder that --out wrote."""
    from netbrew.models.loading import load_model

    loaded = load_model(model)
    result: Result = {"model": loaded.name, "target": loaded.card.target, "labels": loaded.labels}
    if loaded.card.target == "class":
        warn(["a classifier writes no files, so --out is not used"] if out else [])
        return result | {"predictions": loaded.predict(images)}
    from netbrew.models.pixel_files import predict_to_files

    return result | {"predictions": predict_to_files(loaded, images, out)}


def _evaluation_as_text(result: Result) -> str:
    metrics, extent = result["metrics"], f"on {result['images']:,} images"
    if result["target"] == "image":
        return f"mean squared error {metrics['mse']:.4g}, PSNR {metrics['psnr']:.1f} dB {extent}"
    if result["target"] == "mask":
        areas = (
            (label, *(percent(row[key]) for key in ("iou", "precision", "recall")), row["support"])
            for label, row in result["per_class"].items()
        )
        summary = f"mean IoU {percent(metrics['iou'])}, pixel accuracy {percent(metrics['accuracy'])} {extent}"
        return f"{table(('class', 'IoU', 'precision', 'recall', 'pixels'), areas)}\n\n{summary}"
    rows = (
        (label, percent(row["precision"]), percent(row["recall"]), row["support"])
        for label, row in result["per_class"].items()
    )
    summary = f"accuracy {percent(metrics['accuracy'])} {extent}"
    return f"{table(('class', 'precision', 'recall', 'images'), rows)}\n\n{summary}"


@click.command()
@click.argument("model")
@click.argument("data")
@nodata_option
@reports(_evaluation_as_text)
def evaluate(model: str, data: str, nodata: int | None) -> Result:
    """Score MODEL on DATA, an archive or folder of labelled images."""
    from netbrew.datasets import Dataset, ingest_source
    from netbrew.evaluation.pixel_scores import per_class, score_pixels
    from netbrew.evaluation.scores import Scores, score
    from netbrew.models.loading import load_model
    from netbrew.storage.workspace import Workspace

    workspace = Workspace()
    loaded = load_model(model, workspace)
    target = loaded.card.target
    source_id = ingest_source(workspace.store, data, nodata=nodata, target=target, trusted=True)
    images = Dataset.for_evaluation(workspace.store, source_id, loaded.labels, target, loaded.card.mask_values)
    (source,) = images.sources
    warnings = [*source.manifest.warnings, *(f"skipped {each.path}: {each.reason}" for each in source.manifest.skipped)]
    if len(images) < len(source.images):
        warnings.append(f"only the test side is scored: {len(images):,} of {len(source.images):,} images")
    warnings += images.legend.doubts(source) if images.has_masks else []
    warn(warnings)
    if target == "class":
        scores = Scores(score(loaded, images))
        metrics, by_class, confusion = scores.metrics, scores.per_class, scores.confusion.tolist()
    else:
        found = score_pixels(loaded, images)
        metrics, by_class, confusion = found.metrics, per_class(found), found.confusion
    return {
        "model": loaded.name,
        "labels": loaded.labels,
        "target": target,
        "images": len(images),
        "metrics": metrics,
        "per_class": by_class,
        "confusion": confusion,
        "skipped": [each.model_dump() for each in source.manifest.skipped],
        "warnings": warnings,
    }
