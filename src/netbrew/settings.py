"""Settings, read from `NETBREW_*` environment variables."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from netbrew.errors import InputError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NETBREW_", env_ignore_empty=True)

    home: Path = Field(Path("~/.netbrew"), validate_default=True)
    database_url: SecretStr | None = None
    store_url: str | None = None
    cache_bytes: PositiveInt = 20 * 2**30
    checkpoint_seconds: PositiveInt = 300
    pretrained: Path | None = None

    inbox_url: str | None = None
    events_token: SecretStr | None = Field(None, min_length=16)
    max_upload_bytes: PositiveInt = 50 * 2**30
    poll_seconds: PositiveFloat = 1
    sweep_seconds: PositiveFloat | None = None
    lease_seconds: float = Field(30, ge=5)
    start_seconds: PositiveFloat = 120
    max_crashes: PositiveInt = 5
    keep_days: float = Field(7, ge=1)
    peer_host: str | None = None

    open_signup: bool = False
    fetch_seconds: PositiveFloat = 3600
    served_models: PositiveInt = 16
    served_bytes: int = Field(2 * 2**30, ge=2**20)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            # Pydantic's own message quotes the value, which may be a secret.
            cause = problem["msg"].removeprefix("Value error, ")
            raise InputError(f"NETBREW_{str(problem['loc'][0]).upper()}: {cause}") from None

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
