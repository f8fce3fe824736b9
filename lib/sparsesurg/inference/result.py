"""What a model says about one recording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from sparsesurg.errors import InputError
from sparsesurg.inference.instruments import VideoBoxes
from sparsesurg.pipeline.cases import Case
from sparsesurg.pipeline.predictions import (
    Predictions,
    frame_table,
    probability_table,
    timeline_table,
)
from sparsesurg.pipeline.tracks import Tracks, track
from sparsesurg.study.exports import export_timeline
from sparsesurg.study.video import Video

Masks = Callable[[], Iterator[tuple[int, np.ndarray]]]


@dataclass(frozen=True)
class Timeline:
    """One task's (T, C) class probabilities. Clusters are `numbered` in predictions/."""

    probs: Tensor
    names: Sequence[str]
    numbered: bool = False
    intervals: Tensor | None = None  # (C, 2): the 90% interval of each class's seconds
    countdowns: Tensor | None = None  # (T, C): seconds until each class, from past frames only


@dataclass(frozen=True)
class Result:
    """The tables are of the phases or, if the model has none, of the steps."""

    video: Video
    frames: np.ndarray  # the sampled ones
    timelines: dict[str, Timeline] = field(default_factory=dict)  # by task
    mask_classes: dict[int, str] = field(default_factory=dict)  # names by id
    mask_source: Masks | None = None
    mask_task: str = "mask"
    unfamiliar: bool = False  # whether this is unlike what the model learned from
    tool_ids: Sequence[int] | None = None  # the mask classes that are tracked; by default, all
    boxes: VideoBoxes | None = None

    @property
    def timeline(self) -> pd.DataFrame:
        """frame, time, label, confidence."""
        return timeline_table(self.video, self.frames, self.case.probs, self.case.names)

    @property
    def probabilities(self) -> pd.DataFrame:
        """frame, time, and a column for each class."""
        return probability_table(self.video, self.frames, self.case.probs, self.case.names)

    @property
    def segments(self) -> pd.DataFrame:
        """start, end (in seconds), label."""
        return self.case.segments

    @property
    def durations(self) -> pd.DataFrame:
        """video, phase, seconds, low, high."""
        return self.case.durations

    @property
    def countdowns(self) -> pd.DataFrame:
        """frame, time, and the seconds until each class."""
        return frame_table(self.video, self.frames, self._countdown_columns(required=True))

    @property
    def case(self) -> Case:
        """The main timeline, with our doubts about it."""
        if not self.timelines:
            raise InputError("This model has no timeline. Train tasot, timestamps or surgmint.")
        main = next(iter(self.timelines.values()))
        return Case(
            self.video, self.frames, main.probs, main.names, main.intervals, self.unfamiliar
        )

    def masks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each sampled frame's number and class ids, at the source's size, one frame at a time."""
        if self.mask_source is None:
            raise InputError("This model has no masks. Train active_masks or surgmint for those.")
        return self.mask_source()

    @property
    def tracks(self) -> pd.DataFrame:
        """frame, time, track, tool, x, y: each instrument's tip, in the source's pixels."""
        return self._tracks.table

    @property
    def motion(self) -> pd.DataFrame:
        """Each track's side, time in view, path, speed and idle time: in all, and by phase."""
        return self._tracks.motion(self._phases)

    @property
    def instruments(self) -> pd.DataFrame:
        """frame, time, confidence, tool, any action, and a box in the source's pixels."""
        if self.boxes is None:
            raise InputError("This result has no boxes. Train surgmint on instruments for those.")
        return self.boxes.table()

    def save(self, out: str | Path) -> None:
        """Write its predictions/<task>/ours/, timelines/, tracks/ and motion/, as a run does."""
        out, video = Path(out).expanduser(), self.video
        predictions = Predictions(out / "predictions")
        for task, timeline in self.timelines.items():
            names = () if timeline.numbered else timeline.names
            predictions.timeline(task, "ours", video, self.frames, timeline.probs, names)
        if phases := self.timelines.get("phase"):
            labels = phases.probs.argmax(1).cpu().numpy()
            export_timeline(out / "timelines", video, self.frames, labels, phases.names)
        if columns := self._countdown_columns(required=False):
            predictions.table("anticipation", "ours", video, self.frames, columns)
        if self.boxes:
            self.boxes.save(predictions)
        if self.mask_source:
            tracks = track(video, self._written_masks(predictions), self._tools)
            tracks.save(out)
            tracks.save_motion(out, self._phases)

    @cached_property
    def _tracks(self) -> Tracks:
        return track(self.video, self.masks(), self._tools)

    @property
    def _tools(self) -> dict[int, str]:
        tool_ids = self.mask_classes if self.tool_ids is None else self.tool_ids
        return {i: self.mask_classes[i] for i in tool_ids if i}

    @property
    def _phases(self) -> pd.DataFrame | None:
        return self.segments if self.timelines else None

    def _written_masks(self, predictions: Predictions) -> Iterator[tuple[int, np.ndarray]]:
        for frame, ids in self.masks():
            predictions.mask(self.mask_task, "ours", self.video, frame, ids)
            yield frame, ids

    def _countdown_columns(self, required: bool) -> dict[str, np.ndarray]:
        for timeline in self.timelines.values():
            if timeline.countdowns is not None:
                return dict(zip(timeline.names, timeline.countdowns.cpu().numpy().T, strict=True))
        if required:
            raise InputError("This model has no countdowns. Train timestamps or surgmint.")
        return {}
