"""One video's clicks, timeline and tool presence, as a person edits them.

Every edit starts from the files as they are now, so two open editors can't erase each other's work.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.annotation.journal import Journal
from sparsesurg.errors import InputError
from sparsesurg.files import csv_text
from sparsesurg.study import labels
from sparsesurg.study.exports import change_list
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED, class_names
from sparsesurg.study.video import Video


@dataclass(frozen=True)
class Marks:
    """Arrays have a row for each of `video.frames`, or of `at`; `span` is a range of the former."""

    study: Study
    video: Video
    drafts: Path  # a timeline waits here, safe but unused, until it is approved
    journal: Journal

    def clicks(self) -> list[tuple[int, int]]:
        """The row and phase of each click."""
        marks = labels.read_clicks(self.study.refreshed("timestamps"), self.video)
        rows = self.video.nearest(np.array([time for time, _ in marks]), self.video.frames)
        return sorted({(int(row), phase) for row, (_, phase) in zip(rows, marks, strict=True)})

    def click(self, span: range, row: int, phase: int) -> None:
        """Replace the clicks in `span` by one at `row`, or by none if the phase is UNLABELLED."""
        kept = [click for click in self.clicks() if click[0] not in span]
        names, video = class_names(self.study, "phase"), self.video
        rows = [
            (video.frames[i], round(video.times[i], 3), names[c])
            for i, c in sorted(kept + [(row, phase)] * (phase != UNLABELLED))
        ]
        self.journal.write(
            self._as("timestamps", pd.DataFrame(rows, columns=["frame", "time", "phase"]))
        )

    def timeline(self, source: Path | None = None, at: np.ndarray | None = None) -> np.ndarray:
        """The phases in a table; by default the draft's, or else the approved ones."""
        study, video = self.study.refreshed("phases"), self.video
        frames = video.frames if at is None else at
        if source := source or self.drafted:
            return labels.timeline_in(source, study, video, frames)
        return labels.timeline(study, video, "phase", frames)

    @property
    def drafted(self) -> Path | None:
        """The draft, if there is one."""
        return self._draft if self._draft.is_file() else None

    def draft(self, phases: np.ndarray) -> None:
        """Keep a timeline that is still being corrected."""
        self.journal.write({self._draft: csv_text(self._phases(phases)).encode()})

    def approve(self, phases: np.ndarray) -> None:
        """Make a timeline the video's labels, in place of the draft."""
        if phases.max() == UNLABELLED:
            raise InputError("The timeline is empty, so there is nothing to save.")
        self.journal.write(self._as("phases", self._phases(phases)) | {self._draft: None})

    def presence(self, at: np.ndarray | None = None) -> np.ndarray:
        """(frames, tools): 1, 0 or UNLABELLED."""
        frames = self.video.frames if at is None else at
        return labels.presence(self.study.refreshed("tools"), self.video, frames)

    def mark_tools(self, span: range, seen: Sequence[int]) -> None:
        """Say which tools are in view throughout `span`."""
        marks = self.presence()
        marks[span] = seen
        table = self._changes(marks, ["0", "1"], class_names(self.study, "tool"))
        self.journal.write(self._as("tools", table))

    @property
    def _draft(self) -> Path:
        return self.drafts / f"{self.video.name}.csv"

    def _phases(self, phases: np.ndarray) -> pd.DataFrame:
        return self._changes(phases[:, None], class_names(self.study, "phase"), ["phase"])

    def _changes(self, marks: np.ndarray, names: list[str], columns: list[str]) -> pd.DataFrame:
        table = change_list(self.video.frames, marks, columns)
        table[columns] = np.array([*names, ""])[table[columns]]
        return table

    def _as(self, folder: str, table: pd.DataFrame) -> dict[Path, bytes | None]:
        """The table as the video's file in that folder, instead of one with another ending."""
        path = self.study.root / folder / f"{self.video.name}.csv"
        earlier = self.study.refreshed(folder).labels[folder].get(self.video, path)
        path = earlier if earlier.suffix.lower() == ".csv" else path
        return {earlier: None} | {path: csv_text(table).encode()}
