import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netbrew.cli.options import FOLDER, with_options
from netbrew.cli.output import Result, reports, warn
from netbrew.errors import InputError, NoLabels
from netbrew.schemas.options import DataOptions

if TYPE_CHECKING:
    from netbrew.storage.workspace import Workspace

_SKIPPED_SHOWN = 20


def _as_text(result: Result) -> str:
    if "queued" in result:
        return f"queued   {result['queued']:,} without labels, which `netbrew images list --unlabelled` shows"
    counts, skipped = result["counts"], result["skipped"]
    unlisted = len(skipped) - _SKIPPED_SHOWN
    return "\n".join(
        [
            f"dataset  {result['dataset']}",
            f"data     {result['read_as']}",
            f"classes  {len(result['labels'])}",
            f"images   {counts['train']:,} for training, {counts['test']:,} for testing",
            f"copies   {result['duplicates']:,} exact, {result['near_duplicates']:,} near",
            *(f"skipped  {file['path']}: {file['reason']}" for file in skipped[:_SKIPPED_SHOWN]),
            *([f"skipped  {unlisted:,} more, which --json lists"] if unlisted > 0 else []),
            *([f"report   {result['report']}"] if "report" in result else []),
        ]
    )


@contextmanager
def _counting_files() -> Iterator[Callable[[int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console

    with Console(stderr=True).status("reading") as status:
        yield lambda count: status.update(f"{count:,} files read")


def _queue(workspace: "Workspace", project: str, data: str) -> Result | None:
    """As with an upload. None if the project is of a kind that has no queue."""
    from netbrew.datasets.loose import Given
    from netbrew.runs.ingest import upload_name
    from netbrew.service.queue import adding, images

    if not images.has_queue(workspace, project):
        return None
    result = adding.add_files(workspace, project, [Given("", data, holds_files=True)], upload_name(data), None, True)
    warn([f"{each['path']} is left out: {each['reason']}" for each in result["skipped"]])
    return result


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
@with_options(*(each.name for each in fields(DataOptions)))
@click.option("--unlabelled", is_flag=True, help="Take the images alone. The same as --problem reconstruction.")
@click.option("--project", metavar="NAME", help="Extend this project's dataset.")
@click.option("--out", type=FOLDER, help="Write the TOCs, the labels and dataset.html here.")
@reports(_as_text)
def ingest(
    data: str,
    test: str | None,
    test_share: float,
    unlabelled: bool,
    project: str | None,
    out: Path | None,
    **options: Any,
) -> Result:
    """Store DATA, an archive or folder of labelled images, as a dataset.

    With --project, images that have no labels wait in the project's queue.
    """
    from netbrew.datasets import Dataset
    from netbrew.datasets.toc import write_tocs
    from netbrew.runs.ingest import index_and_adopt, ingest_both, project_reading, upload_name
    from netbrew.runs.options import train_options
    from netbrew.schemas.dataset import PROBLEM_NAMES
    from netbrew.schemas.requests import SCRATCH
    from netbrew.storage.projects import check_project_name
    from netbrew.storage.user_files import check_output_folder
    from netbrew.storage.workspace import Workspace

    if unlabelled:
        asked, options["problem"] = options["problem"], "reconstruction"
        if asked not in (None, options["problem"]):
            raise InputError(f"--problem {asked} needs labels; leave out --unlabelled")
    reading = DataOptions.of(train_options(**options))
    if project is not None:
        check_project_name(project)
    if out:
        check_output_folder(out)
    workspace = Workspace()
    store = workspace.store
    if project:
        reading = replace(project_reading(workspace, project), **{"problem": None} | reading.given())
    with workspace.database.reusing_blobs(), _counting_files() as progress:
        try:
            sources = ingest_both(store, reading, data, test, trusted=True, progress=progress)
        except NoLabels:
            if not project or test or out or any(options.values()) or not (queued := _queue(workspace, project, data)):
                raise
            return queued
        adopted = index_and_adopt(workspace, project or SCRATCH, *sources, test_share, name=upload_name(data))
        dataset = Dataset.open(store, adopted)
    summary = dataset.summary() | {"problem": PROBLEM_NAMES[dataset.target]}
    if out:
        from netbrew.datasets.report import render

        write_tocs(dataset, out)
        (out / "dataset.html").write_text(render(dataset), "utf-8")
        summary["report"] = str(out / "dataset.html")
    warn(summary["warnings"])
    return summary
