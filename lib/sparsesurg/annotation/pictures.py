"""The pictures that an editor shows, decoded before they are asked for."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from sparsesurg.study.video import Video

WIDEST = 960  # pixels that a picture is sent at
AROUND = 12  # steps that are kept ready on either side
KEPT = 600  # pictures


@dataclass(eq=False)
class Reader:
    """A decoder that is left open, since starting one can cost ten seconds of video."""

    frames: np.ndarray
    position: int  # of its next picture
    pictures: Iterator[np.ndarray]


class Pictures:
    """JPEGs of frames. One thread does all the decoding, and drops what is no longer wanted."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Video, int], bytes] = {}
        self._readers: list[Reader] = []  # usually one ahead of the person, and one behind
        self._worker, self._turn = ThreadPoolExecutor(1), 0

    def get(self, video: Video, frames: np.ndarray, position: int) -> bytes:
        """The picture of `frames[position]`."""
        self._turn += 1
        picture = self._kept.get((video, frames[position]))
        picture = picture or self._worker.submit(self._decode, video, frames, position).result()
        self._worker.submit(self._prepare, video, frames, position, self._turn)
        return picture

    def _prepare(self, video: Video, frames: np.ndarray, position: int, turn: int) -> None:
        ahead = range(position + 1, min(position + AROUND, len(frames)))
        behind = range(max(0, position // AROUND - 1) * AROUND, position)  # in whole blocks
        for near in (*ahead, *behind):
            if turn == self._turn and (video, frames[near]) not in self._kept:
                self._decode(video, frames, near)

    def _decode(self, video: Video, frames: np.ndarray, position: int) -> bytes:
        if picture := self._kept.get((video, frames[position])):
            return picture
        fitting = (r for r in self._readers if r.frames is frames and r.position == position)
        reader = next(fitting, None) or Reader(frames, position, video.read(frames[position:]))
        self._readers = [other for other in self._readers if other is not reader][-1:]
        picture = self._kept[video, frames[position]] = _jpeg(next(reader.pictures))
        reader.position += 1
        self._readers.append(reader)  # only now, so that one that failed is not used again
        if len(self._kept) > KEPT:
            del self._kept[next(iter(self._kept))]
        return picture


def _jpeg(picture: np.ndarray) -> bytes:
    scale = min(1, WIDEST / picture.shape[1])
    small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR))[1].tobytes()
