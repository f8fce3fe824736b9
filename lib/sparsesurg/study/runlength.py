"""Masks as run lengths and polygons. Whatever doesn't fit its picture is a ValueError."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pycocotools import mask as coco

from sparsesurg.limits import WIDEST

LENGTH_BITS = (3, 4, 8, 16)  # Label Studio's usual widths of a run's length


def from_runs(runs: Sequence[int], height: int, width: int) -> np.ndarray:
    """Runs that alternate between off and on, row by row.

    >>> from_runs([1, 2, 1], 2, 2).astype(int).tolist()
    [[0, 1], [1, 0]]
    """
    if not 0 < min(height, width) <= max(height, width) <= WIDEST:
        raise ValueError(f"a mask is {width}×{height}; a side may have up to {WIDEST} pixels")
    if min(runs, default=-1) < 0 or sum(runs) != height * width:
        raise ValueError(f"a mask's runs don't add up to its size, {width}×{height}")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)


def unpack(text: str) -> list[int]:
    """The runs in one of COCO's compressed strings, which Encord uses too.

    pycocotools trusts such a string, and reads past the end of a faulty one.
    """
    runs: list[int] = []
    value = shift = 0
    for code in (ord(letter) - 48 for letter in text):
        if not 0 <= code < 64 or shift > 60:
            raise ValueError("a mask's compressed runs are damaged")
        value, shift = value | (code & 31) << shift, shift + 5
        if code < 32:
            value -= (code >> 4) << shift
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def from_polygons(polygons: Sequence[Sequence[float]], height: int, width: int) -> np.ndarray:
    """The union of polygons, each given as x, y, x, y, … in pixels."""
    empty = from_runs([height * width], height, width)
    outlines = [np.array(polygon, float).reshape(-1, 2) for polygon in polygons]
    if not all((abs(points) <= 4 * max(height, width)).all() for points in outlines):
        raise ValueError("a polygon lies far outside its picture")
    if not (areas := [points.ravel().tolist() for points in outlines if len(points) > 2]):
        return empty
    merged: Any = coco.merge(coco.frPyObjects(areas, height, width))
    return from_coco(merged | {"counts": merged["counts"].decode()}, height, width)


def from_coco(segmentation: Any, height: int, width: int) -> np.ndarray:
    """Polygons, integer runs or compressed runs. Runs have a size of their own."""
    if isinstance(segmentation, list):
        return from_polygons(segmentation, height, width)
    (height, width), counts = map(int, segmentation["size"]), segmentation["counts"]
    runs = unpack(counts) if isinstance(counts, str) else [int(run) for run in counts]
    return from_runs(runs, width, height).T


def to_coco(mask: np.ndarray) -> dict[str, Any]:
    """Compressed runs, as JSON holds them."""
    runs: Any = coco.encode(np.asfortranarray(mask, np.uint8))
    return {"size": list(mask.shape), "counts": runs["counts"].decode()}


def from_brush(data: Sequence[int], height: int, width: int) -> np.ndarray:
    """Label Studio's bit-packed RGBA runs. A pixel is on if it is at least half opaque."""
    bits, position = "".join(f"{byte:08b}" for byte in bytes(data)), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("a brush mask ends too soon")
        return int(bits[position - count : position], 2)

    if (total := take(32)) != 4 * height * width:
        raise ValueError(f"a brush mask doesn't have its picture's size, {width}×{height}")
    word, widths = take(5) + 1, [take(4) + 1 for _ in LENGTH_BITS]
    values, filled = np.zeros(total, bool), 0
    while filled < total:
        repeats, length = take(1), take(widths[take(2)]) + 1
        if filled + length > total:
            raise ValueError("a brush mask runs past its picture's end")
        words = [take(word) for _ in range(1 if repeats else length)]
        values[filled : filled + length] = np.array(words) >= 2 ** (word - 1)
        filled += length
    return values.reshape(height, width, 4)[..., 3]


def to_brush(mask: np.ndarray) -> list[int]:
    """The reverse of `from_brush`."""
    values, longest = mask.ravel(), 2 ** LENGTH_BITS[-1]
    bits = [f"{4 * mask.size:032b}{7:05b}", *(f"{width - 1:04b}" for width in LENGTH_BITS)]
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1), mask.size]
    for start, end in pairwise(edges):
        for first in range(4 * start, 4 * end, longest):
            length = min(longest, 4 * end - first) - 1
            kind = next(k for k, width in enumerate(LENGTH_BITS) if length < 2**width)
            bits.append(f"1{kind:02b}{length:0{LENGTH_BITS[kind]}b}{255 * int(values[start]):08b}")
    return np.packbits(np.frombuffer("".join(bits).encode(), np.uint8) == ord("1")).tolist()
