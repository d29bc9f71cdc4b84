"""Names that are unique in a written file, and as near to the user's as they can be."""

from collections import Counter
from collections.abc import Iterable

from netbrew.graph import Graph


class Names:
    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._tried: Counter[str] = Counter()

    def fresh(self, wish: str) -> str:
        """`wish`, or else `wish_2`, `wish_3` and so on."""
        name = wish
        while name in self._taken:
            self._tried[wish] += 1
            name = f"{wish}_{self._tried[wish] + 1}"
        self._taken.add(name)
        return name


def written_names(graph: Graph) -> dict[str, str]:
    """What a file calls each named tensor. An input keeps its name, so what overwrote it gets `_out` after that."""
    named = {**graph.tensors, **graph.outputs}
    unique = Names([*graph.inputs, *named])
    return {
        name: name if graph.inputs.get(name, value) is value else unique.fresh(f"{name}_out")
        for name, value in named.items()
    }
