"""Caffe's named blobs, which layers may overwrite, as values that are assigned once."""

from dataclasses import dataclass

from netbrew.formats.caffe.layer import Layer
from netbrew.formats.caffe.text import did_you_mean
from netbrew.graph import ShapeError, Value


@dataclass
class _Memory:
    """What a blob shares with the tops of its Split, Flatten and Reshape layers."""

    last_write: tuple[Value, Layer] | None = None


@dataclass
class _Blob:
    value: Value
    maker: str | None
    memory: _Memory
    seen_write: tuple[Value, Layer] | None
    readers: int = 0


class Blobs:
    def __init__(self) -> None:
        self._blobs: dict[str, _Blob] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._blobs

    def values(self) -> dict[str, Value]:
        return {name: blob.value for name, blob in self._blobs.items()}

    def outputs(self) -> dict[str, Value]:
        """The blobs that no layer reads."""
        return {name: self._current(name) for name, blob in self._blobs.items() if not blob.readers}

    def read(self, name: str) -> Value:
        if name not in self._blobs:
            hint = did_you_mean(name, list(self._blobs)[-1000:])
            raise ShapeError(f'the bottom "{name}" is not a top of any layer above it{hint}')
        self._blobs[name].readers += 1
        return self._current(name)

    def create(self, name: str, value: Value, maker: str | None, view_of: str | None = None) -> None:
        if not name:
            raise ShapeError("a top needs a name")
        if name in self._blobs:
            raise ShapeError(f'the top "{name}" is already produced by {self._blobs[name].maker}: rename one of them')
        memory = _Memory() if view_of is None else self._blobs[view_of].memory
        self._blobs[name] = _Blob(value, maker, memory, memory.last_write)

    def overwrite(self, name: str, value: Value, layer: Layer) -> None:
        """Work in place."""
        old = self._blobs[name]
        if old.readers > 1:
            raise ShapeError(f'cannot work in place on "{name}", which is also read above: give the top a new name')
        memory = old.memory if value.shape == old.value.shape else _Memory()
        if value is not old.value:
            memory.last_write = (value, layer)
        self._blobs[name] = _Blob(value, layer.origin.name, memory, memory.last_write)

    def _current(self, name: str) -> Value:
        blob = self._blobs[name]
        if (write := blob.memory.last_write) and write is not blob.seen_write:
            value, writer = write
            writer.warn(f'works in place on memory that "{name}" shares, and so changes that too, as in Caffe')
            blob.value, blob.seen_write = writer.reshape(value, blob.value.shape), write
        return blob.value
