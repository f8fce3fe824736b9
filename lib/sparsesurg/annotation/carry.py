"""Moving a correction to the neighbouring frames."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from sparsesurg.study.masks import IGNORE

WIDEST = 480  # pixels at which the flow is estimated


def carry(change: np.ndarray, greys: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Follow `change` (class ids, or IGNORE) by optical flow through the pictures."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    size = np.array(change.shape[::-1])
    places = np.dstack(np.meshgrid(*map(np.arange, size)))
    for earlier, later in pairwise(greys):
        back = cv2.resize(flow.calc(later, earlier, None), size) * size / later.shape[::-1]
        sources = (places + back).astype(np.float32)
        change = cv2.remap(change, sources, None, cv2.INTER_NEAREST, borderValue=IGNORE)
        yield change


def grey(picture: np.ndarray) -> np.ndarray:
    """A picture as `carry` wants it."""
    scale = min(1, WIDEST / picture.shape[1])
    small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
