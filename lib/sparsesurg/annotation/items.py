"""What an editor lists: whole videos, and the clips of rounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparsesurg.annotation.rounds import Round
from sparsesurg.study.video import Video


@dataclass(frozen=True, eq=False)
class Item:
    """An `index` is a position in `frames`. The video is not touched until those are needed."""

    name: str
    video: Video
    rate: float
    clip: list[int] | None = None  # the frames that a round asked for
    round: Round | None = None

    @cached_property
    def frames(self) -> np.ndarray:
        """Every frame of the source video that the item spans."""
        frames = self.video.frames
        return frames[(frames >= self.clip[0]) & (frames <= self.clip[-1])] if self.clip else frames

    @cached_property
    def times(self) -> np.ndarray:
        """When each of them is shown."""
        return self.video.time_of(self.frames)

    @cached_property
    def steps(self) -> np.ndarray:
        """The indexes that the arrow keys go through."""
        return self.frames.searchsorted(self.clip or self.video.sample(self.rate))

    @cached_property
    def keyframes(self) -> np.ndarray:
        """The indexes that are quick to decode."""
        return self.indexes(self.video.keyframes)

    def indexes(self, frames: Sequence[int] | np.ndarray) -> np.ndarray:
        """Of those of some frames that the item has."""
        return np.flatnonzero(np.isin(self.frames, np.array(frames, int)))

    def step_at(self, index: int) -> range:
        """From the last step at or before an index, up to the next."""
        edges = np.append(self.steps, len(self.frames))
        after = edges.searchsorted(index, "right")
        return range(edges[after - 1], edges[after])

    def nearest_step(self, indexes: np.ndarray | int) -> np.ndarray:
        """The position in `steps` at which a run would see something on these frames."""
        return self.video.nearest(self.times[indexes], self.frames[self.steps])
