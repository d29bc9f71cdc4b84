"""Caffe's named blobs, which layers may overwrite, as values that are assigned once."""

from dataclasses import dataclass

from netbrew.formats.caffe.layer import Layer
from netbrew.formats.caffe.text import did_you_mean
from netbrew.graph import ShapeError, Value


@dataclass
class _Blob:
    value: Value
    maker: str | None
    memory: list[str]
    """The names of all blobs that share it; they hold this same list."""
    readers: int = 0
    is_output: bool = True


class Blobs:
    def __init__(self) -> None:
        self._blobs: dict[str, _Blob] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._blobs

    def values(self) -> dict[str, Value]:
        return {name: blob.value for name, blob in self._blobs.items()}

    def outputs(self) -> dict[str, Value]:
        """The blobs that no layer reads."""
        return {name: blob.value for name, blob in self._blobs.items() if blob.is_output}

    def read(self, name: str) -> Value:
        if name not in self._blobs:
            hint = did_you_mean(name, list(self._blobs)[-1000:])
            raise ShapeError(f'the bottom "{name}" is not a top of any layer above it in this phase{hint}')
        blob = self._blobs[name]
        blob.readers += 1
        blob.is_output = False
        return blob.value

    def create(self, name: str, value: Value, maker: str | None, view_of: str | None = None) -> None:
        if name in self._blobs:
            cause = f'the top "{name}" is already produced by {self._blobs[name].maker}: rename one of them'
            raise ShapeError(cause)
        memory = [] if view_of is None else self._blobs[view_of].memory
        memory.append(name)
        self._blobs[name] = _Blob(value, maker, memory)

    def overwrite(self, name: str, value: Value, layer: Layer) -> None:
        """Work in place."""
        old = self._blobs[name]
        if old.readers > 1:
            raise ShapeError(f'cannot work in place on "{name}", which is also read above: give the top a new name')
        self._blobs[name] = _Blob(value, layer.origin.name, old.memory)
        if value is old.value:
            return
        if value.shape != old.value.shape:
            old.memory.remove(name)
            self._blobs[name].memory = [name]
            return
        for other in (self._blobs[view] for view in old.memory if view != name):
            other.value = layer.reshape(value, other.value.shape)
