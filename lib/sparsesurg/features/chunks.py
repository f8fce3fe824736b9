"""One pass over a video, which gives what both the encoder and optical flow read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sparsesurg.features.motion import SIDE, frame_grid, recent
from sparsesurg.study.border import find_crop
from sparsesurg.study.video import Video

CHUNK = 32  # frames per file, which is also the most that an interruption loses
Decode = Callable[[Video, Sequence[int]], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Chunk:
    """Some frames of a video, cropped to the scene."""

    video: Video
    squares: dict[int, np.ndarray]  # by frame, (S, S, 3) for the encoder
    windows: dict[int, np.ndarray]  # by frame, the frames that give its motion
    thumbnails: dict[int, np.ndarray]  # of those frames

    def motion(self) -> np.ndarray:
        """The `frame_grid` of each of `windows`."""
        return np.stack(
            [
                frame_grid([self.thumbnails[n] for n in window], self.video.time_of(window))
                for window in self.windows.values()
            ]
        )


@dataclass(frozen=True)
class Pass:
    """The frames of a video that need a square for the encoder, and those that need motion."""

    video: Video
    encoded: set[int]
    moving: set[int]

    @property
    def frames(self) -> list[int]:
        """All of them, in order."""
        return sorted(self.encoded | self.moving)

    def split(self) -> Iterator[Pass]:
        """Shorter passes that start at different key frames, so none repeats another's decoding."""
        frames, cuts = self.frames, [0]
        groups = self.video.keyframes.searchsorted(frames, "right")
        for position in np.flatnonzero(np.diff(groups)) + 1:
            if position >= cuts[-1] + CHUNK:
                cuts.append(int(position))
        for start, stop in pairwise([*cuts, len(frames)]):
            part = set(frames[start:stop])
            yield Pass(self.video, self.encoded & part, self.moving & part)

    def chunks(self, size: int, decode: Decode = Video.read) -> Iterator[Chunk]:
        """Decode what they read, once."""
        video, frames = self.video, self.frames
        windows = {
            frame: video.frames[recent(video.times, int(video.frames.searchsorted(frame)))]
            for frame in self.moving
        }
        in_windows = {int(frame) for window in windows.values() for frame in window}
        needed, crop = sorted(self.encoded | in_windows), find_crop(video)
        pictures, thumbnails = zip(needed, decode(video, needed), strict=True), {}
        for start in range(0, len(frames), CHUNK):
            group, squares = frames[start : start + CHUNK], {}
            for frame, picture in pictures:
                if frame in self.encoded:
                    squares[frame] = crop.cut(picture, size)
                if frame in in_windows:
                    thumbnails[frame] = crop.cut(picture, SIDE)
                if frame == group[-1]:
                    break
            yield Chunk(video, squares, {n: windows[n] for n in group if n in windows}, thumbnails)
            earliest = video.frames[recent(video.times, int(video.frames.searchsorted(frame)))[0]]
            thumbnails = {n: thumbnails[n] for n in thumbnails if n >= earliest}
