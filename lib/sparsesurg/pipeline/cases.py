"""durations.csv and review.csv: how long each case's phases took, and whether to trust that."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from sparsesurg.files import csv_text, save
from sparsesurg.study.exports import named_segments
from sparsesurg.study.video import Video

LOW_CONFIDENCE = 0.7  # a timeline's mean, below which somebody should look at it
TABLES = ("durations.csv", "review.csv")
DURATIONS = ["video", "phase", "seconds", "low", "high"]
REVIEW = ["video", "unfamiliar", "confidence", "reason"]


@dataclass(frozen=True)
class Case:
    """One video's timeline, with our doubts about it."""

    video: Video
    frames: np.ndarray
    probs: Tensor  # (T, C)
    names: Sequence[str]
    intervals: Tensor | None = None  # (C, 2): the 90% interval of each class's seconds
    unfamiliar: bool = False
    disputed_clicks: int = 0

    @property
    def segments(self) -> pd.DataFrame:
        """start, end (in seconds), label."""
        labels = self.probs.argmax(1).cpu().numpy()
        runs = named_segments(self.video, self.frames, labels, self.names)
        return pd.DataFrame(runs, columns=["start", "end", "label"])

    @property
    def durations(self) -> pd.DataFrame:
        """A row for each class: the seconds in its segments, and an interval that holds them."""
        runs, names = self.segments, list(dict.fromkeys(self.names))
        seconds = (runs.end - runs.start).groupby(runs.label).sum().reindex(names, fill_value=0.0)
        ends = np.full((len(self.names), 2), np.nan)
        if self.intervals is not None:
            ends = self.intervals.cpu().double().numpy()
        low, high = (
            pd.DataFrame(ends).groupby(list(self.names)).sum(min_count=1).loc[names].T.values
        )
        columns = [self.video.name, names, seconds, np.minimum(low, seconds)]
        table = dict(zip(DURATIONS, [*columns, np.maximum(high, seconds)], strict=True))
        return pd.DataFrame(table).reset_index(drop=True)

    @property
    def confidence(self) -> float:
        """The mean over the frames."""
        return float(self.probs.amax(1).mean())

    @property
    def reason(self) -> str:
        """Why a person should review it; empty if nothing says so."""
        reasons = {
            "unlike the training videos": self.unfamiliar,
            "low confidence": self.confidence < LOW_CONFIDENCE,
            "the pictures contradict a click": self.disputed_clicks > 0,
        }
        return "; ".join(reason for reason, holds in reasons.items() if holds)


def write_cases(out: Path, cases: Sequence[Case]) -> pd.DataFrame:
    """Write both tables, and give the review."""
    durations = [case.durations for case in cases] or [pd.DataFrame(columns=DURATIONS)]
    save(out / "durations.csv", csv_text(pd.concat(durations).round(1)))
    rows = [(case.video.name, case.unfamiliar, case.confidence, case.reason) for case in cases]
    review = pd.DataFrame(rows, columns=REVIEW).round(3)
    save(out / "review.csv", csv_text(review))
    return review
