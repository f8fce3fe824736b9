"""What a model thinks of a video, and which of its questions a person has yet to answer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.annotation.items import Item
from sparsesurg.files import csv_text, save
from sparsesurg.pipeline.links import read_suggestions
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED, timeline_in
from sparsesurg.study.tables import count, read_table
from sparsesurg.study.video import Video

CONFIRMED = "confirmed_clicks.csv"
NEAR = 0.005  # the share of a video within which a click answers a suggestion
Advice = tuple[int, str]  # an index, and `click`, `check` or `conflict`


@dataclass(frozen=True)
class Opinion:
    """Arrays have a row for each of the video's frames."""

    phases: np.ndarray
    advice: Sequence[Advice] = ()
    confidence: np.ndarray | None = None
    clicked: Collection[int] = ()  # the clicks that it knew of, which answer nothing


def read_opinion(study: Study, video: Video, run: Path | None, adviser: Path | None) -> Opinion:
    """The timeline of a `timestamps` run, and the suggestions of that or of a `tasot` run."""
    phases = np.full(len(video.frames), UNLABELLED)
    if run and (path := run / "timelines" / "phases" / f"{video.name}.csv").is_file():
        phases = timeline_in(path, study, video, video.frames)
    return Opinion(phases, read_suggestions(adviser, video, video.frames) if adviser else ())


def conflicts(clicks: np.ndarray, timeline: np.ndarray) -> list[int]:
    """The clicks that lie in another phase of a timeline."""
    both = (clicks != UNLABELLED) & (timeline != UNLABELLED)
    return np.flatnonzero(both & (clicks != timeline)).tolist()


def unanswered(item: Item, opinion: Opinion, clicks: np.ndarray, state: Path) -> list[Advice]:
    """A new click answers the nearest suggestion; removing or confirming one answers a dispute."""
    clicked = np.flatnonzero(clicks != UNLABELLED)
    asked = np.array([index for index, kind in opinion.advice if kind == "click"], int)
    half_step = np.diff(item.steps).max(initial=1) / 2
    reach = max(NEAR * len(item.frames), half_step)
    answered = set()
    for index in np.setdiff1d(clicked, list(opinion.clicked)):
        if len(asked) and (distances := np.abs(asked - index)).min() <= reach:
            answered.add(asked[distances.argmin()])
    checks = np.array([index for index, kind in opinion.advice if kind == "check"], int)
    gaps = np.abs(np.subtract.outer(clicked, checks))
    disputed = clicked[(gaps <= half_step).any(1)]
    confirmed = _confirmed(state)
    return [(int(index), "click") for index in asked if index not in answered] + [
        (int(index), "check")
        for index in disputed
        if (item.video.name, item.frames[index]) not in confirmed
    ]


def confirm(state: Path, video: Video, frame: int) -> None:
    """Remember that a person stands by a disputed click, so that it is not raised again."""
    rows = sorted(_confirmed(state) | {(video.name, frame)})
    save(state / CONFIRMED, csv_text(pd.DataFrame(rows, columns=["video", "frame"])))


def _confirmed(state: Path) -> set[tuple[str, int]]:
    if not (state / CONFIRMED).is_file():
        return set()
    table = read_table(state / CONFIRMED, ("video", "frame"))
    return set(zip(table.column("video", str), table.column("frame", count), strict=True))
