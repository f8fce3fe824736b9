"""A video's clicks, timeline and tool presence, as layers with a row for each of its frames."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from sparsesurg.annotation.journal import Contents, content_of
from sparsesurg.files import csv_text
from sparsesurg.study import labels
from sparsesurg.study.editing import stored_rows
from sparsesurg.study.exports import change_list
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED, class_names
from sparsesurg.study.video import Video


@dataclass(frozen=True)
class Clicks:
    """The phase on each clicked frame, and UNLABELLED elsewhere."""

    name: ClassVar[str] = "clicks"
    study: Study
    video: Video

    def read(self) -> np.ndarray:
        return labels.clicks(self.study.refreshed("timestamps"), self.video, self.video.frames)

    def files(self, values: np.ndarray) -> Contents:
        rows, names = np.flatnonzero(values != UNLABELLED), class_names(self.study, "phase")
        table = pd.DataFrame({"frame": self.video.frames[rows], "time": self.video.times[rows]})
        table["phase"] = [names[phase] for phase in values[rows]]
        return stored_rows(self.study, self.video, "timestamps", table.round(3))


@dataclass(frozen=True)
class Timeline:
    """The draft, or else the saved timeline, or else the prediction. An edit makes a draft."""

    name: ClassVar[str] = "timeline"
    study: Study
    video: Video
    drafts: Path  # a timeline waits here, safe but unused, until it is approved
    prediction: np.ndarray

    @property
    def draft(self) -> Path:
        """Where the draft is, or would be."""
        return self.drafts / f"{self.video.name}.csv"

    def read(self) -> np.ndarray:
        return self.with_origin()[0]

    def with_origin(self) -> tuple[np.ndarray, str]:
        """The phases, and `draft`, `saved`, `predicted` or nothing."""
        study, video = self.study, self.video
        if self.draft.is_file():
            return labels.timeline_in(self.draft, study, video, video.frames), "draft"
        if (saved := _saved(study, video, "phases")).max() != UNLABELLED:
            return saved, "saved"
        return self.prediction.copy(), "predicted" if self.prediction.max() != UNLABELLED else ""

    def files(self, values: np.ndarray) -> Contents:
        return {self.draft: csv_text(self._table(values)).encode()}

    def _table(self, phases: np.ndarray) -> pd.DataFrame:
        return _changes(self.video, phases[:, None], class_names(self.study, "phase"), ["phase"])


class ApprovedTimeline(Timeline):
    """The same, but stored as the video's labels, in place of any draft."""

    def files(self, values: np.ndarray) -> Contents:
        table = self._table(values)
        return {**stored_rows(self.study, self.video, "phases", table), self.draft: None}


@dataclass(frozen=True)
class Presence:
    """(frames, tools): 1, 0 or UNLABELLED."""

    name: ClassVar[str] = "tools"
    study: Study
    video: Video

    def read(self) -> np.ndarray:
        return _saved(self.study, self.video, "tools")

    def files(self, values: np.ndarray) -> Contents:
        table = _changes(self.video, values, ["0", "1"], class_names(self.study, "tool"))
        return stored_rows(self.study, self.video, "tools", table)


def _saved(study: Study, video: Video, folder: str) -> np.ndarray:
    """Each frame's `phases` or `tools` as the disk has them now. A command asks many times."""
    path = study.refreshed(folder).labels[folder].get(video)
    content = content_of(path) if path else None
    values = _joined(study, video, folder, path, content)
    if path and content_of(path) != content:  # someone saved it while it was being read
        _joined.cache_clear()
    return values.copy()


@lru_cache(4)
def _joined(
    study: Study, video: Video, folder: str, _path: Path | None, _content: bytes | None
) -> np.ndarray:
    if folder == "tools":
        return labels.presence(study, video, video.frames).astype(np.int8)
    return labels.timeline(study, video, "phase", video.frames)


def _changes(
    video: Video, values: np.ndarray, words: list[str], columns: list[str]
) -> pd.DataFrame:
    table = change_list(video.frames, values, columns)
    table[columns] = np.array([*words, ""])[table[columns]]
    return table
