from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Immutable, and a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Record(Schema):
    """A stored format. Its default `format_version` is the newest that this release writes and reads."""

    format_version: int = 1
