"""What a model says about one recording."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from sparsesurg.errors import InputError
from sparsesurg.pipeline.predictions import Predictions, probability_table, timeline_table
from sparsesurg.study.exports import named_segments
from sparsesurg.study.video import Video

Masks = Callable[[], Iterator[tuple[int, np.ndarray]]]


@dataclass(frozen=True)
class Timeline:
    """One task's (T, C) class probabilities. Clusters are `numbered` in predictions/."""

    probs: Tensor
    names: Sequence[str]
    numbered: bool = False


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

    @property
    def timeline(self) -> pd.DataFrame:
        """frame, time, label, confidence."""
        return timeline_table(self.video, self.frames, self._main.probs, self._main.names)

    @property
    def probabilities(self) -> pd.DataFrame:
        """frame, time, and a column for each class."""
        return probability_table(self.video, self.frames, self._main.probs, self._main.names)

    @property
    def segments(self) -> pd.DataFrame:
        """start, end (in seconds), label."""
        labels = self._main.probs.argmax(1).cpu().numpy()
        runs = named_segments(self.video, self.frames, labels, self._main.names)
        return pd.DataFrame(runs, columns=["start", "end", "label"])

    def masks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each sampled frame's number and class ids, at the source's size, one frame at a time."""
        if self.mask_source is None:
            raise InputError("This model has no masks. Train active_masks or surgmint for those.")
        return self.mask_source()

    def save(self, out: str | Path) -> None:
        """Write predictions/<task>/ours/, as a run does."""
        predictions = Predictions(Path(out).expanduser() / "predictions")
        for task, own in self.timelines.items():
            names = () if own.numbered else own.names
            predictions.timeline(task, "ours", self.video, self.frames, own.probs, names)
        for frame, ids in self.masks() if self.mask_source else ():
            predictions.mask(self.mask_task, "ours", self.video, frame, ids)

    @property
    def _main(self) -> Timeline:
        if not self.timelines:
            raise InputError("This model has no timeline. Train tasot, timestamps or surgmint.")
        return next(iter(self.timelines.values()))
