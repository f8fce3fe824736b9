"""The short clip that a video network reads around a frame."""

import numpy as np

from sparsesurg.study.video import Video


def clip_offsets(length: int, stride: float, causal: bool) -> np.ndarray:
    """Seconds from the frame. A causal clip ends at it, and any other is centred on it.

    >>> clip_offsets(4, 2.0, causal=True), clip_offsets(4, 2.0, causal=False)
    (array([-6., -4., -2.,  0.]), array([-4., -2.,  0.,  2.]))
    """
    first = 1 - length if causal else -(length // 2)
    return stride * np.arange(first, first + length)


def clip_around(video: Video, frame: int, offsets: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """The last of the `sampled` frames at each offset in seconds. At 0 is the frame itself."""
    moments = video.time_of(np.array(frame)) + offsets
    latest = video.time_of(sampled).searchsorted(moments + 1e-3) - 1
    return np.where(offsets == 0, frame, sampled[latest.clip(0)])
