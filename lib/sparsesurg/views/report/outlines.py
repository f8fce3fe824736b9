"""Masks as polygons, which are small enough to keep inside a page."""

from pathlib import Path

import cv2
import numpy as np

from sparsesurg.metrics.masks import IGNORE
from sparsesurg.study.video import opened_image

SMALLEST = 6  # pixels of a piece that is worth drawing
Outlines = dict[int, list[list[int]]]  # each class id's polygons


def read_predicted(path: Path) -> np.ndarray:
    """A run's mask."""
    with opened_image(path) as image:
        return np.asarray(image)


def shrink(ids: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Class ids at the preview's height and width."""
    return cv2.resize(ids, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def outlines(ids: np.ndarray) -> Outlines:
    """A polygon is its first corner's x and y, then the steps to each next. Holes are polygons."""
    shapes = {}
    for label in np.flatnonzero(np.bincount(ids.ravel())[1:IGNORE]) + 1:
        contours, _ = cv2.findContours(
            np.uint8(ids == label), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )
        corners = [
            cv2.approxPolyDP(contour, 1.0, closed=True)[:, 0]
            for contour in contours
            if max(cv2.contourArea(contour), cv2.arcLength(contour, closed=False)) >= SMALLEST
        ]
        if corners:
            shapes[int(label)] = [
                [*c[0].tolist(), *(c[1:] - c[:-1]).ravel().tolist()] for c in corners
            ]
    return shapes
