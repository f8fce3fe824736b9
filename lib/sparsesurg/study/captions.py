"""Captions: described stretches of a video."""

import json
from dataclasses import dataclass

import numpy as np

from sparsesurg.errors import InputError
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import OVERRUN
from sparsesurg.study.tables import read_text, seconds
from sparsesurg.study.video import INSTANT, Video


@dataclass(frozen=True, order=True)
class Caption:
    """What is seen from `start` until just before `end`, in seconds."""

    start: float
    end: float
    text: str


def read_captions(study: Study, video: Video) -> list[Caption]:
    """A video's caption file, in order, without empty or repeated segments."""
    if (path := study.labels["captions"].get(video)) is None:
        return []
    try:
        captions = {
            Caption(
                seconds(str(segment["start_sec"]).strip()),
                seconds(str(segment["end_sec"]).strip()),
                (segment["text" if "text" in segment else "description"] or "").strip(),
            )
            for segment in json.loads(read_text(path))["segments"]
        }
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} should be JSON with 'segments', each with start_sec, end_sec and "
            f"description ({type(error).__name__}: {error})."
        ) from error
    if any(caption.start > video.times[-1] + OVERRUN for caption in captions):
        raise InputError(f"{path} goes on after '{video.name}' ends. Give its times in seconds.")
    return sorted(c for c in captions if c.text and c.end > c.start)


def caption_at(captions: list[Caption], times: np.ndarray) -> np.ndarray:
    """For each time, the latest caption that contains it; in a gap, the one before."""
    starts = np.array([caption.start for caption in captions])
    chosen = (np.searchsorted(starts, times + INSTANT) - 1).clip(0)
    for index, caption in enumerate(captions):
        chosen[slice(*np.searchsorted(times + INSTANT, (caption.start, caption.end)))] = index
    return chosen
