"""Tell how a source gives its labels."""

from netbrew.datasets.folders import label_by_folder
from netbrew.datasets.labelling import Labelling
from netbrew.datasets.spool import Spool


def choose_layout(spool: Spool) -> Labelling:
    images = [(entry, name) for entry, name in enumerate(spool.names) if entry not in spool.others]
    if not images:
        raise spool.gate.refusal("there are no images in it")
    labelling = label_by_folder(images)
    if not labelling.entries:
        raise spool.gate.refusal("it has no class folders; put each image in a folder named after its class")
    return labelling
