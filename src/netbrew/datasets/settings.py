"""What ingest accepts, read from `NETBREW_*` environment variables."""

import codecs

from pydantic import ByteSize, Field, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from netbrew.errors import InputError


class IngestSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NETBREW_", env_ignore_empty=True)

    max_unpacked_bytes: ByteSize = ByteSize(200 * 2**30)
    max_expansion: PositiveInt = 200
    max_members: PositiveInt = 2_000_000
    max_file_bytes: ByteSize = Field(ByteSize(256 * 2**20), lt=2**31)
    max_pixels: int = Field(80_000_000, gt=0, le=178_000_000)  # Pillow opens nothing larger
    max_classes: PositiveInt = 100_000
    max_unreadable_share: float = Field(0.25, ge=0, le=1)
    allowed_hosts: str | None = None
    name_encoding: str | None = None

    @field_validator("name_encoding")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError as error:
            raise ValueError(str(error)) from error


def ingest_settings() -> IngestSettings:
    try:
        return IngestSettings()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"NETBREW_{str(first['loc'][0]).upper()}: {first['msg']}") from error
