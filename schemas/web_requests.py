"""The JSON bodies that `/api/v1` takes."""

from pydantic import Field, JsonValue

from netbrew.schemas.base import Schema


class UserOptions(Schema):
    """The options of `netbrew train`. A URL must lie within NETBREW_ALLOWED_HOSTS."""

    solver: str | None = None
    """A URL. Files that it names are not fetched, so give `net` too."""
    net: str | None = None
    """A URL, or a preset."""
    weights: str | None = None
    """A URL, or one of your models, such as pets@3."""
    snapshot: str | None = None
    """One of your runs, to continue from."""
    seed: int | None = Field(None, ge=0)
    set: dict[str, JsonValue] = Field(default_factory=dict)
    """Recipe keys, such as {"max_iter": 500}."""
    time_limit: str | float | None = None
    """Such as "10m", or seconds."""
    group_by: str | None = None
    nodata: int | None = None


class NewProject(UserOptions):
    name: str
    owner: str | None = None
    """Only an operator can name another user."""


class NewRun(UserOptions):
    """What is left out comes from the project."""

    data: str | None = None
    """The URL of an archive, which extends the project's dataset."""
    test: str | None = None


class NewImages(Schema):
    data: str
    """The URL of an archive."""
    test: str | None = None
    test_share: float = Field(0.2, ge=0, lt=1)
    """Without `test`, the share of `data` to hold out."""


class NewToken(Schema):
    note: str = Field("", max_length=200)
    """What it is for."""


class NewPassword(Schema):
    password: str
