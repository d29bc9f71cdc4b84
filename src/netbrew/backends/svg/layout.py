"""Boxes in rows, ordered so that few lines cross and placed so that many run straight (after Brandes and Köpf)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean, median

_GAP = 18
_MOST_WAYPOINTS = 10_000
"""Beyond these, the longest lines get no lane of their own, and pass behind the boxes."""


@dataclass(eq=False)
class Place:
    """A box; or, with no width, a waypoint at which a line crosses a row."""

    row: int
    width: float = 0
    x: float = 0
    """Of its middle."""
    above: list["Place"] = field(default_factory=list)
    below: list["Place"] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    boxes: list[Place]
    rows: list[list[Place]]
    lines: list[tuple[Place, Place]]


def lay_out(widths: Sequence[float], reads: Sequence[Sequence[int]]) -> Layout:
    """Each box reads only earlier ones. The leftmost edge is at 0."""
    boxes = [Place(0, width) for width in widths]
    readers: dict[Place, list[Place]] = {box: [] for box in boxes}
    for box, sources in zip(boxes, reads, strict=True):
        for source in sources:
            box.row = max(box.row, boxes[source].row + 1)
            readers[boxes[source]].append(box)
    for box, sources in zip(boxes, reads, strict=True):
        if not sources and readers[box]:  # labels belong beside their loss
            box.row = min(reader.row for reader in readers[box]) - 1
    lines = _route(readers)
    rows = _ordered(boxes)
    _position(rows)
    return Layout(boxes, rows, lines)


def _route(readers: dict[Place, list[Place]]) -> list[tuple[Place, Place]]:
    """All lines from one box share a lane, and leave it just above their readers."""
    spans = {box: max((reader.row - box.row - 1 for reader in each), default=0) for box, each in readers.items()}
    lines, left = [], _MOST_WAYPOINTS
    for box in sorted(spans, key=spans.__getitem__):
        left -= spans[box]
        lane = [box, *(Place(box.row + step + 1) for step in range(spans[box] if left >= 0 else 0))]
        lines += [(lane[min(reader.row - box.row, len(lane)) - 1], reader) for reader in readers[box]]
        lines += pairwise(lane)
    for upper, lower in lines:
        if lower.row == upper.row + 1:
            upper.below.append(lower)
            lower.above.append(upper)
    return lines


def _ordered(boxes: list[Place]) -> list[list[Place]]:
    rows: list[list[Place]] = [[] for _ in range(max((box.row + 1 for box in boxes), default=0))]
    waiting, seen = boxes[::-1], set()
    while waiting:  # depth first, which keeps branches apart and in the order of the source
        if (place := waiting.pop()) not in seen:
            seen.add(place)
            rows[place.row].append(place)
            waiting += reversed(place.below)
    ranks = {place: float(at) for row in rows for at, place in enumerate(row)}
    for downwards in (True, False, True):
        for row in rows if downwards else reversed(rows):
            # What has no neighbour on that side keeps its position.
            linked = {place: others for place in row if (others := place.above if downwards else place.below)}
            moved = iter(sorted(linked, key=lambda place: fmean(ranks[other] for other in linked[place])))
            row[:] = [next(moved) if place in linked else place for place in row]
            ranks |= {place: at for at, place in enumerate(row)}
    return rows


def _position(rows: list[list[Place]]) -> None:
    """Pack towards each of the four corners, and take the median."""
    tries = []
    for downwards in (True, False):
        for side in (1, -1):
            turned = [row[::side] for row in (rows if downwards else reversed(rows))]
            tries.append({place: side * x for place, x in _packed(turned, _columns(turned, downwards)).items()})
    middles = [(min(each.values(), default=0) + max(each.values(), default=0)) / 2 for each in tries]
    places = [place for row in rows for place in row]
    for place in places:
        place.x = median(each[place] - middle for each, middle in zip(tries, middles, strict=True))
    left = min((place.x - place.width / 2 for place in places), default=0)
    for place in places:
        place.x -= left


def _columns(rows: list[list[Place]], downwards: bool) -> dict[Place, Place]:
    """Put each place under a middle one of its neighbours, unless that crosses another pair. Gives each one's top."""
    ranks = {place: at for row in rows for at, place in enumerate(row)}
    tops = {place: place for place in ranks}
    for row in rows:
        taken = -1
        for place in row:
            others = sorted(place.above if downwards else place.below, key=ranks.__getitem__)
            alike = [other for other in others if bool(other.width) == bool(place.width)]
            others = alike or (others if place.width else [])  # a lane never pushes boxes out of line
            for other in others[(len(others) - 1) // 2 : len(others) // 2 + 1]:
                if ranks[other] > taken:
                    tops[place], taken = tops[other], ranks[other]
                    break
    return tops


def _packed(rows: list[list[Place]], tops: dict[Place, Place]) -> dict[Place, float]:
    before: dict[Place, dict[Place, float]] = {top: {} for top in tops.values()}
    after: dict[Place, dict[Place, float]] = {top: {} for top in before}
    for row in rows:
        for first, second in pairwise(row):
            a, b = tops[first], tops[second]
            before[b][a] = after[a][b] = max(before[b].get(a, 0), (first.width + second.width) / 2 + _GAP)
    order, xs = list(TopologicalSorter(before).static_order()), dict[Place, float]()
    for top in order:
        xs[top] = max((xs[other] + distance for other, distance in before[top].items()), default=0)
    for top in reversed(order):  # close the gaps that this left
        xs[top] = min((xs[other] - distance for other, distance in after[top].items()), default=xs[top])
    return {place: xs[top] for place, top in tops.items()}
