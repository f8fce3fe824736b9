"""Pictures as they arrive, cropped and described without a look at any later one."""

from collections import deque

import numpy as np

from sparsesurg.features.motion import LAGS, SIDE, frame_grid, recent
from sparsesurg.study.border import Crop, crop_of

GLIMPSES = 16  # the most pictures from which the crop is found
GLIMPSE_SIDE = 256  # pixels; of a larger picture, only every few are looked at


class Camera:
    """Keeps the last moments, for motion, and a thinning sample of the past, for the crop."""

    def __init__(self) -> None:
        self._latest = deque[tuple[float, np.ndarray]]()
        self._glimpses: list[np.ndarray] = []
        self._described, self._spacing = 0, 1

    def see(self, picture: np.ndarray, time: float) -> None:
        """Take the next (H, W, 3) picture. One of another size starts the crop afresh."""
        if self._latest and picture.shape != self._latest[-1][1].shape:
            self._latest.clear()
            self._glimpses, self._described, self._spacing = [], 0, 1
        self._latest.append((time, picture))
        while len(self._latest) > 1 and self._latest[1][0] < time - LAGS[0]:
            self._latest.popleft()

    def square(self, side: int) -> np.ndarray:
        """The last picture, as the encoder reads it. It may move the crop."""
        _, picture = self._latest[-1]
        if self._described % self._spacing == 0:
            step = max(1, min(picture.shape[:2]) // GLIMPSE_SIDE)
            self._glimpses.append(np.ascontiguousarray(picture[::step, ::step]))
            if len(self._glimpses) > GLIMPSES:
                self._glimpses, self._spacing = self._glimpses[::2], 2 * self._spacing
            self._crop = _enlarged(crop_of(self._glimpses), step, picture.shape[:2])
        self._described += 1
        return self._crop.cut(picture, side)

    def motion(self) -> np.ndarray:
        """The last picture's `frame_grid`, in the crop of the last `square`."""
        times, pictures = zip(*self._latest, strict=True)
        window = recent(np.array(times), len(times) - 1)
        squares = [self._crop.cut(pictures[position], SIDE) for position in window]
        return frame_grid(squares, np.array(times)[window])


def _enlarged(crop: Crop, factor: int, size: tuple[int, int]) -> Crop:
    rows, columns = (slice(s.start * factor, s.stop * factor) for s in (crop.rows, crop.columns))
    return Crop(rows, columns, size)
