"""The endoscope's black border: find it, cut it off, and put results back."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from sparsesurg.study.video import Video

DARK = 20  # the brightest channel of a border pixel, out of 255
LIT_SHARE = 0.15  # of a row or column; less than this is an overlay's text, not the scene
HALVED_FROM = 520  # pixels a side; halving is ten times as quick as any other shrinking


def resize(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resample an (H, W, C) array, averaging where it shrinks."""
    shrinks = height * width < picture.shape[0] * picture.shape[1]
    if shrinks and picture.ndim == 3 and picture.shape[2] > 4:  # the most that OpenCV averages
        return np.dstack([resize(plane, height, width) for plane in np.moveaxis(picture, 2, 0)])
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    return cv2.resize(picture, (width, height), interpolation=method).reshape(height, width, -1)


@dataclass(frozen=True)
class Crop:
    """The part of a frame that shows the scene."""

    rows: slice
    columns: slice
    size: tuple[int, int]  # of the whole frame

    def cut(self, picture: np.ndarray, side: int) -> np.ndarray:
        """The scene in an (H, W, C) frame, stretched to a square."""
        scene = picture[self.rows, self.columns]
        while scene.shape[2:] == (3,) and min(scene.shape[:2]) >= max(HALVED_FROM, 2 * side):
            height, width = scene.shape[0] // 2, scene.shape[1] // 2
            scene = resize(scene[: 2 * height, : 2 * width], height, width)
        return resize(scene, side, side)

    def restore(self, scores: np.ndarray) -> np.ndarray:
        """(C, h, w) scores over the scene, as (C, H, W) over the source frame; 0 on the border."""
        whole = np.zeros((len(scores), *self.size), np.float32)
        for plane, score in zip(whole[:, self.rows, self.columns], scores, strict=True):
            plane[:] = resize(score, *plane.shape)[..., 0]
        return whole

    def restore_boxes(self, boxes: np.ndarray) -> np.ndarray:
        """(..., 4) corners as fractions of the scene, as pixels of the source frame."""
        low = np.array([self.columns.start, self.rows.start] * 2)
        high = np.array([self.columns.stop, self.rows.stop] * 2)
        return low + boxes * (high - low)


def lit_pixels(pictures: Iterable[np.ndarray]) -> np.ndarray:
    """(H, W): whether each pixel is lit in at least a quarter of some pictures."""
    lit = [cv2.inRange(picture, (0,) * 3, (DARK,) * 3) == 0 for picture in pictures]
    return np.greater_equal(np.sum(lit, 0, np.uint16), max(len(lit) / 4, 1))


def crop_of(pictures: Iterable[np.ndarray]) -> Crop:
    """The box around what is lit in at least a quarter of some pictures."""
    scene = lit_pixels(pictures)
    rows, columns = (np.flatnonzero(scene.mean(axis) > LIT_SHARE) for axis in (1, 0))
    if len(rows) < len(scene) / 4 or len(columns) < len(scene.T) / 4:  # dark throughout
        rows, columns = map(np.arange, scene.shape)
    return Crop(slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1), scene.shape)


@cache
def find_crop(video: Video) -> Crop:
    """The crop of a whole video."""
    return crop_of(resize(picture, *video.size) for picture in video.glimpses(16, quickly=True))
