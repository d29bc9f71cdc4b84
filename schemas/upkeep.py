"""The recipe keys that say how a project's model is kept current."""

from netbrew.schemas.base import Schema


class UpkeepKeys(Schema):
    pass
