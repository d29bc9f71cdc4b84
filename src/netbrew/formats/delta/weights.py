"""The weights of a model that DELTA saved as HDF5, for the network that it was built from."""

from netbrew.errors import Origin, SpecError
from netbrew.formats.contract import Source
from netbrew.graph import Graph, Weights
from netbrew.graph.types import show


def saved_weights(graph: Graph, file: Source) -> Weights:
    """By the layers' names, or where those differ, by their order."""
    from netbrew.formats.hdf5.files import read_saved

    found = {name: arrays for name, arrays in read_saved(file).layers.items() if arrays}
    if not graph.layers.keys() <= found.keys():
        if len(found) != len(graph.layers):
            cause = f"it has weights for {len(found)} layers, and the net needs them for {len(graph.layers)}"
            raise SpecError(cause, Origin(file.name))
        found = dict(zip(graph.layers, found.values(), strict=True))
    weights: Weights = {}
    for name, parameters in graph.layers.items():
        arrays = [stored.array for stored in found[name]]
        if [array.shape for array in arrays] != [parameter.shape for parameter in parameters]:
            has, takes = (", ".join(show(each.shape) for each in listed[:6]) for listed in (arrays, parameters))
            raise SpecError(f"{file.name} has weights of {has}, and this layer takes {takes}", parameters[0].origin)
        weights |= {parameter.name: array for parameter, array in zip(parameters, arrays, strict=True)}
    return weights
