"""SQLite or PostgreSQL, migrated to the newest schema on opening."""

import asyncio
import fcntl
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from importlib import import_module
from importlib.resources import files
from typing import Any

from sqlalchemy import Connection, Engine, Executable, Select, create_engine, event, inspect, make_url, text
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError
from sqlalchemy.orm import Session
from sqlalchemy.pool import NullPool

from netbrew.errors import InputError, NetbrewError
from netbrew.hangs import waiting_on_purpose
from netbrew.schemas import deletion_tables, edit_tables, operations_tables, queue_tables, sweeps, web_tables  # noqa: F401 (they complete Base.metadata)
from netbrew.schemas.tables import Base

_MIGRATION_LOCK = 0x6E657462726577  # "netbrew"
_STORE_LOCK = _MIGRATION_LOCK + 1
_POOLER_SAFE = {"prepare_threshold": None}  # a prepared statement belongs to a session, which a pooler may swap


class StoreLockLost(OSError):
    """It does not pass by itself: all that was done under the lock has to be done again."""


class _HeldLocks(threading.local):
    def __init__(self) -> None:
        self.connections: list[Connection] = []


class Database:
    def __init__(self, url: str) -> None:
        self.engine = _connect(url)
        self._reader, self._held = _reader_of(self.engine), _HeldLocks()
        self._looking_up, self._queue_lock = ThreadPoolExecutor(2, "looking up"), threading.Lock()
        self._writing = ThreadPoolExecutor(1, "writing")
        self._queued: dict[object, Future[Sequence[Any]]] = {}
        with self.engine.connect() as connection:
            if self.engine.dialect.name == "sqlite":
                _migrate_sqlite(connection)
            else:
                with connection.begin():
                    _migrate(connection)

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """Committed on leaving. Rows read in it stay readable afterwards."""
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            yield session
            self.check_store_lock()

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """For reading many tables as they were at one moment. On SQLite, writers wait for it to end."""
        with self.engine.connect() as connection:
            if self.engine.dialect.name == "postgresql":
                connection.execution_options(isolation_level="REPEATABLE READ")
                connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            yield connection

    def execute(self, statement: Executable, **values: Any) -> Sequence[Any]:
        """One statement that returns rows, at a fraction of a session's cost."""
        with self.engine.begin() as connection:
            return connection.execute(statement, values).all()

    def read(self, query: Executable, **values: Any) -> Sequence[Any]:
        """One query, outside any transaction: one trip to PostgreSQL, and no wait for SQLite's write lock."""

        def rows() -> Sequence[Any]:
            with self._reader.connect() as connection:
                return connection.execute(query, values).all()

        try:
            return rows()
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
            return rows()  # the server has restarted, and the pool has dropped its old connections

    async def look_up(self, query: Select[*tuple[Any, ...]], **values: Any) -> Sequence[Sequence[Any]]:
        """`read` for an event loop, of text and numbers by an index.

        Unless it is locked, SQLite's own driver answers in far less time than a thread takes to wake.
        """
        if self.engine.dialect.name == "sqlite":
            with suppress(sqlite3.OperationalError):
                return self._impatient.execute(_for_sqlite(query), values).fetchall()
        return await self._shared(self._looking_up, self.read, query, values)

    async def execute_once(self, statement: Executable, **values: Any) -> Sequence[Any]:
        """`execute` for an event loop, of a statement that need not be repeated for those who ask at the same time."""
        return await self._shared(self._writing, self.execute, statement, values)

    async def _shared(
        self, threads: ThreadPoolExecutor, run: Callable[..., Sequence[Any]], statement: Executable, values: Any
    ) -> Sequence[Any]:
        """Under load, equal calls share one statement. It has not begun, so each still sees all that came before it."""
        key = statement, *values.items()

        def take_up() -> Sequence[Any]:
            with self._queue_lock:
                del self._queued[key]
            return run(statement, **values)

        with self._queue_lock:
            if key not in self._queued:
                self._queued[key] = threads.submit(take_up)
            rows = self._queued[key]
        return await asyncio.shield(asyncio.wrap_future(rows))

    @cached_property
    def _impatient(self) -> sqlite3.Connection:
        return sqlite3.connect(str(self.engine.url.database), timeout=0, check_same_thread=False)

    @contextmanager
    def reusing_blobs(self) -> Iterator[None]:
        """Keep clean-up away while blobs that no row names yet are found in the store and built on."""
        with self._store_lock(alone=False):
            yield

    @contextmanager
    def removing_blobs(self) -> Iterator[bool]:
        """Whether nobody is reusing blobs. If so, nobody can begin to until the block ends."""
        with self._store_lock(alone=True) as granted:
            yield granted

    def check_store_lock(self) -> None:
        """PostgreSQL frees a lock when it restarts or the connection breaks, and does not tell the holder."""
        for connection in self._held.connections:
            try:
                connection.execute(text("SELECT 1"))
            except SQLAlchemyError:
                raise StoreLockLost(
                    "the connection to the database broke, and with it the lock that keeps clean-up away; try again"
                ) from None

    @contextmanager
    def _store_lock(self, alone: bool) -> Iterator[bool]:
        if self.engine.dialect.name == "sqlite":
            # NFS grants a shared lock only on a file that is open for reading, and a sole one only for writing.
            with open(f"{self.engine.url.database}.lock", "a+") as file:
                try:
                    with waiting_on_purpose():
                        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
                    granted = True
                except BlockingIOError:
                    granted = False
                yield granted
            return
        # The lock is a transaction's, since a pooler such as PgBouncer lends one session to many clients in turn.
        function = "pg_try_advisory_xact_lock" if alone else "pg_advisory_xact_lock_shared"
        # Not from the pool, which a few slow downloads would empty.
        apart = create_engine(self.engine.url, poolclass=NullPool, connect_args=_POOLER_SAFE, hide_parameters=True)
        with apart.connect() as connection:
            (held := self._held.connections).append(connection)
            try:
                with waiting_on_purpose():
                    granted = connection.scalar(text(f"SELECT {function}(:key)"), {"key": _STORE_LOCK}) is not False
                connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
                yield granted
            finally:
                held.remove(connection)
                with suppress(DBAPIError):  # a lost connection has freed the lock already
                    connection.rollback()
                connection.invalidate()  # which cannot fail, as closing a lost connection can


def insert_if_absent(session: Session, table: type[Base], **values: Any) -> bool:
    """Whether the row was new. Racing writers neither fail nor repeat it."""
    insert = import_module(f"sqlalchemy.dialects.{session.get_bind().dialect.name}").insert  # the other is slow to load
    statement = insert(table).values(**values).on_conflict_do_nothing().returning(*table.__table__.primary_key)
    return session.execute(statement).first() is not None


def _connect(location: str) -> Engine:
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        # Its own message could quote the password.
        raise InputError("NETBREW_DATABASE_URL is not a URL such as postgresql://user@host/netbrew") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
        engine = create_engine(url, pool_pre_ping=True, connect_args=_POOLER_SAFE, hide_parameters=True)
        event.listen(engine, "connect", _limit_idle_transactions)
        return engine
    if url.get_backend_name() != "sqlite":
        raise InputError(f"NETBREW_DATABASE_URL names {url.get_backend_name()}; use PostgreSQL or SQLite")
    engine = create_engine(url, connect_args={"timeout": 60, "isolation_level": None}, hide_parameters=True)
    event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA foreign_keys = ON"))
    # SQLite has no row locks, so a transaction takes the one write lock at its start.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    return engine


@lru_cache(maxsize=32)
def _for_sqlite(query: Select[*tuple[Any, ...]]) -> str:
    return str(query.compile(dialect=sqlite.dialect(paramstyle="named")))


def _reader_of(engine: Engine) -> Engine:
    options: dict[str, Any] = {"timeout": 60} if engine.dialect.name == "sqlite" else _POOLER_SAFE
    reader = create_engine(engine.url, isolation_level="AUTOCOMMIT", connect_args=options, hide_parameters=True)
    event.listen(engine, "engine_disposed", lambda _: reader.dispose())
    return reader


def _limit_idle_transactions(connection: Any, _: object) -> None:
    # A frozen process would otherwise keep its run's row locked against its successor.
    connection.execute("SET idle_in_transaction_session_timeout = '15s'")
    connection.commit()


def _migrate_sqlite(connection: Connection) -> None:
    # SQLite alters a table by dropping it, which the rows that refer to it would forbid, or follow.
    driver: Any = connection.connection.driver_connection
    driver.execute("PRAGMA foreign_keys = OFF")
    with connection.begin():
        _migrate(connection)
    driver.execute("PRAGMA foreign_keys = ON")


def _migrate(connection: Connection) -> None:
    # Revision N is in a file named vN_*.py, which spares most commands the import of Alembic.
    names = [file.name for file in files("netbrew.schemas.migrations.versions").iterdir()]
    newest = max(int(name[1:].partition("_")[0]) for name in names if name.startswith("v"))
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    current = "0"
    if inspect(connection).has_table("alembic_version"):
        current = connection.scalar(text("SELECT version_num FROM alembic_version")) or current
    if not current.isdigit():
        raise InputError("NETBREW_DATABASE_URL names another program's database; give netbrew one of its own")
    if int(current) > newest:
        raise NetbrewError(f"the database has schema {current} and this netbrew knows {newest}; upgrade netbrew")
    if int(current) < newest:
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "netbrew.schemas:migrations")
        command.upgrade(config, "head")
