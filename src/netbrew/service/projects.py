"""Making and describing projects."""

from typing import Any

from cronsim import CronSim, CronSimError

from netbrew.errors import InputError
from netbrew.schemas.requests import TrainOptions
from netbrew.schemas.runs import Setup
from netbrew.schemas.tables import ProjectRow, UserRow, now
from netbrew.service.inboxes import Inboxes
from netbrew.service.intake import Intake, notice
from netbrew.storage.database import insert_if_absent
from netbrew.storage.projects import check_project_name, lock_project
from netbrew.storage.records import read_record
from netbrew.storage.user_files import absolute
from netbrew.storage.workspace import Workspace
from netbrew.training.gathering import gather


def save_project(
    workspace: Workspace,
    name: str,
    options: TrainOptions,
    *,
    is_new: bool,
    owner: str | None = None,
    schedule: str | None = None,
    data: str | None = None,
) -> None:
    """Create or change a project, as the operator. None leaves a field as it is, and "" clears it."""
    check_project_name(name)
    inboxes = Inboxes(workspace)
    if not is_new:
        workspace.projects.get(name)
    fields = {"owner": owner, "schedule": schedule and _checked(schedule), "scheduled_data": data and absolute(data)}
    with workspace.database.reusing_blobs():
        standing = None if is_new else workspace.projects.setup(name)
        setup = gather(workspace, options, trusted=True, standing=standing) if options != TrainOptions() else None
        with workspace.database.transaction() as session:
            if is_new and not insert_if_absent(session, ProjectRow, name=name):
                raise InputError(f"there is a project {name} already; `netbrew projects update` changes it")
            if owner and not session.get(UserRow, owner):
                raise InputError(f"there is no user {owner}; `netbrew users create` makes one")
            project = lock_project(session, name)
            for field, value in fields.items():
                if value is not None:
                    setattr(project, field, value or None)
            if project.scheduled_data and not project.schedule:
                raise InputError("--data is what a schedule reads, and the project has no --schedule")
            if setup:
                project.setup = project.setup_beneath = setup.model_dump(mode="json")
    inboxes.make(name)
    notice(workspace, name)  # archives may have been waiting for the recipe


def _checked(schedule: str) -> str:
    fields = schedule.split()
    try:
        if len(fields) != 5:
            raise CronSimError("it needs five fields")
        next(CronSim(schedule, now()))
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "its time never comes"
        raise InputError(f'{schedule!r} is not a cron schedule such as "0 3 * * *": {cause}') from None
    return " ".join(fields)


def summarise_project(inboxes: Inboxes, project: ProjectRow) -> dict[str, Any]:
    return {
        "project": project.name,
        "inbox": inboxes.url(project.name),
        "owner": project.owner,
        "schedule": project.schedule,
        "data": project.scheduled_data,
        "dataset": project.dataset_id,
        "serving": f"{project.name}@{project.serving_version}" if project.serving_version else None,
    }


def describe_project(workspace: Workspace, name: str) -> dict[str, Any]:
    """With its recipe, the archives that have no run yet, and what keeps them from having one."""
    intake, problem = Intake(workspace), None
    workspace.projects.get(name)
    entries = intake.inboxes.entries(name)
    try:
        intake.recipe(name, entries)
    except InputError as error:
        problem = str(error)
    project = workspace.projects.get(name)
    setup = read_record(Setup, project.setup) if project.setup else Setup()
    return summarise_project(intake.inboxes, project) | {
        "files": [file.name for file in setup.files()],
        "set": setup.overrides,
        "waiting": [entry.name for entry in intake.unclaimed(name, entries)],
        "problem": problem,
    }
