"""Moving a mask of class ids along with its picture, by optical flow."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np


def follow_flow(mask: np.ndarray, pictures: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Chain the flows back to the first mask. What comes into view takes the edge's class.

    The pictures are square, and may be smaller than the mask.
    """
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    grid, edge = _grid(len(pictures[0]), len(pictures[0])), cv2.BORDER_REPLICATE
    to_first = np.zeros_like(grid)
    for earlier, later in pairwise(cv2.cvtColor(p, cv2.COLOR_RGB2GRAY) for p in pictures):
        back = solver.calc(later, earlier, None)
        to_first = back + cv2.remap(to_first, grid + back, None, cv2.INTER_LINEAR, borderMode=edge)
        yield pull(mask, to_first)


def warp_mask(mask: np.ndarray, its_grey: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """The mask of a grey picture a frame or two away, where refining the flow gains nothing."""
    solver = fast_dis()
    solver.setVariationalRefinementIterations(0)
    return pull(mask, solver.calc(grey, its_grey, None))


def fast_dis() -> cv2.DISOpticalFlow:
    """A dense inverse search with few patches, which goes down to half the picture's size."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    solver.setFinestScale(1)
    return solver


def pull(mask: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """(H, W) class ids, fetched along an (h, w, 2) flow that may be coarser."""
    size = mask.shape[::-1]
    sources = cv2.resize(flow * np.divide(size, flow.shape[1::-1], dtype=np.float32), size)
    sources += _grid(*size)
    return cv2.remap(mask, sources, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(4)
def _grid(width: int, height: int) -> np.ndarray:
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
