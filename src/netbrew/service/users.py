"""Users and their tokens."""

import hashlib
import re
import secrets
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from netbrew.errors import InputError
from netbrew.schemas.tables import ProjectRow, TokenRow, UserRow
from netbrew.storage.database import insert_if_absent
from netbrew.storage.workspace import Workspace

_USER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}")
_USER_OF_TOKEN = select(UserRow.name, UserRow.is_operator).join(TokenRow).where(TokenRow.sha256 == bindparam("digest"))


@dataclass(frozen=True)
class Caller:
    name: str
    is_operator: bool

    def covers(self, project: ProjectRow | None) -> bool:
        """A project that does not exist yet would be the operator's."""
        return self.is_operator or (project is not None and project.owner == self.name)


def create_user(workspace: Workspace, name: str, is_operator: bool = False) -> str:
    """The new user's token, which is kept nowhere."""
    if not _USER_NAME.fullmatch(name):
        raise InputError(f"{name!r} cannot name a user: use up to 128 letters, digits and . _ @ + -")
    token = f"nb_{secrets.token_urlsafe(32)}"
    with workspace.database.transaction() as session:
        if not insert_if_absent(session, UserRow, name=name, is_operator=is_operator):
            raise InputError(f"there is a user {name} already")
        session.add(TokenRow(sha256=_digest(token), user_name=name))
    return token


def authenticate(workspace: Workspace, token: str) -> Caller | None:
    users = workspace.database.execute(_USER_OF_TOKEN, digest=_digest(token))
    return Caller(*users[0]) if users else None


def is_events_token(workspace: Workspace, token: str) -> bool:
    """Whether this is NETBREW_EVENTS_TOKEN, which may announce an upload to any inbox and do nothing else."""
    expected = workspace.settings.events_token
    return expected is not None and secrets.compare_digest(_digest(token), _digest(expected.get_secret_value()))


def _digest(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()
