"""The files under OUT/predictions/<task>/<method>/."""

import json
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


@dataclass(frozen=True)
class Predictions:
    """Writes each kind of prediction in its one format."""

    root: Path

    def timeline(
        self,
        task: str,
        method: str,
        video: Video,
        frames: np.ndarray,
        chances: Tensor,
        names: Sequence[str] = (),
    ) -> None:
        """Each frame's likeliest class, from (frames, classes) chances. Clusters have no names."""
        confidence, best = (values.cpu().numpy() for values in chances.max(1))
        label = np.array(names)[best] if names else best
        self.table(task, method, video, frames, {"label": label, "confidence": confidence})

    def table(
        self, task: str, method: str, video: Video, frames: np.ndarray, columns: dict[str, Any]
    ) -> None:
        """One row per frame."""
        table = pd.DataFrame({"frame": frames, "time": video.time_of(frames), **columns})
        self._path(task, method, f"{video.name}.csv").write_text(csv_text(table.round(4)), "utf-8")

    def mask(self, task: str, method: str, video: Video, frame: int, ids: np.ndarray) -> None:
        """Class ids over the source frame."""
        self._path(task, method, video.name, f"{frame}.png").write_bytes(png(ids))

    def read_mask(self, task: str, method: str, video: Video, frame: int) -> np.ndarray:
        """A mask that was written earlier."""
        stored = np.fromfile(self._path(task, method, video.name, f"{frame}.png"), np.uint8)
        return cv2.imdecode(stored, cv2.IMREAD_UNCHANGED)

    def coco(
        self, task: str, method: str, video: Video, found: Mapping[int, tuple[Tensor, Tensor]]
    ) -> None:
        """Each frame's (n, 4) corners and (n, C) chances as COCO results, one per box and class.

        `image_id` is the frame number, and `category_id` counts the study's classes from 1.
        """
        results = [
            {
                "image_id": frame,
                "category_id": category,
                "bbox": [round(edge, 1) for edge in (left, top, right - left, bottom - top)],
                "score": round(score, 5),
            }
            for frame, (boxes, chances) in found.items()
            for (left, top, right, bottom), scores in zip(boxes.tolist(), chances, strict=True)
            for category, score in enumerate(scores.tolist(), start=1)
        ]
        self._path(task, method, f"{video.name}.json").write_text(json.dumps(results))

    def _path(self, *parts: str) -> Path:
        path = self.root.joinpath(*parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path
