"""Reading the versioned JSON records in `netbrew.schemas`."""

import json
from typing import Any, TypeVar

from netbrew.errors import NetbrewError
from netbrew.schemas.base import Record

R = TypeVar("R", bound=Record)


def read_record(kind: type[R], stored: bytes | dict[str, Any]) -> R:
    fields = json.loads(stored) if isinstance(stored, bytes) else stored
    version, newest = fields["format_version"], kind.model_fields["format_version"].default
    if version > newest:
        raise NetbrewError(f"a {kind.__name__} has format {version} and this netbrew reads {newest}; upgrade netbrew")
    return kind.model_validate(fields)
