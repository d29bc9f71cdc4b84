"""Name a net's layers, connect them, and put them in the order in which they run."""

from dataclasses import dataclass, replace

from netbrew import dsl
from netbrew.dsl.blocks import Join
from netbrew.dsl.layers import Layer
from netbrew.errors import Origin, SpecError

IMAGE, LABEL, PROBABILITIES, LOSS, ACCURACY = RESERVED = ("data", "label", "prob", "loss", "accuracy")


@dataclass(frozen=True)
class Step:
    """The step of a `Head`, or of the `Net` itself, stands for the softmax or the loss on its scores."""

    name: str
    part: Layer | Join | dsl.Head | dsl.Net
    reads: tuple[str, ...]

    @property
    def origin(self) -> Origin:
        return replace(self.part._origin, name=self.name)


def wire(net: dsl.Net) -> list[Step]:
    """Each step comes after those that it reads."""
    steps: dict[str, Step] = {}

    def add(part: Layer | Join | dsl.Head, *reads: str) -> str:
        step = Step(part.name or f"{_kind(part)}_{len(steps) + 1}", part, reads)
        if step.name in RESERVED:
            raise SpecError(f"netbrew keeps the names {', '.join(RESERVED)} for itself; choose another", step.origin)
        if step.name in steps:
            raise SpecError("another layer has this name; one that is used twice must go without", step.origin)
        steps[step.name] = step
        return step.name

    def follow(blocks: tuple[dsl.Block, ...], x: str) -> str:
        for block in blocks:
            match block:
                case dsl.Sequential():
                    x = follow(block.blocks, x)
                case dsl.Head():
                    add(block, follow(block.blocks, x))
                case Join():
                    x = add(block, *(follow((branch,), x) for branch in block.blocks))
                case Layer():
                    x = add(block, x)
        return x

    scores = follow(net.blocks, IMAGE)
    return [*steps.values(), Step(PROBABILITIES, net, (scores,))]


def _kind(part: dsl.Block) -> str:
    return type(part).__name__.lower()
