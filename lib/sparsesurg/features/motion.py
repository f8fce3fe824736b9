"""How things move in a frame, which the encoder's vectors leave out.

A frame is described from itself and from earlier frames only, so this also serves live.
"""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from sparsesurg.kernels.following import fast_dis
from sparsesurg.study.container import INSTANT

SIDE = 128  # pixels of the square on which flow is measured
CELLS = 8  # along each side of the grid
DIRECTIONS = 4
LAGS = np.array([0.4, 0.2, 0.0])  # seconds before a frame, of the pictures that give its motion
LONGEST_GAP = 1.5  # seconds; between pictures further apart, flow means nothing


def recent(times: np.ndarray, position: int) -> np.ndarray:
    """The positions, in rising `times`, of the pictures that describe one. It is the last.

    >>> recent(np.arange(30) / 10, 20), recent(np.array([0.0, 4, 8]), 2)
    (array([16, 18, 20]), array([2]))
    """
    on_screen = times.searchsorted(times[position] - LAGS + INSTANT).clip(1, position + 1) - 1
    return np.unique(on_screen[times[position] - times[on_screen] <= LONGEST_GAP])


def frame_grid(squares: Sequence[np.ndarray], times: np.ndarray) -> np.ndarray:
    """(CELLS, CELLS, 4) for the last of the `recent` (SIDE, SIDE, 3) pictures.

    A cell has its speeds to the right, down, left and up in pixels a second, by dense inverse
    search optical flow.
    """
    greys = [cv2.cvtColor(square, cv2.COLOR_RGB2GRAY) for square in squares]
    dis = fast_dis()
    speeds = np.zeros((CELLS, CELLS, DIRECTIONS), np.float32)
    for before, after in pairwise(greys):
        flow = dis.calc(before, after, None)
        directed = np.dstack([flow, -flow]).clip(0) / np.float32(np.ptp(times))
        speeds += cv2.resize(directed, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    return speeds.astype(np.float16)
