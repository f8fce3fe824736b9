"""A long operation is read about every ten seconds, and then closely where its timeline changes.

Most of the cost of a recording is decoding it, and a phase lasts minutes. So the first reading
takes only the pictures just after key frames, which are reached without decoding any others.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from sparsesurg.features.motion import LAGS
from sparsesurg.features.recording import Recording
from sparsesurg.inference.result import Result
from sparsesurg.pipeline.features import Features
from sparsesurg.speed.gpu import send
from sparsesurg.study.container import INSTANT
from sparsesurg.study.sampling import SHORT_VIDEO, SLOW
from sparsesurg.study.video import Video

GAP = 7.5  # seconds between skimmed frames, at the least; there are never twice as many


def can_skim(video: Video, sample_rate: float) -> bool:
    """Whether it is a long video file, and the model's segments are not brief gestures."""
    is_file = not (video.images or video.precomputed)
    return is_file and 1 / GAP < sample_rate <= SLOW and video.times[-1] > SHORT_VIDEO


def skimmed_frames(video: Video) -> np.ndarray:
    """The first frame, and others whose motion is measured from a key frame, if one is near."""
    cheap, times = np.append(video.time_of(video.keyframes) + LAGS[0], np.inf), [0.0]
    while times[-1] + GAP <= video.times[-1]:
        following = cheap[cheap.searchsorted(times[-1] + GAP)]
        times.append(following if following <= times[-1] + 2 * GAP else times[-1] + GAP)
    return np.unique(video.times.searchsorted(np.array(times) - INSTANT).clip(0, video.frames[-1]))


@dataclass
class SkimmedFeatures(Features):
    """Of one video. A frame that is not looked at takes the features of the last one that is."""

    _seen: np.ndarray | None = field(default=None, init=False)

    def recording(self, video: Video, frames: np.ndarray) -> Recording:
        if self._seen is None:
            self._seen = skimmed_frames(video)
        rows = send(self._seen.searchsorted(frames, "right") - 1, self.device)
        times = send(video.time_of(frames).astype(np.float32), self.device)
        return replace(super().recording(video, self._seen)[rows], times=times)

    def look_closer(self, result: Result) -> bool:
        """Also look at each frame of the gaps in which a label changes. False if there is none."""
        if self._seen is None:
            return False
        changes = np.zeros(len(result.frames), bool)  # between a frame and the next
        for timeline in result.timelines.values():
            changes[:-1] |= np.diff(timeline.probs.argmax(1).cpu().numpy()) != 0
        gaps = self._seen.searchsorted(result.frames, "right")
        self._seen = np.union1d(self._seen, result.frames[np.isin(gaps, gaps[changes])])
        return bool(changes.any())
