"""Which frames look outside the body, judged without labels. docs/privacy.md has the method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import torch

from sparsesurg.features.appearance import Appearance, NoClip
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video

# Each limit is passed by under one frame in 100 from inside the body.
COLD = 0.6  # the share of a picture that lacks the colour of tissue
OUTWARD = -1.5  # CLIP's logit for the outside
NOVEL = 0.2  # the cosine distance from the recording's typical embedding
CUES = 3
MARGIN = 2.0  # seconds withheld on each side of a frame, for each cue that it sets off
SURVEY = 32  # frames from all over a recording, which show what is typical of it


@dataclass
class _Findings:
    """What this process has learned of a study."""

    suspect: dict[Video, float] = field(default_factory=dict)  # the share of each survey
    problem: str = ""


_findings = WeakKeyDictionary[Study, _Findings]()


def looks_outside(study: Study, video: Video, frames: np.ndarray) -> np.ndarray:
    """Whether each of any frames is near one that looks outside. Without CLIP, they all are."""
    if not _screens(study, video) or not len(frames):
        return np.zeros(len(frames), bool)
    findings, appearance = _findings.setdefault(study, _Findings()), Appearance(video)
    known, times = appearance.frames, video.time_of(frames)
    survey = known[np.unique(np.linspace(0, len(known) - 1, SURVEY).astype(int))]
    judged = np.union1d(survey, known[within(video.time_of(known), times, CUES * MARGIN)])
    try:
        cold, embeddings = appearance.read(judged)
        logits = embeddings @ appearance.outward()
    except NoClip as error:
        findings.problem = str(error)
        return np.ones(len(frames), bool)
    surveyed = np.isin(judged, survey)
    cues = count_cues(cold, logits, embeddings, surveyed)
    findings.suspect[video] = float((cues[surveyed] > 0).mean())
    near = [within(times, video.time_of(judged[cues == n]), n * MARGIN) for n in range(1, CUES + 1)]
    return np.any(near, 0)


def count_cues(
    cold: np.ndarray, logits: np.ndarray, embeddings: np.ndarray, surveyed: np.ndarray
) -> np.ndarray:
    """How many of three signs of the outside each frame shows: colour, CLIP and novelty."""
    cues = (cold > COLD).astype(int) + ~(logits <= OUTWARD)  # so that NaN counts
    inside = embeddings[surveyed & (cues == 0)]
    if not len(inside):
        return cues + 1
    typical = np.median(inside, 0)
    return cues + (1 - embeddings @ typical / np.linalg.norm(typical) > NOVEL)


def within(times: np.ndarray, events: np.ndarray, seconds: float) -> np.ndarray:
    """Whether each time is at most `seconds` from some event."""
    events = np.sort(events)
    return events.searchsorted(times - seconds) < events.searchsorted(times + seconds, "right")


def screening(
    study: Study, device: torch.device, video: Video, frames: Sequence[int]
) -> Iterator[np.ndarray]:
    """`video.read(frames)`, which prepares `looks_outside` in the same pass."""
    if not _screens(study, video) or not len(frames):
        return video.read(frames)
    try:
        return Appearance(video, device).decode(frames)
    except NoClip:  # `looks_outside` reports it
        return video.read(frames)


def notice(study: Study) -> str:
    """What the user must be told when few or no pictures were let through; otherwise empty."""
    findings = _findings.get(study, _Findings())
    path = study.layout.file("study.yaml")
    switch = f"add the line `detect_out_of_body: false` to {path}"
    if findings.problem:
        return (
            "Frames were withheld from figures and requests, because they could not be checked "
            f"for views outside the body. {findings.problem} If no frame can show a person, "
            f"{switch}."
        )
    seconds = [video.times[-1] - video.times[0] + 1 for video in findings.suspect]
    if seconds and np.average(list(findings.suspect.values()), weights=seconds) > 0.5:
        return (
            "Most frames of this study look outside the body, so they are withheld from figures, "
            f"films, exports and requests. If none can show a person, as in bench work, {switch}."
        )
    return ""


def _screens(study: Study, video: Video) -> bool:
    return study.detect_out_of_body and not video.precomputed
