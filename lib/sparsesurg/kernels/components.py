"""The connected components of a mask: finding them, and giving each a class."""

from collections.abc import Iterator

import cv2
import numpy as np


def connected_components(mask: np.ndarray, min_area: float = 0.0015) -> Iterator[np.ndarray]:
    """Each component of an (H, W) mask that covers at least this share of it."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    large = np.flatnonzero(stats[:, cv2.CC_STAT_AREA] >= min_area * mask.size)
    return (labels == label for label in large if label)


def in_view(picture: np.ndarray, dark: int = 32) -> np.ndarray:
    """(H, W) of 0 and 1: the endoscope's view, as the convex hull of what is lit."""
    lit = cv2.medianBlur(np.uint8(picture.max(-1) > dark), 5)
    view = np.zeros(picture.shape[:2], np.uint8)
    if lit.any():
        cv2.fillConvexPoly(view, cv2.convexHull(cv2.findNonZero(lit)), 1)
    return view


def view_edge(picture: np.ndarray, dark: int = 32) -> np.ndarray:
    """Of an (S, S, 3) picture: the edge of the endoscope's view, and all that lies outside it."""
    view = in_view(picture, dark)
    width = len(view) // 25 * 2 + 1
    return cv2.erode(view, np.ones((width, width)), borderValue=0) == 0


def majority_vote(component: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """For each pixel of a component, the class with the most (C, S, S) votes in all of it.

    Where two things touch, a class that wins a large part of the component locally keeps that part.

    >>> votes = np.zeros((2, 32, 32), np.float32)
    >>> votes[0, :20], votes[1, 20:], votes[1, 3, 3] = 1, 1, 2
    >>> np.bincount(majority_vote(np.ones((32, 32), bool), votes))
    array([640, 384])
    """
    sigma = len(component) / 16
    nearby = np.array([cv2.GaussianBlur(v * component, (0, 0), sigma)[component] for v in votes])
    local = nearby.argmax(0)
    large = np.bincount(local) > max(0.012 * component.size, 0.2 * component.sum())
    return np.where(large[local], local, votes[:, component].sum(1).argmax())
