"""Files streamed into an inbox."""

from fastapi import APIRouter, Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from netbrew.errors import InputError
from netbrew.service.inbox_recipe import SPEC_SUFFIXES
from netbrew.service.inboxes import is_archive, is_ignored
from netbrew.service.transfer import writing
from netbrew.web.access import TheIntake, TheProject, TheWorkspace
from netbrew.web.bodies import pieces

router = APIRouter()


@router.put("/projects/{name}/uploads/{file}", status_code=202)
async def upload(
    request: Request, file: str, project: TheProject, workspace: TheWorkspace, intake: TheIntake
) -> dict[str, str | int | None]:
    """Put an archive or a spec in the project's inbox. The same archive under the same name has one run."""
    _check_name(file)
    inboxes, size = intake.inboxes, 0
    async with contextmanager_in_threadpool(writing(inboxes.fs, inboxes.path(project.name, file))) as target:
        async for piece in pieces(request, workspace.settings.max_upload_bytes):
            size += await run_in_threadpool(target.write, piece)
        if not size:
            raise InputError("the body is empty; send the file's bytes, as `curl --upload-file` does")
    # Before the answer, so that the next upload under this name cannot replace this one unseen.
    run = await run_in_threadpool(intake.take, project.name, file)
    return {"project": project.name, "url": inboxes.url(project.name, file), "size": size, "run": run}


def _check_name(file: str) -> None:
    if is_ignored(file) or "\\" in file or not file.isprintable() or len(file.encode()) > 200:
        raise InputError(f"{file!r} cannot name an upload; use a plain name of up to 200 bytes, such as images.tar.gz")
    if not is_archive(file) and not file.lower().endswith(SPEC_SUFFIXES):
        raise InputError(f"{file!r} would start nothing; end the name as an archive's (.tar.gz, .zip) or a spec's")
