"""A lowered net in CNTK's own terms: full names, and sizes in NDL's order without the batch."""

from math import prod
from typing import Any

from netbrew.formats.cntk.lowering import Lowering
from netbrew.formats.cntk.net import Site
from netbrew.formats.cntk.ordering import behind


def outputs(lowering: Lowering) -> dict[Site, str]:
    """The output nodes; or else what the criterion scores, or what nothing reads."""
    net, work = lowering.net, lowering.work
    if net.roles["output"]:
        return net.roles["output"]
    read = {source for site in net.sites for source in site.inputs}
    scored = [
        work.scores[site] for site in behind(net.roles["criterion"], lambda site: site.inputs) if site in work.scores
    ]
    unread = [site for site in net.sites if site not in read and site in work.tensors and work.tensors[site].lead]
    return {site: site.name for site in scored or [site for site in unread if not site.is_input]}


def description(lowering: Lowering) -> dict[str, Any]:
    net, work = lowering.net, lowering.work
    named = {site.name: site for site in net.sites} | net.aliases
    return {
        "parameters": sum(prod(each.shape) for each in work.builder.parameters.values() if each.lr_mult),
        "tensors": {name: list(work.tensors[site].dims) for name, site in named.items() if site in work.tensors},
        "outputs": [site.name for site in outputs(lowering)],
        "features": [site.name for site in net.roles["feature"]],
        "labels": [site.name for site in net.roles["label"]],
        "criterion": [site.name for site in net.roles["criterion"]],
        "evaluation": [site.name for site in net.roles["evaluation"]],
    }


def listing(lowering: Lowering) -> str:
    """What CNTK writes to `dumpFileName`: every node, without values."""
    tensors = lowering.work.tensors
    return "\n".join(
        f"{site.name} = {site.function}({', '.join(each.name for each in site.inputs)}) {tensors[site]}"
        for site in lowering.net.sites
        if site in tensors
    )
