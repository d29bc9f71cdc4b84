"""Put nodes in order, and find the loops among them. Nothing here recurses, so a chain may be of any length."""

from collections.abc import Callable, Iterable, Sequence

from netbrew.errors import SpecError
from netbrew.formats.cntk.net import Site


def behind(roots: Iterable[Site], edges: Callable[[Site], Sequence[Site]], seen: set[Site] | None = None) -> list[Site]:
    """All that the roots lead to and is not yet `seen`, each after what it leads to."""
    seen, order = set() if seen is None else seen, []
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        path = [(root, iter(edges(root)))]
        while path:
            if following := next((each for each in path[-1][1] if each not in seen), None):
                seen.add(following)
                path.append((following, iter(edges(following))))
            else:
                order.append(path.pop()[0])
    return order


def stages(sites: Sequence[Site]) -> list[list[Site]]:
    """Single nodes and whole loops, each after those that it reads. Within a loop, delays wait for nothing."""
    place = {site: at for at, site in enumerate(behind(sites, lambda site: () if site.is_delay else site.inputs))}
    readers: dict[Site, list[Site]] = {site: [] for site in sites}
    for site in sites:
        for source in site.inputs:
            readers[source].append(site)
            if not site.is_delay and place[source] >= place[site]:
                through = "" if source is site else f", through {source.name}"
                cause = f"depends on itself{through}; a cycle must pass through PastValue or FutureValue"
                raise SpecError(cause, site.origin)
    if not any(site.is_delay for site in sites):
        return [[site] for site in place]
    seen: set[Site] = set()  # Kosaraju's strongly connected components
    groups = (behind([site], lambda site: site.inputs, seen) for site in behind(sites[::-1], readers.__getitem__)[::-1])
    return [sorted(group, key=place.__getitem__) for group in groups if group]
