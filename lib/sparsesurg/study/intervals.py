"""Key frames, and the intervals between them that are to be filled in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sparsesurg.study.video import Video

BATCH = 30  # the most target frames in an `Interval`


@dataclass(frozen=True)
class KeyFrame:
    """An annotated frame."""

    frame: int
    picture: np.ndarray  # (H, W, 3), RGB
    mask: np.ndarray  # (H, W) class ids


@dataclass(frozen=True)
class Interval:
    """A few target frames that share their neighbouring keys."""

    frames: list[int]
    pictures: list[np.ndarray]
    keys: list[KeyFrame]  # the key before and the key after; outside the outer keys, just one

    @property
    def distances(self) -> np.ndarray:
        """(targets, keys), in frames."""
        return np.abs(np.subtract.outer(self.frames, [key.frame for key in self.keys]))

    @property
    def nearest(self) -> list[KeyFrame]:
        """Each target's nearest key; the earlier on a tie."""
        return [self.keys[side] for side in self.distances.argmin(1)]


def thin(frames: Iterable[int], spacing: int) -> list[int]:
    """The first frame, and each next one that is `spacing` or more after the last one kept.

    >>> thin([3, 10, 33, 40, 63], 30)
    [3, 33, 63]
    """
    kept: list[int] = []
    for frame in frames:
        if not kept or frame - kept[-1] >= spacing:
            kept.append(frame)
    return kept


def intervals(
    keys: Iterable[KeyFrame], targets: Iterable[tuple[int, np.ndarray]]
) -> Iterator[Interval]:
    """Group (frame, picture) targets by the keys around them. Both come in rising order.

    Two keys are held at a time. A target that is itself a key is left out.
    """
    upcoming = iter(keys)
    before, after = None, next(upcoming, None)
    batch: dict[int, np.ndarray] = {}

    def interval() -> Interval:
        return Interval(list(batch), list(batch.values()), [k for k in (before, after) if k])

    for frame, picture in targets:
        if batch and (len(batch) == BATCH or (after and after.frame < frame)):
            yield interval()
            batch.clear()
        while after and after.frame < frame:
            before, after = after, next(upcoming, None)
        if not (after and after.frame == frame):
            batch[frame] = picture
    if batch:
        yield interval()


def read_keys(
    video: Video, keys: Sequence[int], mask_of: Callable[[int], np.ndarray]
) -> Iterator[KeyFrame]:
    """Some frames' pictures and masks, one at a time."""
    for frame, picture in zip(keys, video.read(keys), strict=True):
        yield KeyFrame(frame, picture, mask_of(frame))


def read_intervals(
    video: Video, keys: Sequence[int], targets: Iterable[int], mask_of: Callable[[int], np.ndarray]
) -> Iterator[Interval]:
    """A video's `intervals`, for which only the keys next to a target are read."""
    frames = np.setdiff1d(list(targets), keys).astype(int).tolist()
    after = np.searchsorted(keys, frames)
    needed = [keys[i] for i in np.union1d(after - 1, after) if 0 <= i < len(keys)]
    pictures = zip(frames, video.read(frames), strict=True)
    return intervals(read_keys(video, needed, mask_of), pictures)
