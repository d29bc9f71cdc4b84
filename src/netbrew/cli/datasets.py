from pathlib import Path

import click

from netbrew.cli.output import Result, reports, warn
from netbrew.cli.train import FOLDER


def _as_text(result: Result) -> str:
    counts = result["counts"]
    return "\n".join(
        [
            f"dataset  {result['dataset']}",
            f"classes  {len(result['labels'])}",
            f"images   {counts['train']:,} for training, {counts['test']:,} for testing",
            *(f"skipped  {file['path']}: {file['reason']}" for file in result["skipped"]),
        ]
    )


@click.command()
@click.argument("data")
@click.option("--test", metavar="DATA", help="Images to test on.")
@click.option(
    "--test-share",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.2,
    show_default=True,
    help="Without --test, the share of DATA to hold out.",
)
@click.option("--project", metavar="NAME", help="Extend this project's dataset.")
@click.option("--out", type=FOLDER, help="Write the TOCs and the labels here.")
@reports(_as_text)
def ingest(data: str, test: str | None, test_share: float, project: str | None, out: Path | None) -> Result:
    """Store DATA, an archive or folder of labelled images, as a dataset."""
    from netbrew.datasets import Dataset, ingest_source
    from netbrew.datasets.toc import write_tocs
    from netbrew.schemas.requests import SCRATCH
    from netbrew.storage.projects import check_project_name
    from netbrew.storage.user_files import check_output_folder
    from netbrew.storage.workspace import Workspace
    from netbrew.training.indexing import index_and_adopt

    if project is not None:
        check_project_name(project)
    if out:
        check_output_folder(out)
    workspace = Workspace()
    sources = ingest_source(workspace.store, data), ingest_source(workspace.store, test) if test else None
    dataset = Dataset.open(workspace.store, index_and_adopt(workspace, project or SCRATCH, *sources, test_share))
    if out:
        out.mkdir(parents=True, exist_ok=True)
        write_tocs(dataset, out)
    summary = dataset.summary()
    warn(summary["warnings"])
    return summary
