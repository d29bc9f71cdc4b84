"""Settings, read from `NETBREW_*` environment variables."""

from pathlib import Path
from typing import Any

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from netbrew.errors import InputError
from netbrew.invalid import first_fault


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NETBREW_", env_ignore_empty=True, use_attribute_docstrings=True)

    home: Path = Field(Path("~/.netbrew"), validate_default=True)
    """The folder for the cache and, unless they are elsewhere, the database and the store."""
    database_url: SecretStr | None = None
    """A PostgreSQL database, as `postgresql://user:password@host/netbrew`. By default, SQLite in `NETBREW_HOME`."""
    store_url: str | None = None
    """The folder or `s3://` bucket for images, checkpoints and models. By default, `store` in `NETBREW_HOME`."""
    cache_bytes: PositiveInt = 20 * 2**30
    """The largest size of `NETBREW_HOME/cache`, which holds downloaded blobs and decoded pixels."""
    checkpoint_seconds: PositiveInt = 300
    """The longest time between checkpoints."""
    pretrained: Path | None = None
    """A folder of pretrained weights, to use instead of Hugging Face."""

    inbox_url: str | None = None
    """The folder or `s3://` prefix that holds the projects' inboxes. By default, `inbox` in the store."""
    events_token: SecretStr | None = Field(None, min_length=16)
    """A token of 16 characters or more that can only announce uploads, to any inbox."""
    max_upload_bytes: PositiveInt = 50 * 2**30
    """The largest archive that the API accepts or fetches."""
    poll_seconds: PositiveFloat = 1
    """How often the dispatcher and the workers look for work that they were not told of."""
    sweep_seconds: PositiveFloat | None = None
    """How often the API lists the inboxes. By default, 1 for a folder and 60 for a bucket."""
    lease_seconds: float = Field(30, ge=5)
    """How long a run's process may be silent before it is taken for dead."""
    start_seconds: PositiveFloat = 120
    """How long a flow run's process may take to start."""
    max_crashes: PositiveInt = 5
    """The number of crashes in a row, with no new checkpoint or features between them, after which a run fails."""
    hang_seconds: PositiveFloat = 600
    """How long a step may stay in one call before it is restarted. One that uses the CPU gets six times as long."""
    turn_seconds: PositiveFloat = 3600
    """How long a run may train while another user waits. It then pauses at its next checkpoint."""
    disk_quota: ByteSize | None = None
    """The disk that each user's projects may take, such as `20GB`. `netbrew quotas set` makes exceptions."""
    training_quota_hours: PositiveFloat | None = None
    """The hours for which each user's runs may train in 30 days."""
    notify_url: SecretStr | None = None
    """Where the operator is told of every project's events, and of a nearly full disk."""
    full_disk_share: float = Field(0.95, gt=0, le=1)
    """The share of a disk in use from which it counts as nearly full."""
    keep_days: float = Field(7, ge=1)
    """How long clean-up keeps a blob that nothing refers to."""
    peer_host: str | None = None
    """The name or address at which other machines reach this one, for a run on several machines."""

    public_url: str | None = Field(None, pattern=r"^https?://[^\s()<>@]+$")
    """Where browsers reach the API, for the links in Prefect's UI. `netbrew up` gives its own address by default."""
    open_signup: bool = False
    """Let anyone create a user through ElasticThought's `POST /users`."""
    fetch_seconds: PositiveFloat = 3600
    """How long the API may take to download a user's URL."""
    parse_seconds: PositiveFloat = 120
    """How long the API may take to read a user's specs, or to write a dataset's report."""
    parse_bytes: ByteSize = Field(ByteSize(4 * 2**30), ge=2**28)
    """The memory that it may take for that."""
    served_models: PositiveInt = 16
    """The number of models that the API keeps loaded."""
    served_bytes: int = Field(2 * 2**30, ge=2**20)
    """The memory for loaded models. Each counts as twice the size of its weights."""

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            name, cause = first_fault(error)  # Pydantic's own message quotes the value, which may be a secret
            raise InputError(f"NETBREW_{name.upper()}: {cause}") from None

    @field_validator("store_url", "inbox_url")
    @classmethod
    def _same_everywhere(cls, url: str | None) -> str | None:
        if url and "@" in url.partition("://")[2].partition("/")[0]:
            raise ValueError("give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL")
        return str(Path(url).expanduser().absolute()) if url and "://" not in url else url

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()
