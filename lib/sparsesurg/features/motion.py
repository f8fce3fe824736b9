"""How things move in a frame, which the encoder's vectors leave out.

A frame is described from itself and from earlier frames only, so this also serves live.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from sparsesurg.study.border import find_crop
from sparsesurg.study.container import INSTANT
from sparsesurg.study.video import Video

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
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dis.setFinestScale(1)
    speeds = np.zeros((CELLS, CELLS, DIRECTIONS), np.float32)
    for before, after in pairwise(greys):
        flow = dis.calc(before, after, None)
        directed = np.dstack([flow, -flow]).clip(0) / np.float32(np.ptp(times))
        speeds += cv2.resize(directed, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
    return speeds.astype(np.float16)


def video_grids(video: Video, frames: Sequence[int]) -> Iterator[np.ndarray]:
    """`frame_grid` of each of a video's rising frame numbers, in a single pass."""
    windows = [recent(video.times, position) for position in video.frames.searchsorted(frames)]
    needed = np.unique(np.concatenate(windows))
    pictures = zip(needed, video.read(video.frames[needed]), strict=True)
    squares: dict[int, np.ndarray] = {}
    for window in windows:
        while window[-1] not in squares:
            position, picture = next(pictures)
            squares[position] = find_crop(video).cut(picture, SIDE)
        yield frame_grid([squares[position] for position in window], video.times[window])
        squares = {position: squares[position] for position in squares if position >= window[0]}
