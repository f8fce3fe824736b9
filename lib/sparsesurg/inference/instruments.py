"""The instruments of a recording: their boxes, tools and actions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sparsesurg.methods.instruments.detector import InstrumentDetector
from sparsesurg.pipeline.clips import VideoClip
from sparsesurg.pipeline.predictions import Predictions, frame_table
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop
from sparsesurg.study.video import Video

CLIP_FRAMES = 29  # that share a prior on their tools
SURE = 0.3  # the sum of a box's scores, above which it is shown
Detections = dict[int, tuple[Tensor, Tensor]]  # by frame: (n, 4) corners in pixels, (n, C) scores


def detect(detector: InstrumentDetector, clips: Sequence[VideoClip]) -> dict[str, Detections]:
    """For `instrument` and for `action`, on every frame of one video's clips."""
    found: dict[str, Detections] = {"instrument": {}, "action": {}}
    by_clip = thread_map(lambda clip: detector.predict(clip.patches(), clip.pictures()), clips)
    for clip, of_clip in zip(clips, by_clip, strict=True):
        for frame, boxes in zip(clip.frames.tolist(), of_clip, strict=True):
            corners = torch.tensor(find_crop(clip.video).restore_boxes(boxes.corners.numpy()))
            found["instrument"][frame] = corners.float(), boxes.tools
            found["action"][frame] = corners.float(), boxes.actions
    return found


@dataclass(frozen=True)
class VideoBoxes:
    """What `detect` gives for one video, once that is asked for."""

    video: Video
    names: dict[str, list[str]]  # the classes of each task that was learned
    source: Callable[[], dict[str, Detections]]

    def table(self) -> pd.DataFrame:
        """A row for each sure box, with its likeliest tool and action."""
        boxes = self._found["instrument"]
        frames = np.repeat(list(boxes), [len(corners) for corners, _ in boxes.values()])
        corners, tools = (torch.cat(part).numpy() for part in zip(*boxes.values(), strict=True))
        columns = {"confidence": tools.sum(1)}
        for task, names in self.names.items():
            scores = torch.cat([scores for _, scores in self._found[task].values()])
            columns["tool" if task == "instrument" else task] = np.take(names, scores.argmax(1))
        columns |= zip(("left", "top", "right", "bottom"), corners.T, strict=True)
        table = frame_table(self.video, frames, columns)
        return table[table.confidence > SURE].reset_index(drop=True)

    def save(self, predictions: Predictions) -> None:
        """Every box, sure or not, as a run writes them."""
        for task in self.names:
            predictions.coco(task, "ours", self.video, self._found[task])

    @cached_property
    def _found(self) -> dict[str, Detections]:
        return self.source()
