"""The tables that only the HTTP API needs. A change here needs a migration in `migrations/versions`."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from netbrew.schemas.tables import Base, Json, now


class PasswordRow(Base):
    __tablename__ = "passwords"

    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"), primary_key=True)
    argon2: Mapped[str]


class SessionRow(Base):
    """A browser's sign-in. It ends with the token that opened it, or, if none did, with the user's password."""

    __tablename__ = "sessions"

    sha256: Mapped[str] = mapped_column(primary_key=True)
    user_name: Mapped[str] = mapped_column(ForeignKey("users.name"), index=True)
    token_sha256: Mapped[str | None] = mapped_column(ForeignKey("tokens.sha256", ondelete="CASCADE"))
    expires_at: Mapped[datetime]


class ElasticRow(Base):
    """One of ElasticThought's records: a datafile, a dataset, a solver, a training job, a classifier or its answer."""

    __tablename__ = "elastic_records"

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    owner: Mapped[str] = mapped_column(ForeignKey("users.name"), index=True)
    record: Mapped[Json]
    state: Mapped[str] = mapped_column(index=True)
    cause: Mapped[str] = mapped_column(default="")
    # A URL may be signed, so it is kept whole only until it has been fetched.
    unfetched_url: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    heartbeat_at: Mapped[datetime | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
