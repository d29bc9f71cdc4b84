"""Draw a graph: gather its nodes into the source's layers, caption them, lay them out in rows, and print."""

from netbrew.backends.svg.drawing import to_svg

__all__ = ["to_svg"]
