"""The pictures that an editor shows. Any format plays, since the browser only ever gets JPEGs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sparsesurg.annotation.items import Item
from sparsesurg.study.video import Video

STILL, MOVING, THUMBNAIL = 1920, 960, 160  # the most pixels across
FEWEST_PER_SECOND, MOST_PER_SECOND = 0.75, 31  # pictures while playing
AHEAD = 8  # stills that are decoded before they are asked for
KEPT = 200  # stills


@dataclass(eq=False)
class Reader:
    """A decoder that is left open, since starting one can cost ten seconds of video."""

    video: Video
    frames: np.ndarray  # that are still to come
    pictures: Iterator[np.ndarray]


class Pictures:
    """For use by one thread."""

    def __init__(self) -> None:
        self._stills: dict[tuple[Video, int], bytes] = {}
        self._readers: list[Reader] = []  # usually one ahead of the person, and one behind

    def still(self, video: Video, frames: np.ndarray) -> bytes:
        """The first of some rising frames. The others are those that will probably follow."""
        key = video, int(frames[0])
        self._stills[key] = self._stills.pop(key, b"") or jpeg(self.read(video, frames), STILL)
        if len(self._stills) > KEPT:
            del self._stills[next(iter(self._stills))]
        return self._stills[key]

    def has(self, video: Video, frame: int) -> bool:
        """Whether a still is ready."""
        return (video, frame) in self._stills

    def read(self, video: Video, frames: np.ndarray) -> np.ndarray:
        """Decode the first of some rising frames, and stay ready for the others."""
        ready = (r for r in self._readers if r.video == video and frames[0] in r.frames[:AHEAD])
        reader = next(ready, None) or Reader(video, frames, video.read(frames))
        self._readers = [other for other in self._readers if other is not reader][-1:]
        passed = int(reader.frames.searchsorted(frames[0])) + 1
        for _ in range(passed):
            picture = next(reader.pictures)
        reader.frames = reader.frames[passed:]
        self._readers.append(reader)  # only now, so that one that failed is not used again
        return picture


def itinerary(item: Item, index: int, stride: str) -> tuple[np.ndarray, range]:
    """Rising indexes that include `index`, and the positions among them to have ready next.

    `stride` is how the person last moved: by `steps` or `frames`, and perhaps `back`.
    """
    by_frames = stride.startswith("frames")
    route = np.arange(len(item.frames)) if by_frames else np.union1d(item.steps, [index])
    here = int(route.searchsorted(index))
    if stride.endswith("back"):  # in whole blocks, since decoding only runs forwards
        return route, range(max(0, here // AHEAD - 1) * AHEAD, here)
    return route, range(here + 1, min(here + AHEAD, len(route)))


def played(item: Item, index: int, speed: float, skim: bool) -> np.ndarray:
    """The indexes to show after one. Skimming shows only key frames, unless they are too rare."""
    last, keys = len(item.frames) - 1, item.keyframes
    if index == last:
        return np.zeros(0, int)
    route, rate = np.arange(index + 1, last + 1), speed / np.median(np.diff(item.times[:100]))
    if skim and (key_rate := rate * len(keys) / len(item.frames)) >= FEWEST_PER_SECOND:
        route, rate = keys[keys > index], key_rate
    stride = int(np.ceil(rate / MOST_PER_SECOND))
    return np.union1d(route[stride - 1 :: stride], [last])


def thumbnails(item: Item, spans: Sequence[Sequence[int]]) -> list[bytes]:
    """A small picture from each rising (first, last) span: a key frame, if it has one."""
    indexes = []
    for first, last in spans:
        keys = item.keyframes[(item.keyframes >= first) & (item.keyframes <= last)]
        indexes.append(keys[len(keys) // 2] if len(keys) else (first + last) // 2)
    return [jpeg(picture, THUMBNAIL) for picture in item.video.read(item.frames[indexes])]


def jpeg(picture: np.ndarray, widest: int) -> bytes:
    """An RGB picture, shrunk if it is wider."""
    scale = min(1, widest / picture.shape[1])
    small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    quality = [cv2.IMWRITE_JPEG_QUALITY, 90]
    return cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), quality)[1].tobytes()
