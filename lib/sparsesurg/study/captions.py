"""Captions: described stretches of a video."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sparsesurg.errors import InputError
from sparsesurg.study.clocks import OVERRUN
from sparsesurg.study.folder import Study
from sparsesurg.study.tables import read_text, seconds
from sparsesurg.study.video import INSTANT, Video

WINDOW = 300  # seconds that a captioner sees at once
STALE = 60  # seconds of a gap that the caption beside it may cover


@dataclass(frozen=True, order=True)
class Caption:
    """What is seen from `start` until just before `end`, in seconds."""

    start: float
    end: float
    text: str


def parse_segment(segment: dict[str, Any]) -> Caption:
    """One JSON segment. It may call its description `text`."""
    start, end = (str(segment[name]).strip() for name in ("start_sec", "end_sec"))
    text = segment["description" if "description" in segment else "text"] or ""
    return Caption(
        0 if start.startswith("-") else seconds(start), seconds(end), " ".join(text.split())
    )


def read_captions(study: Study, video: Video) -> list[Caption]:
    """A video's caption file, in order, without empty or repeated segments."""
    if (path := study.labels["captions"].get(video)) is None:
        return []
    try:
        captions = set(map(parse_segment, json.loads(read_text(path))["segments"]))
    except (KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} should be JSON with 'segments', each with start_sec, end_sec and "
            f"description ({type(error).__name__}: {error})."
        ) from error
    if any(caption.start > video.times[-1] + OVERRUN for caption in captions):
        raise InputError(f"{path} goes on after '{video.name}' ends. Give its times in seconds.")
    return sorted(c for c in captions if c.text and c.end > c.start)


def write_captions(folder: Path, video: Video, captions: list[Caption]) -> None:
    """A caption file that a study can take as it is."""
    segments = [
        {"start_sec": round(c.start), "end_sec": round(c.end), "description": c.text}
        for c in captions
    ]
    file = {"video_id": video.name, "fps": 1, "segments": segments}
    folder.mkdir(exist_ok=True)
    (folder / f"{video.name}.json").write_text(json.dumps(file, indent=1) + "\n")


def caption_at(captions: list[Caption], times: np.ndarray) -> list[str]:
    """For each time, the latest caption that contains it; in a short gap, the one before.

    A window that nobody captioned, and the far end of a long gap, get "" and not a stale text.
    """
    times, texts = times + INSTANT, np.full(len(times), "", object)
    for caption in captions[:1]:
        early = max(caption.start - STALE, caption.start // WINDOW * WINDOW)
        texts[slice(*times.searchsorted((early, caption.start)))] = caption.text
    for caption in sorted(captions, key=lambda caption: caption.end):
        lasts = min(caption.end + STALE, math.ceil(caption.end / WINDOW) * WINDOW)
        texts[slice(*times.searchsorted((caption.end, lasts)))] = caption.text
    for caption in captions:
        texts[slice(*times.searchsorted((caption.start, caption.end)))] = caption.text
    return texts.tolist()
