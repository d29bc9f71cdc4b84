"""Give layers and blobs their names. That decides what works in place, and what Caffe takes for an output."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from netbrew.backends.caffe.raising import Layer
from netbrew.backends.names import Names, written_names
from netbrew.errors import Origin
from netbrew.graph import Graph, Value
from netbrew.schemas import caffe_pb2 as pb

_WORK_IN_PLACE = {"BatchNorm", "Bias", "Dropout", "ELU", "PReLU", "ReLU", "Scale", "Sigmoid", "TanH"}
# Their top has memory of its own, and their backward pass does not read it.
_MAY_BE_OVERWRITTEN = {
    *("BatchNorm", "Bias", "Concat", "Convolution", "Crop", "Deconvolution", "Dropout"),
    *("Eltwise", "Embed", "InnerProduct", "Pooling", "PReLU", "Scale"),
}


def connect(graph: Graph, layers: Sequence[Layer], kept: set[Value]) -> list[Layer]:
    """Fill in names, bottoms and tops, with Split and Silence layers where they are needed.

    No value in `kept` is overwritten.
    """
    written = written_names(graph)
    wiring = _Wiring(graph, layers, written)
    wiring.name_layers()
    wiring.name_blobs(kept)
    return wiring.silenced(wiring.connected(), {written[name] for name in graph.outputs})


class _Wiring:
    def __init__(self, graph: Graph, layers: Sequence[Layer], written: dict[str, str]) -> None:
        self.layers = layers
        self.reads = Counter(value for layer in layers for value in layer.bottoms)
        self.layer_names, self.blob_names = Names(), Names([*graph.inputs, *written.values()])
        # A value's first name is its layer's top. Splits lead to its other names, and layers read the last.
        self.names: dict[Value, list[str]] = {value: [name] for name, value in graph.inputs.items()}
        # Caffe's outputs are the blobs that nothing reads, so these names are kept apart.
        self.leaves: dict[Value, list[str]] = {}
        for name, value in {**graph.tensors, **graph.outputs}.items():
            if graph.inputs.get(name) is not value:
                (self.leaves if name in graph.outputs else self.names).setdefault(value, []).append(written[name])
        for value, leaves in self.leaves.items():
            if value not in self.names and not self.reads[value] and len(leaves) == 1:
                self.names[value] = [leaves.pop()]

    def name_layers(self) -> None:
        """Of the layers that stand for one of the source's, its name goes to the first with weights, or the last."""
        ranked = [*(layer for layer in self.layers if layer.blobs), *reversed(self.layers)]
        heirs: dict[Origin, Layer] = {}
        for layer in ranked:
            heirs.setdefault(layer.origin, layer)
        for layer in heirs.values():
            layer.message.name = self.layer_names.fresh(layer.origin.name or layer.message.type.lower())
        for layer in self.layers:
            if not layer.message.name:
                wish = f"{heirs[layer.origin].message.name}_{layer.message.type.lower()}"
                layer.message.name = self.layer_names.fresh(wish)

    def name_blobs(self, kept: set[Value]) -> None:
        makers = {top: layer for layer in self.layers for top in layer.tops}
        for layer in reversed(self.layers):
            for top in layer.tops:
                if top not in self.names:
                    is_spare = not self.reads[top] and len(layer.tops) > 1
                    self.names[top] = [self.blob_names.fresh(layer.message.name + "_spare" * is_spare)]
            match layer.bottoms:
                case [x] if x not in kept and x not in self.names and self.reads[x] == 1:
                    if all(_can_overwrite(layer.message, makers[each], each) for each in _through_dropout(x, makers)):
                        self.names[x] = self.names[layer.tops[0]][:1]

    def connected(self) -> list[Layer]:
        layers = []
        for layer in self.layers:
            layer.message.bottom[:] = [self.names[value][-1] for value in layer.bottoms]
            layer.message.top[:] = [self.names[value][0] for value in layer.tops]
            layers.append(layer)
            for top in layer.tops:
                layers += [self._plain("Split", [a], [b]) for a, b in pairwise(self.names[top])]
                if self.leaves.get(top):
                    layers.append(self._plain("Split", self.names[top][-1:], self.leaves[top]))
        return layers

    def silenced(self, layers: list[Layer], outputs: set[str]) -> list[Layer]:
        unread: dict[str, None] = {}
        for layer in layers:
            for name in layer.message.bottom:
                unread.pop(name, None)
            unread |= dict.fromkeys(layer.message.top)
        spare = [name for name in unread if name not in outputs]
        return [*layers, self._plain("Silence", spare, [])] if spare else layers

    def _plain(self, kind: str, bottoms: list[str], tops: list[str]) -> Layer:
        name = self.layer_names.fresh(tops[0] if tops else kind.lower())
        return Layer(pb.LayerParameter(name=name, type=kind, bottom=bottoms, top=tops), [], [], (), Origin())


def _through_dropout(x: Value, makers: dict[Value, Layer]) -> Iterator[Value]:
    """x, and the results of ReLUs that may share its memory: a backward pass still needs their signs."""
    yield x
    while makers[x].message.type == "Dropout":
        (x,) = makers[x].bottoms
        if makers[x].message.type == "ReLU":
            yield x


def _can_overwrite(layer: pb.LayerParameter, maker: Layer, top: Value) -> bool:
    """Whether both passes give the same numbers if `layer` works in place on a top that it alone reads."""
    # In place, these two tell the sign of their input from their output.
    if layer.type not in _WORK_IN_PLACE or layer.relu_param.negative_slope < 0 or layer.elu_param.alpha < 0:
        return False
    if maker.message.type == "ReLU":
        return layer.type == "Dropout"  # It keeps the signs wherever a gradient passes.
    is_view = maker.message.type == "Concat" and len(maker.bottoms) == 1
    return maker.message.type in _MAY_BE_OVERWRITTEN and not is_view and top is maker.tops[0]  # not Pooling's mask
