"""The connected pieces of a mask."""

from collections.abc import Iterator

import cv2
import numpy as np


def pieces(mask: np.ndarray, least: float = 0.0015) -> Iterator[np.ndarray]:
    """Each piece of an (S, S) mask that covers at least this share of it."""
    _, numbers, sizes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    large = np.flatnonzero(sizes[:, cv2.CC_STAT_AREA] >= least * mask.size)
    return (numbers == number for number in large if number)


def rim(picture: np.ndarray) -> np.ndarray:
    """Of an (S, S, 3) picture: the edge of the endoscope's view, and all that lies outside it."""
    lit, view = cv2.medianBlur(np.uint8(picture.max(-1) > 12), 5), np.zeros(picture.shape[:2], "u1")
    if lit.any():
        cv2.fillConvexPoly(view, cv2.convexHull(cv2.findNonZero(lit)), 1)
    return cv2.erode(view, np.ones((len(view) // 25 * 2 + 1,) * 2), borderValue=0) == 0


def elect(piece: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """For each pixel of a piece, the class with the most (C, S, S) votes in the whole piece.

    Where two things touch, a class that wins a large part of the piece locally keeps that part.

    >>> votes = np.zeros((2, 32, 32), np.float32)
    >>> votes[0, :20], votes[1, 20:], votes[1, 3, 3] = 1, 1, 2
    >>> np.bincount(elect(np.ones((32, 32), bool), votes))
    array([640, 384])
    """
    near = np.array([cv2.GaussianBlur(v * piece, (0, 0), len(piece) / 16)[piece] for v in votes])
    local = near.argmax(0)
    large = np.bincount(local) > max(0.012 * piece.size, 0.2 * piece.sum())
    return np.where(large[local], local, votes[:, piece].sum(1).argmax())
