"""Settings, read from `NETBREW_*` environment variables."""

from pathlib import Path

from pydantic import Field, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NETBREW_", env_ignore_empty=True)

    home: Path = Field(Path("~/.netbrew"), validate_default=True)
    database_url: SecretStr | None = None
    store_url: str | None = None
    cache_bytes: PositiveInt = 20 * 2**30

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()
