"""Layer types that installed packages add. A spec can only name one; it never says what to import."""

from importlib import metadata

GROUP = "netbrew.caffe_layers"


def find_plugin(layer_type: str) -> metadata.EntryPoint | None:
    return next(iter(metadata.entry_points(group=GROUP, name=layer_type)), None)
