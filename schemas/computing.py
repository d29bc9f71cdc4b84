"""The recipe keys that say how the arithmetic is done."""

from netbrew.schemas.base import Schema


class ComputingKeys(Schema):
    pass
