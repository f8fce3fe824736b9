"""From a mask of tool classes to separate instruments.

An instrument is a rod that enters the view at one place. So a connected component that enters at
two places is two instruments, and a piece that enters nowhere continues the rod that points at it.
Lengths are shares of the picture's height.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.distance import cdist

RIM = 0.06  # what comes this near the edge of the view enters there
NEAR = 0.03
JAWS_APART = 0.12  # the widest gap between the entries of two jaws whose hinge is out of view
LONGEST_GAP = 0.25  # that tissue may hide of an instrument
NECK = 1.5  # two instruments are both this many times as thick as the place where they touch
SMALLEST = 0.0006  # of the picture's area


@dataclass(frozen=True, eq=False)
class Instrument:
    """Its pixels in one picture."""

    points: np.ndarray  # (N, 2): x and y
    ids: np.ndarray  # (N,): their classes
    depths: np.ndarray  # (N,): how far each is from the edge of the view
    height: int  # of the picture

    @cached_property
    def entry(self) -> np.ndarray:
        """Where it is nearest to the edge of the view: at its thicker end, if both are near."""
        outermost = self.points[self.depths <= self.depths.min() + NEAR]
        along, across = _axis(self.points)
        if np.ptp(outermost @ along) > 2 * np.ptp(outermost @ across) + RIM * self.height:
            ahead = outermost @ along > (self.points @ along).mean()
            outermost = outermost[ahead == (ahead.mean() > 0.5)]
        return outermost.mean(0)

    @cached_property
    def reach(self) -> np.ndarray:
        """(N,): each pixel's distance from the entry."""
        return np.hypot(*(self.points - self.entry).T)

    @cached_property
    def tip(self) -> np.ndarray:
        """The middle of the pixels that are farthest from the entry."""
        return self.points[self.reach >= self.reach.max() - NEAR / 2 * self.height].mean(0)

    def at(self, image: np.ndarray) -> np.ndarray:
        """(N,): an image's values at its pixels."""
        return image[self.points[:, 1], self.points[:, 0]]

    def __add__(self, other: Instrument) -> Instrument:
        pairs = (self.points, other.points), (self.ids, other.ids), (self.depths, other.depths)
        points, ids, depths = map(np.concatenate, pairs)
        return Instrument(points, ids, depths, self.height)


def view_depth(lit: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the edge of the view: the convex hull of the largest lit area."""
    outlines, _ = cv2.findContours(lit.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    view = np.zeros(lit.shape, np.uint8)
    if outlines:
        cv2.fillConvexPoly(view, cv2.convexHull(max(outlines, key=cv2.contourArea)), 1)
    if view.mean() < 1 / 8:  # dark throughout
        view[:] = 1
    return cv2.distanceTransform(np.pad(view, 1), cv2.DIST_L2, 5)[1:-1, 1:-1] / len(view)


def find_instruments(
    ids: np.ndarray, depth: np.ndarray, earlier: np.ndarray | None = None
) -> list[Instrument]:
    """The instruments among (H, W) tool ids, where 0 is no tool; the largest first.

    `depth` is from `view_depth`. `earlier` numbers the instruments of a moment ago, and tells them
    apart where their shapes don't.

    >>> ids = np.zeros((40, 60), np.uint8)
    >>> ids[10:20, :25] = ids[15, 25:30] = ids[10:20, 30:] = 1  # two that touch at their tips
    >>> found = find_instruments(ids, view_depth(np.ones((40, 60))))
    >>> [instrument.entry.round().tolist() for instrument in found]
    [[58.0, 14.0], [0.0, 14.0]]
    """
    earlier = np.zeros_like(ids) if earlier is None else earlier
    count, components = cv2.connectedComponents((ids > 0).view(np.uint8))
    pieces = []
    for label in range(1, count):
        left, top, width, height = cv2.boundingRect((components == label).view(np.uint8))
        x, y = max(left - 1, 0), max(top - 1, 0)
        box = np.s_[y : top + height + 1, x : left + width + 1]
        within = ids[box], depth[box], earlier[box], len(ids)
        for part in _split(components[box] == label, *within):
            points = np.argwhere(part)[:, ::-1] + np.array([x, y])
            pieces.append(Instrument(points, ids[box][part], depth[box][part], len(ids)))

    instruments: list[Instrument] = []
    for piece in sorted(pieces, key=lambda piece: -len(piece.points)):
        gaps = [_gap_if_joined(whole, piece, earlier) for whole in instruments]
        if min(gaps, default=np.inf) < np.inf:
            instruments[int(np.argmin(gaps))] += piece
        elif len(piece.points) >= SMALLEST * ids.size:
            instruments.append(piece)
    return instruments


def numbered(instruments: list[Instrument], size: tuple[int, ...]) -> np.ndarray:
    """An image in which the instruments count from 1."""
    image = np.zeros(size, np.uint16)
    for number, instrument in enumerate(instruments, start=1):
        image[instrument.points[:, 1], instrument.points[:, 0]] = number
    return image


def _split(
    component: np.ndarray, ids: np.ndarray, depth: np.ndarray, earlier: np.ndarray, height: int
) -> Iterator[np.ndarray]:
    """Each pixel goes to the nearest of the cores that the first telling cue finds."""
    rim = component & (depth < RIM)
    count, entries = cv2.connectedComponents(rim.view(np.uint8))
    cores = _of_two_classes(component, rim, ids, earlier, height)
    if len(cores) < 2 and count > 2:
        cores = _beyond_a_neck(component, entries)
    if len(cores) < 2:
        cores = _entering_parts(component, rim, earlier)
        if count <= 2 and len({_commonest(ids[core]) for core in cores}) < 2:
            cores = []
    if len(cores) < 2:
        yield component
        return
    nearest = _nearest(cores)
    for number in range(len(cores)):
        part = component & (nearest == number)
        yield from _split(part, ids, depth, np.zeros_like(earlier), height)


def _of_two_classes(
    component: np.ndarray, rim: np.ndarray, ids: np.ndarray, earlier: np.ndarray, height: int
) -> list[np.ndarray]:
    """The classes that enter, unless they are parts of one rod, as a shaft and its jaws are."""
    cores = sorted(_entering_parts(component, rim, ids), key=np.count_nonzero, reverse=True)
    if len(cores) < 2:
        return []
    before = {_commonest(earlier[core]) for core in cores}
    largest, *others = map(np.argwhere, cores)
    in_line = all(_off_axis(largest, points) < 0 for points in others)
    crosses_the_view = np.hypot(*np.ptp(np.argwhere(rim), axis=0)) > height
    was_one = len(before) == 1 and 0 not in before
    return [] if was_one or (in_line and not crosses_the_view) else cores


def _beyond_a_neck(component: np.ndarray, entries: np.ndarray) -> list[np.ndarray]:
    """Erode it until it falls into thick parts that are nearest to different entries."""
    thickness = cv2.distanceTransform(component.view(np.uint8), cv2.DIST_L2, 3)
    thickness = thickness.clip(max=max(component.shape))  # infinite, if it fills the picture
    for radius in range(1, int(thickness.max() / NECK) + 1):
        labels = cv2.connectedComponents((thickness > radius).view(np.uint8))[1]
        cores = [labels == label for label in np.unique(labels[thickness > NECK * radius])]
        if len(cores) > 1:
            nearest = _nearest(cores)
            owners = {_commonest(nearest[entries == n + 1]) for n in range(entries.max())}
            if len(owners) > 1:
                return [cores[owner] for owner in sorted(owners)]
    return []


def _entering_parts(component: np.ndarray, rim: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Its pixels of each label but 0 that reaches the rim, and has a twentieth of them."""
    parts = [component & (labels == label) for label in np.unique(labels[rim]) if label]
    return [part for part in parts if np.count_nonzero(part) > np.count_nonzero(component) / 20]


def _nearest(cores: list[np.ndarray]) -> np.ndarray:
    distances = [cv2.distanceTransform((~core).view(np.uint8), cv2.DIST_L2, 3) for core in cores]
    return np.argmin(distances, 0)


def _gap_if_joined(whole: Instrument, piece: Instrument, earlier: np.ndarray) -> float:
    """How far apart two pieces of one instrument are; infinite if they are two instruments."""
    same_class, height = _commonest(whole.ids) == _commonest(piece.ids), whole.height
    is_large = len(piece.points) > len(whole.points) / 4
    rim = 3 * RIM if is_large else RIM  # a dark shaft's mask often ends short of the edge
    if max(whole.depths.min(), piece.depths.min()) < rim:
        before = {_commonest(part.at(earlier)) for part in (whole, piece)} - {0}
        gap = _gap(*(part.points[part.depths < rim] for part in (whole, piece))) / height
        return gap if same_class and gap < JAWS_APART and len(before) < 2 else np.inf
    gap = _gap(whole.points, piece.points) / height
    in_line = _off_axis(whole.points, piece.points) / height < NEAR + gap / 6
    if same_class:
        return gap if gap < (LONGEST_GAP if in_line else NEAR) else np.inf
    return gap if in_line and gap < NEAR else np.inf


def _axis(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors along and across (N, 2) points: their principal components."""
    across, along = np.linalg.eigh(np.cov(points.T, bias=True))[1].T
    return along, across


def _off_axis(rod: np.ndarray, points: np.ndarray) -> float:
    """How many pixels their centroid lies beside the rod's extension; below 0 if within it."""
    across = _axis(rod)[1]
    return abs((points @ across).mean() - (rod @ across).mean()) - 2 * (rod @ across).std()


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    return cdist(*(points[:: 1 + len(points) // 200] for points in (first, second))).min()


def _commonest(labels: np.ndarray) -> int:
    return int(np.bincount(labels).argmax())
