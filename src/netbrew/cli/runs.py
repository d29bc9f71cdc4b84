from typing import TYPE_CHECKING

import click

from netbrew.cli.output import Result, percent, reports, table

if TYPE_CHECKING:
    from netbrew.storage.workspace import Workspace


def open_workspace() -> "Workspace":
    from netbrew.storage.workspace import Workspace

    return Workspace()


@click.group()
def runs() -> None:
    """List runs, and read their state and logs."""


def _runs_as_text(result: Result) -> str:
    rows = (
        (run["id"], run["project"], run["status"], run["iteration"], run["model"], _accuracy(run), _when(run))
        for run in result["runs"]
    )
    return table(("run", "project", "status", "iteration", "model", "accuracy", "created (UTC)"), rows)


def _accuracy(run: Result) -> str:
    return percent(run["metrics"].get("accuracy"))


def _when(run: Result) -> str:
    return str(run["created_at"])[:19].replace("T", " ")


@runs.command("list")
@click.option("--project", metavar="NAME", help="Only this project's runs.")
@click.option("--limit", type=click.IntRange(min=1), help="Only the newest, so many.")
@reports(_runs_as_text)
def list_runs(project: str | None, limit: int | None) -> Result:
    """List runs, newest first."""
    from netbrew.training.summaries import summarise_runs

    workspace = open_workspace()
    return {"runs": summarise_runs(workspace, workspace.runs.newest(project, limit))}


def _run_as_text(run: Result) -> str:
    fields = {key: run[key] for key in ("project", "status", "iteration", "max_iter", "attempts", "dataset", "model")}
    fields |= {"accuracy": _accuracy(run), "created (UTC)": _when(run)}
    if run["error"]:
        fields["error"] = run["error"]["message"]
    remarks = [f"note: {note}" for note in run["notes"]] + [f"warning: {warning}" for warning in run["warnings"]]
    return "\n".join([table(("run", run["id"]), fields.items()), *remarks])


@runs.command()
@click.argument("run")
@reports(_run_as_text)
def show(run: str) -> Result:
    """Show one run."""
    from netbrew.training.summaries import describe_run

    return describe_run(open_workspace(), run)


@runs.command()
@click.argument("run")
@reports(lambda result: "\n".join(f"{row['at'][:19]} {row['level']:7} {row['message']}" for row in result["logs"]))
def logs(run: str) -> Result:
    """Print a run's log."""
    rows = open_workspace().runs.logs(run)
    return {"id": run, "logs": [{"at": row.at.isoformat(), "level": row.level, "message": row.message} for row in rows]}
