"""Find exact and near duplicates, in time that grows with the number of images and not with the number of pairs.

Two images are near duplicates when their thumbnails correlate almost perfectly and their mean colours agree. Each
thumbnail gets a 64-bit code, which says on which side of 64 fixed planes it lies, so similar ones differ in few bits.
The codes are sorted several times, each time with other bits leading, and only neighbours are compared.

Mirrored and turned copies are found by the same search, once every thumbnail is turned to a standard orientation.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from netbrew.datasets.versions.records import THUMBNAIL_SIZE, Array

_MIN_CORRELATION = 0.997
_MAX_COLOUR_SHIFT = 24
_MIN_CONTRAST = 2.0  # flatter thumbnails are mostly rounding, and say nothing
_MAX_DIFFERING_BITS = 4
_SORTINGS, _NEIGHBOURS = 12, 3
_CHUNK = 8192
_ORIENTATION_MARGIN = 0.02  # as a correlation: saving an image again may change its best orientation within this

_CELLS = np.arange(THUMBNAIL_SIZE**2).reshape(THUMBNAIL_SIZE, THUMBNAIL_SIZE)
_ORIENTATIONS = np.array([np.rot90(cells, turns).ravel() for cells in (_CELLS, _CELLS.T) for turns in range(4)])
"""The order of a thumbnail's cells in each of the eight ways to mirror and turn it."""


def duplicate_groups(pixel_hashes: Array, thumbnails: Array, labels: Array, known: Array) -> Array:
    """A number for each image, which its copies share. `known` has those of the first images, found earlier."""
    _, distinct, inverse = np.unique(pixel_hashes, return_index=True, return_inverse=True)
    with ThreadPoolExecutor(1) as beside:
        near = beside.submit(_near_pairs, thumbnails, distinct, is_new=distinct >= len(known))
        oriented, owners = _in_standard_orientation(thumbnails, distinct)
        turned = owners[_near_pairs(oriented, np.arange(len(owners)), is_new=owners >= len(known))]
    exact = np.stack([np.arange(len(pixel_hashes)), distinct[inverse]])
    copies = [distinct[near.result()], exact, links_between_equal(known)]
    # A turned 6 is a 9, so a turned image is a copy only under the same label.
    turned_groups = components(len(pixel_hashes), [*copies, turned]) * (int(labels.max(initial=0)) + 1) + labels
    return components(len(pixel_hashes), [*copies, links_between_equal(turned_groups)])


def links_between_equal(values: Array) -> Array:
    """(2, n) positions that tie each value to its first occurrence."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(values)), firsts[inverse]])


def components(count: int, links: list[Array]) -> Array:
    """For each of `count` things, the lowest one that a chain of links ties it to."""
    roots, ends = np.arange(count), np.concatenate(links, axis=1)
    while (ends := ends[:, ends[0] != ends[1]]).size:
        np.minimum.at(roots, ends.max(axis=0), ends.min(axis=0))
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        ends = roots[ends]
    return roots


def _in_standard_orientation(thumbnails: Array, candidates: Array) -> tuple[Array, Array]:
    """Each thumbnail, turned to best match a lopsided pattern, and whose it is. Close calls come both ways."""
    y, x = 2 * np.indices(_CELLS.shape).reshape(2, -1) - (THUMBNAIL_SIZE - 1)
    pattern = 8 * x + 4 * y + (x * x - y * y) // 2 + x * y  # it sums to 0, so brightness does not count
    patterns = pattern[np.argsort(_ORIENTATIONS)].T.astype(np.float32)
    oriented, owners = [thumbnails[:0]], [candidates[:0]]
    for start in range(0, len(candidates), _CHUNK):
        chunk = candidates[start : start + _CHUNK]
        grey = np.take(thumbnails, chunk)["grey"].astype(np.float32)
        grey -= _mean(grey.sum(axis=1))[:, None]
        scores = grey @ patterns
        margins = _ORIENTATION_MARGIN * np.linalg.norm(pattern) * np.sqrt(np.einsum("ij,ij->i", grey, grey))
        is_close = scores > (scores.max(axis=1) - margins)[:, None]
        for cells, chosen in zip(_ORIENTATIONS, is_close.T, strict=True):
            owners.append(chunk[chosen])
            oriented.append(np.take(thumbnails, owners[-1]))
            oriented[-1]["grey"] = np.take(oriented[-1]["grey"], cells, axis=1)
    return np.concatenate(oriented), np.concatenate(owners)


def _near_pairs(thumbnails: Array, candidates: Array, is_new: Array) -> Array:
    """(2, n) positions in `candidates`. Pairs of two old images are not looked at again."""
    if not is_new.any():
        return np.empty((2, 0), np.intp)
    codes, sums, lengths = _measure(thumbnails, candidates)
    usable = np.flatnonzero(lengths >= _MIN_CONTRAST * THUMBNAIL_SIZE)
    pairs = usable[_similar_codes(codes[usable], is_new[usable])]
    confirmed = np.zeros(pairs.shape[1], bool)
    for start in range(0, len(confirmed), _CHUNK):
        a, b = pairs[:, start : start + _CHUNK]
        first, second = np.take(thumbnails, candidates[a]), np.take(thumbnails, candidates[b])
        # By channel, since NumPy is slow along an axis of three.
        shift = np.abs(np.subtract(first["colour"].T, second["colour"].T, dtype=np.int16, order="C")).max(axis=0)
        # The product of the centred thumbnails, without centring each again for every pair that it is in.
        a_mean, b_mean = _mean(sums[a]), _mean(sums[b])
        product = np.einsum("ij,ij->i", first["grey"], second["grey"], dtype=np.float32)
        product = product - a_mean * sums[b] - b_mean * (sums[a] - THUMBNAIL_SIZE**2 * a_mean)
        alike = product >= _MIN_CORRELATION * lengths[a] * lengths[b]
        confirmed[start : start + _CHUNK] = alike & (shift <= _MAX_COLOUR_SHIFT)
    return np.asarray(pairs[:, confirmed])


def _mean(sums: Array) -> Array:
    return np.asarray(np.rint(sums / THUMBNAIL_SIZE**2))  # whole numbers add up exactly, on any machine


def _measure(thumbnails: Array, candidates: Array) -> tuple[Array, Array, Array]:
    """Each candidate's code, its sum, and its length once centred."""
    planes = np.where(_fixed_bytes("planes", THUMBNAIL_SIZE**2 * 64) < 128, -1, 1).reshape(-1, 64).astype(np.float32)
    codes, (sums, lengths) = np.empty(len(candidates), "<u8"), np.empty((2, len(candidates)), np.float32)
    for start in range(0, len(candidates), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        grey = np.take(thumbnails, candidates[chunk])["grey"].astype(np.float32)
        sums[chunk] = grey.sum(axis=1)
        grey -= _mean(sums[chunk])[:, None]
        codes[chunk] = np.packbits(grey @ planes > 0, axis=1).view("<u8")[:, 0]
        lengths[chunk] = np.sqrt(np.einsum("ij,ij->i", grey, grey))
    return codes, sums, lengths


def _similar_codes(codes: Array, is_new: Array) -> Array:
    count, found = len(codes), []
    code_bytes = np.ascontiguousarray(codes.view(np.uint8).reshape(-1, 8).T)
    bits_of_byte = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.uint64)
    for sorting in range(_SORTINGS):
        weights = np.uint64(1) << np.argsort(_fixed_bytes(f"order {sorting}", 64), kind="stable").astype(np.uint64)
        keys = np.zeros(count, np.uint64)
        for byte, byte_weights in zip(code_bytes, weights.reshape(8, 8), strict=True):
            keys |= np.take(bits_of_byte @ byte_weights, byte)
        # The low bits give way to the position, so that one plain sort yields the order too.
        position_bits = np.uint64(count.bit_length())
        ranked = np.sort(keys >> position_bits << position_bits | np.arange(count, dtype=np.uint64))
        order = (ranked & ((np.uint64(1) << position_bits) - np.uint64(1))).astype(np.intp)
        ordered, new = codes[order], is_new[order]
        for step in range(1, _NEIGHBOURS + 1):
            close = np.bitwise_count(ordered[:-step] ^ ordered[step:]) <= _MAX_DIFFERING_BITS
            at = np.flatnonzero(close & (new[:-step] | new[step:]))
            found.append(np.minimum(order[at], order[at + step]) * count + np.maximum(order[at], order[at + step]))
    pairs = np.concatenate(found)  # sorted and thinned in place of `np.unique`, which would copy millions of them
    pairs.sort()
    is_first = np.ones(len(pairs), bool)
    is_first[1:] = pairs[1:] != pairs[:-1]
    return np.stack(np.divmod(pairs[is_first], max(count, 1)))


def _fixed_bytes(purpose: str, count: int) -> Array:
    """Random, but unlike NumPy's generators the same in every release."""
    return np.frombuffer(hashlib.shake_128(purpose.encode()).digest(count), np.uint8)
