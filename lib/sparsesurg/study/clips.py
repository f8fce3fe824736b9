"""Short clips of a video, each with the tools that appear in it."""

from dataclasses import dataclass

import numpy as np

from sparsesurg.study.container import INSTANT
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED, presence
from sparsesurg.study.masks import mask_files
from sparsesurg.study.video import Video


@dataclass(frozen=True, eq=False)
class Clip:
    """Consecutive sampled frames."""

    video: Video
    frames: np.ndarray  # (T,)
    presence: np.ndarray  # (T, tools): 1, 0 or UNLABELLED
    masked: np.ndarray  # the positions in `frames` that have a mask

    @property
    def key(self) -> tuple[Video, int]:
        """Its video and first frame."""
        return self.video, int(self.frames[0])

    @property
    def tools(self) -> np.ndarray:
        """(tools,): 1 if any frame shows the tool, 0 if those annotated don't, or UNLABELLED."""
        return self.presence.max(0, initial=UNLABELLED)


def cut_clips(
    study: Study, video: Video, frames: np.ndarray, length: int, rate: float
) -> list[Clip]:
    """Cover the frames with clips that hold at most `length` and last at most length / rate."""
    times, labels = video.time_of(frames), presence(study, video, frames)
    masked = np.isin(frames, list(mask_files(study, video)))
    clips, start = [], 0
    while start < len(frames):
        end = min(
            start + length, int(np.searchsorted(times, times[start] + length / rate - INSTANT))
        )
        span = slice(start, max(end, start + 1))
        clips.append(Clip(video, frames[span], labels[span], np.flatnonzero(masked[span])))
        start = span.stop
    return clips
