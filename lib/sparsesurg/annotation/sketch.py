"""What a flat mask forgets: what each stroke covered, and the shapes that can still be edited."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from sparsesurg.annotation.painting import corners, region_at, surroundings
from sparsesurg.errors import InputError

UNPAINTED = -1


@dataclass
class Shape:
    """A polygon or an outline. Each edit paints it again on `base`."""

    name: float
    base: np.ndarray
    holes: np.ndarray  # which it leaves alone
    results: set[int] = field(default_factory=set)  # checksums of the masks that it has led to


class Sketch:
    """The memory of one frame. Its methods change a mask in place."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._beneath = np.full(size, UNPAINTED, np.int16)
        self._shape: Shape | None = None

    def paint(self, mask: np.ndarray, region: np.ndarray, label: int) -> None:
        """Give a region a class."""
        covered = region & (mask != label)
        self._beneath[covered] = mask[covered]
        mask[region] = label

    def erase(
        self, mask: np.ndarray, region: np.ndarray, label: int, tool_ids: Collection[int]
    ) -> None:
        """Take off the first of these that is touched: the class's fresh paint, tools, the class.

        What was painted over comes back. Where that is not known, the surroundings close in.
        """
        chosen, known = mask == label, (self._beneath != UNPAINTED) & (self._beneath != mask)
        candidates = (chosen & known, np.isin(mask, list(tool_ids), kind="sort"), chosen)
        erased = next((region & part for part in candidates if (region & part).any()), None)
        if erased is None:
            raise InputError("Nothing to erase there. To erase a tissue, choose it first.")
        around = surroundings(mask, np.isin(mask, np.unique(mask[erased]), kind="sort"))
        mask[erased] = np.where(known[erased], self._beneath[erased], around[erased])
        self._beneath[erased] = UNPAINTED

    def paint_shape(self, mask: np.ndarray, region: np.ndarray, label: int, name: float) -> None:
        """Paint a shape in place of its earlier form, unless something else was drawn since."""
        shape = self._shape
        if not (shape and shape.name == name and _checksum(mask) in shape.results):
            shape = self._shape = Shape(name, mask.copy(), np.zeros_like(region))
        mask[:] = shape.base
        self.paint(mask, region & ~shape.holes, label)
        shape.results.add(_checksum(mask))

    def lift(self, mask: np.ndarray, point: list[float], name: float) -> tuple[int, list]:
        """Make the region under a point a shape, and give its class and its corners."""
        region = region_at(mask, point)
        points, holes = corners(region)
        self._shape = Shape(name, surroundings(mask, region), holes, {_checksum(mask)})
        return int(mask[region][0]), points


def _checksum(mask: np.ndarray) -> int:
    return zlib.crc32(mask.tobytes())
