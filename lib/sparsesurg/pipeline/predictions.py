"""The files under OUT/predictions/<task>/<method>/."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from torch import Tensor

from sparsesurg.files import csv_text
from sparsesurg.study.masks import png
from sparsesurg.study.video import Video

PROBABILITIES = "probabilities"


def timeline_table(
    video: Video, frames: np.ndarray, probs: Tensor, names: Sequence[str] = ()
) -> pd.DataFrame:
    """Each frame's likeliest class, from (frames, classes) probabilities."""
    confidence, best = (values.cpu().numpy() for values in probs.max(1))
    label = np.array(names)[best] if names else best
    return frame_table(video, frames, {"label": label, "confidence": confidence})


def probability_table(
    video: Video, frames: np.ndarray, probs: Tensor, names: Sequence[str] = ()
) -> pd.DataFrame:
    """A column for each class."""
    table = pd.DataFrame(probs.cpu().numpy(), columns=list(names) or None)
    return pd.concat([frame_table(video, frames, {}), table], axis=1)


def frame_table(video: Video, frames: np.ndarray, columns: Mapping[str, Any]) -> pd.DataFrame:
    """One row per frame."""
    return pd.DataFrame({"frame": frames, "time": video.time_of(frames), **columns})


@dataclass(frozen=True)
class Predictions:
    """Writes each kind of prediction in its one format."""

    root: Path

    def has(self, task: str) -> bool:
        """Whether anything has been written for a task."""
        return (self.root / task).is_dir()

    def forget(self, task: str) -> None:
        """Remove what has been written for a task."""
        for root in (self.root, self.root.with_name(PROBABILITIES)):
            shutil.rmtree(root / task, ignore_errors=True)

    def timeline(
        self,
        task: str,
        method: str,
        video: Video,
        frames: np.ndarray,
        probs: Tensor,
        names: Sequence[str] = (),
    ) -> None:
        """Labels and, but for baselines, the probabilities beside them. Clusters have no names."""
        self._write(task, method, video, timeline_table(video, frames, probs, names))
        if method in ("paper", "ours"):
            beside = Predictions(self.root.with_name(PROBABILITIES))
            beside._write(task, method, video, probability_table(video, frames, probs, names))

    def table(
        self, task: str, method: str, video: Video, frames: np.ndarray, columns: dict[str, Any]
    ) -> None:
        """One row per frame."""
        self._write(task, method, video, frame_table(video, frames, columns))

    def mask(self, task: str, method: str, video: Video, frame: int, ids: np.ndarray) -> None:
        """Class ids over the source frame."""
        self._path(task, method, video.name, f"{frame}.png").write_bytes(png(ids))

    def read_mask(self, task: str, method: str, video: Video, frame: int) -> np.ndarray:
        """A mask that was written earlier."""
        stored = np.fromfile(self._path(task, method, video.name, f"{frame}.png"), np.uint8)
        return cv2.imdecode(stored, cv2.IMREAD_UNCHANGED)

    def coco(
        self, task: str, method: str, video: Video, detections: Mapping[int, tuple[Tensor, Tensor]]
    ) -> None:
        """Each frame's (n, 4) corners and (n, C) scores as COCO results, one per box and class.

        `image_id` is the frame number, and `category_id` counts the study's classes from 1.
        """
        results = [
            {
                "image_id": frame,
                "category_id": category,
                "bbox": [round(edge, 1) for edge in (left, top, right - left, bottom - top)],
                "score": round(score, 5),
            }
            for frame, (boxes, probs) in detections.items()
            for (left, top, right, bottom), scores in zip(boxes.tolist(), probs, strict=True)
            for category, score in enumerate(scores.tolist(), start=1)
        ]
        self._path(task, method, f"{video.name}.json").write_text(json.dumps(results))

    def _write(self, task: str, method: str, video: Video, table: pd.DataFrame) -> None:
        self._path(task, method, f"{video.name}.csv").write_text(csv_text(table.round(4)), "utf-8")

    def _path(self, *parts: str) -> Path:
        path = self.root.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
