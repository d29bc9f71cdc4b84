import click

from netbrew.cli.output import Result, reports, table, warn
from netbrew.cli.runs import open_workspace

_COLUMNS = ("upload", "name", "state", "images", "run", "error")


@click.group()
def uploads() -> None:
    """List what a project's dataset was made from, and take an upload back."""


@uploads.command("list")
@click.argument("project")
@reports(lambda result: table(_COLUMNS, ([row[key] for key in _COLUMNS] for row in result["uploads"])))
def list_command(project: str) -> Result:
    """List the uploads of PROJECT, oldest first."""
    from netbrew.service.uploads import list_uploads

    return {"project": project, "uploads": list_uploads(open_workspace(), project)}


def _withdrawal_as_text(result: Result) -> str:
    fields = {
        "dataset": result["dataset"],
        "images": "{train:,} for training, {test:,} for testing".format(**result["counts"]),
        "new run": result["new_run"],
    }
    return table(("withdrawn", result["name"]), (pair for pair in fields.items() if pair[1]))


@uploads.command()
@click.argument("project")
@click.argument("upload")
@click.option("--retrain", is_flag=True, help="Have the service train on what is left, unless a run has had just that.")
@reports(_withdrawal_as_text)
def withdraw(project: str, upload: str, retrain: bool) -> Result:
    """Take UPLOAD, which is an id, a name or a run, out of the dataset of PROJECT. No model changes."""
    from netbrew.service.schedules import start_if_changed
    from netbrew.service.uploads import withdraw_upload

    workspace = open_workspace()
    result = withdraw_upload(workspace, project, upload)
    warn(result["warnings"])
    return result | {"new_run": start_if_changed(workspace, project, "a withdrawal") if retrain else None}
