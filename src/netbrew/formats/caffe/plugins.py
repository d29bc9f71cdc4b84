"""Layer types that installed packages add. A spec can only name one; it never says what to import."""

from functools import cache
from importlib import metadata

GROUP = "netbrew.caffe_layers"


@cache
def installed_plugins() -> dict[str, metadata.EntryPoint]:
    """Each entry point is named for a layer type, and is a `LayerType`."""
    return {plugin.name: plugin for plugin in metadata.entry_points(group=GROUP)}
