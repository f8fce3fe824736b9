"""Which frames the encoder sees."""

import numpy as np

from sparsesurg.study.folder import Study
from sparsesurg.study.labels import read_clicks
from sparsesurg.study.masks import mask_files
from sparsesurg.study.regions import read_regions
from sparsesurg.study.video import Video

SLOW, QUICK, QUICKEST = 1.0, 2.5, 5.0  # frames a second
SHORT_VIDEO = 600  # seconds; a shorter one shows a task and its gestures, not an operation
SHORT_SEGMENT = 10  # seconds


def timeline_rate(study: Study) -> float:
    """Frames a second for timelines, from the training videos' lengths and clicks.

    One is enough for operations. Short videos and short segments get 2.5, and where two clicks
    of different phases would still share a frame, 5.
    """
    whole = [video for video in study.videos if video.whole] or study.videos
    videos = [video for video in whole if video.split != "test"] or whole
    gaps = np.concatenate([_click_gaps(study, video) for video in videos])
    closest = gaps.min(initial=np.inf)
    if closest < 1 / QUICK:
        return QUICKEST
    short_videos = np.median([np.ptp(video.times) for video in videos]) < SHORT_VIDEO
    short_segments = len(gaps) > 0 and np.median(gaps) < SHORT_SEGMENT
    return QUICK if short_videos or short_segments or closest < 1 / SLOW else SLOW


def working_frames(study: Study, video: Video, rate: float) -> np.ndarray:
    """The regular sample, plus every frame on which somebody drew."""
    drawn = [*mask_files(study, video), *read_regions(study, video)]
    return np.union1d(video.sample(rate), np.array(drawn, int))


def _click_gaps(study: Study, video: Video) -> np.ndarray:
    """The seconds between neighbouring clicks that name different phases."""
    clicks = [] if video.split == "test" else sorted(read_clicks(study, video))
    times, phases = np.array(clicks).reshape(-1, 2).T
    return np.diff(times)[np.diff(phases) != 0]
