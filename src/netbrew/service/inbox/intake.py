"""From files in inboxes to pending runs: each name and content is taken once.

An event, an upload through the API and the timer all lead to the same scan of the inbox, so it does not matter how
often, how late or whether an upload is announced.
"""

import hashlib
import logging
import posixpath
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

from fsspec.implementations.local import LocalFileSystem
from sqlalchemy import Table, bindparam, delete, select

from netbrew.errors import InputError, NetbrewError, describe_error
from netbrew.schemas.runs import Setup, Status
from netbrew.schemas.tables import NoticeRow, ProjectRow, UploadRow
from netbrew.service.inbox import debounce
from netbrew.service.inbox.config_merge import base_setup, lacks_a_solver, merge_inbox, specs_among, stamp_of
from netbrew.service.inbox.files import QUIET_SECONDS, Entry, Inboxes, is_archive, is_project_name
from netbrew.service.inbox.specs import NotThereYet
from netbrew.service.inbox.waiting import WaitingCopies
from netbrew.service.isolation import isolated
from netbrew.storage.database import insert_if_absent
from netbrew.storage.faults import is_transient
from netbrew.storage.projects import lock_project
from netbrew.storage.records import read_record
from netbrew.storage.runs import add_log, end_run
from netbrew.storage.transfer import PIECE_BYTES, blob_url, writing
from netbrew.storage.workspace import Workspace

logger = logging.getLogger("netbrew")

NOTICED, RUN_IS_DUE = threading.Event(), threading.Event()
"""They wake this process's dispatcher. That of another process finds the same in its next round."""

_RETRY_SECONDS = 60  # before an archive that could not be copied is tried again
_PATIENCE_SECONDS = 5 * QUIET_SECONDS  # how long `take` waits for specs to stand still
_BASENAME_BYTES = 200
# The archives that some thread is in `take` for, which the others need not copy too.
_being_taken: list[tuple[str, str]] = []
# Specs that gave no recipe, with the cause, so that they are not read again at every scan and for every page.
_unusable_specs: WeakKeyDictionary[Workspace, dict[str, tuple[object, InputError | None]]] = WeakKeyDictionary()

# Built once, since every notification runs one of them.
_NOTICES: Table = NoticeRow.metadata.tables[NoticeRow.__tablename__]
_NOTICE = _NOTICES.insert().returning(_NOTICES.c.id)
_OWNERS_NOTICE = _NOTICE.from_select(
    ["project"], select(ProjectRow.name).filter_by(name=bindparam("name"), owner=bindparam("user"))
)


@lru_cache(maxsize=1024)
def _warn_once(message: str) -> None:
    """Scanning meets the same trouble again every few seconds."""
    logger.warning("%s", message)


def notice(workspace: Workspace, project: str) -> None:
    """Have the inbox looked at soon, even if this process ends now."""
    workspace.database.execute(_NOTICE, project=project)
    NOTICED.set()


async def notice_event(workspace: Workspace, project: str, owner: str | None) -> bool:
    """The same for a bucket's events, which come in floods. With `owner`, only if the project is that user's."""
    statement, values = (_OWNERS_NOTICE, {"name": project, "user": owner}) if owner else (_NOTICE, {"project": project})
    rows = await workspace.database.execute_once(statement, **values)
    if rows:
        NOTICED.set()
    return bool(rows)


class Intake:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.inboxes = Inboxes(workspace)
        self._waiting = WaitingCopies(workspace)
        self._written: deque[tuple[str, str, str]] = deque(maxlen=1024)
        self._unusable_specs = _unusable_specs.setdefault(workspace, {})
        # Archives that could not be taken, by URL: the stamp, the time and the cause.
        self._stuck: dict[str, tuple[str, float, Exception]] = {}

    def follow_notices(self) -> list[str]:
        """Like `scan_all` and `scan`, returns the ids of the runs that may now start."""
        with self._workspace.database.transaction() as session:
            notices = session.execute(select(NoticeRow.id, NoticeRow.project).order_by(NoticeRow.id).limit(5000)).all()
        projects = [*(project for _, project in notices), *debounce.projects_due(self._workspace)]
        runs = self._scan_each(dict.fromkeys(projects))
        if notices:
            with self._workspace.database.transaction() as session:
                session.execute(delete(NoticeRow).where(NoticeRow.id.in_([number for number, _ in notices])))
        return runs

    def scan_all(self) -> list[str]:
        folders = self.inboxes.folders()
        for folder in folders:
            if not is_project_name(folder):
                _warn_once(f"{self.inboxes.url(folder)} is left alone: a project's name has only a-z, 0-9, _ and -")
        return self._scan_each(filter(is_project_name, dict.fromkeys([*folders, *self._waiting.projects()])))

    def _scan_each(self, projects: Iterable[str]) -> list[str]:
        runs = []
        for project in projects:
            try:
                runs += self.scan(project)
            except Exception as error:  # one inbox must not hold up the others
                if is_transient(error):
                    raise
                _warn_once(f"{self.inboxes.url(project)} cannot be taken in: {describe_error(error)['message']}")
        return runs

    def take(self, project: str, name: str) -> str | None:
        """Scan for a file that is known to be whole. Returns the run of its content, new or old, if that has one."""
        url, stamp = self.inboxes.url(project, name), self.inboxes.stamp(project, name)
        self._stuck.pop(url, None)
        _being_taken.append((url, stamp))
        self._written.append((project, name, stamp))
        try:
            deadline = time.monotonic() + (_PATIENCE_SECONDS if is_archive(name) else 0)
            while self._scan(project, name) is None and time.monotonic() < deadline:
                time.sleep(QUIET_SECONDS / 10)
        finally:
            _being_taken.remove((url, stamp))
        if stuck := self._stuck.get(url):
            raise stuck[2]
        with self._workspace.database.transaction() as session:
            return session.scalar(select(UploadRow.run_id).filter_by(project=project, name=name, stamp=stamp))

    def scan(self, project: str) -> list[str]:
        """Take the inbox's specs as the project's recipe, and give each new archive a run."""
        return self._scan(project) or []

    def _scan(self, project: str, taking: str | None = None) -> list[str] | None:
        """None while a spec is being written."""
        inbox, entries = self.inboxes.url(project), self.inboxes.entries(project)
        written = set(self._written.copy())
        growing = {each for each in entries if not each.is_whole and (project, each.name, each.stamp) not in written}
        if growing and specs_among(inbox, list(growing), self._workspace.projects.setup(project)):
            return None
        copies = self._waiting.still_wanted(project, entries)
        if not entries and not self._workspace.projects.find(project):
            return []
        try:
            setup, problem = self.recipe(project, entries), None
        except NetbrewError as error:
            if isinstance(error, InputError) and any(error.file == f"{inbox}/{each.name}" for each in growing):
                return None
            _warn_once(f"{project} cannot train: {error}")
            if isinstance(error, NotThereYet):
                copied = {(copy.name, copy.stamp) for copy in copies}
                for entry in self.unclaimed(project, entries):
                    if entry not in growing and (entry.name, entry.stamp) not in copied:
                        self._try(project, entry, partial(self._keep_waiting, project, entry))
                return debounce.close_if_due(self._workspace, project)
            setup, problem = Setup(), error
        runs, is_arriving = [], False
        for copy in copies:
            if run := self._try(project, copy, partial(self._claim, project, copy, setup, problem)):
                runs.append(run)
        for entry in self.unclaimed(project, entries):
            is_another_s = entry.name != taking and (f"{inbox}/{entry.name}", entry.stamp) in _being_taken
            if entry in growing or is_another_s:
                is_arriving = True
            elif run := self._try(project, entry, partial(self._claim, project, entry, setup, problem)):
                runs.append(run)
        runs += [] if is_arriving else debounce.close_if_due(self._workspace, project)
        if runs:
            RUN_IS_DUE.set()
        return runs

    def unclaimed(self, project: str, entries: Sequence[Entry]) -> list[Entry]:
        query = select(UploadRow.name, UploadRow.stamp).where(UploadRow.project == project)
        with self._workspace.database.transaction() as session:
            claimed = {(name, stamp) for name, stamp in session.execute(query)}
        return [
            entry for entry in entries if is_archive(entry.name) and (shown(entry.name), entry.stamp) not in claimed
        ]

    def recipe(self, name: str, entries: Sequence[Entry]) -> Setup:
        """The project's setup, once any change to the inbox's specs has been taken in."""
        files = [entry for entry in entries if not is_archive(entry.name)]
        inbox, project = self.inboxes.url(name), self._workspace.projects.find(name)
        setup, base = read_record(Setup, project.setup) if project and project.setup else None, base_setup(project)
        stamp = project.inbox_stamp if project else None
        if (files or stamp) and stamp != stamp_of(inbox, files, setup, base):
            state = (files, base, stamp)
            tried, problem = self._unusable_specs.get(name, (None, None))
            if tried != state:
                try:
                    is_taken, problem = self._take_specs(name, files, base, was_merged=bool(stamp)), None
                except InputError as error:
                    is_taken, problem = False, error
                self._unusable_specs[name] = (None if is_taken else state), problem
                if is_taken:  # a command may have changed the base in the meantime
                    is_current = base_setup(self._workspace.projects.find(name)) == base
                    setup = self._workspace.projects.setup(name) if is_current else self.recipe(name, entries)
            if problem:
                raise problem.with_traceback(None)
        if not (project or setup) or lacks_a_solver(inbox, files, setup or Setup()):
            raise NotThereYet(f"there is no solver in {inbox}, and no recipe.yaml that names a net")
        return setup or Setup()

    def _take_specs(self, name: str, files: Sequence[Entry], base: Setup, was_merged: bool) -> bool:
        """Whether there was anything to merge into the project's setup, or to take out of it."""
        inbox = self.inboxes.url(name)
        with self._workspace.database.reusing_blobs():
            merged = isolated(self._workspace, merge_inbox, inbox, files, base)
            if not merged and not was_merged:
                return False
            with self._workspace.database.transaction() as session:
                project, setup = lock_project(session, name), merged or base
                if base_setup(project) == base:
                    project.setup = setup.model_dump(mode="json") if merged or setup != Setup() else None
                    project.setup_beneath = None if base == Setup() else base.model_dump(mode="json")
                    project.inbox_stamp = stamp_of(inbox, files, merged, base) if merged else None
        return True

    def _try(self, project: str, entry: Entry, step: Callable[[], str | None]) -> str | None:
        """One archive must not hold up the others."""
        url = self.inboxes.url(project, entry.name)
        stamp, tried_at, _ = self._stuck.get(url, (None, 0.0, None))
        if stamp == entry.stamp and time.monotonic() - tried_at < _RETRY_SECONDS:
            return None
        self._stuck.pop(url, None)
        try:
            return step()
        except Exception as error:
            if is_transient(error):
                raise
            if stamp != entry.stamp:
                logger.warning("%s cannot be taken in: %s", shown(url), shown(str(describe_error(error)["message"])))
            self._stuck[url] = entry.stamp, time.monotonic(), error
            return None

    def _keep_waiting(self, project: str, entry: Entry) -> None:
        if not self._copy(project, entry, key := self._waiting.new_key(project, entry)):
            self._workspace.store.delete(key)

    def _claim(self, project: str, entry: Entry, setup: Setup, problem: NetbrewError | None) -> str | None:
        """Returns the run, if it is new and need not wait.

        The run reads a copy, so the file may be replaced or removed while the run waits for its turn.
        """
        store, url, run = self._workspace.store, shown(self.inboxes.url(project, entry.name)), None
        basename = posixpath.basename(shown(entry.name)).encode()[-_BASENAME_BYTES:].decode(errors="ignore")
        key = f"uploads/{uuid.uuid4().hex}/{basename}"
        if etag := self._copy(project, entry, key):
            identity = {"project": project, "name": shown(entry.name), "etag": etag}
            with self._workspace.database.transaction() as session:
                with session.begin_nested() as claiming:
                    run = debounce.run_for_upload(session, project, setup, blob_url(store, key), alone=bool(problem))
                    facts = {"stamp": entry.stamp, "size": entry.size, "run_id": run.id, "copy": key}
                    if not insert_if_absent(session, UploadRow, **identity, **facts):
                        claiming.rollback()
                        run = None
                if run is None:
                    session.get_one(UploadRow, identity).stamp = entry.stamp
                else:
                    add_log(session, run.id, f"uploaded as {shown(entry.name)}", logging.INFO)
                    if problem:
                        end_run(session, run, Status.FAILED, problem)
            if entry.copy:
                self._waiting.delete(entry)
        if run is None:
            store.delete(key)
            return None
        logger.info("%s %s run %s", url, "waits for" if run.due_at else "starts", run.id)
        return None if run.due_at else run.id

    def _copy(self, project: str, entry: Entry, key: str) -> str | None:
        """A hash of the content, unless the file has changed since it was listed."""
        store, digest = self._workspace.store, hashlib.sha256()
        fs, source = self.inboxes.fs, self.inboxes.path(project, entry.name)
        if entry.copy:
            fs, source = store.fs, store.path(entry.copy)
        store.leave_mark()
        try:
            if self.inboxes.is_folder or type(store.fs) is not type(fs) or isinstance(fs, LocalFileSystem):
                with fs.open(source, "rb") as file, writing(store.fs, store.path(key)) as copy:
                    while piece := file.read(PIECE_BYTES):
                        digest.update(piece)
                        copy.write(piece)
            else:
                store.fs.cp_file(source, store.path(key))
            if not entry.copy and self.inboxes.stamp(project, entry.name) != entry.stamp:
                return None
        except FileNotFoundError as error:
            _warn_once(f"{self.inboxes.url(project, entry.name)} cannot be read: {describe_error(error)['message']}")
            return None
        return digest.hexdigest() if self.inboxes.is_folder else entry.stamp


def shown(name: str) -> str:
    """A name in a folder need not be UTF-8, and one in the database must."""
    return name.encode(errors="backslashreplace").decode()
