"""One frame's mask, as a layer: reviewed, or else proposed by a carry, or else predicted."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from sparsesurg.annotation.journal import Contents
from sparsesurg.study.editing import pin_mask_ids
from sparsesurg.study.folder import Study
from sparsesurg.study.masks import mask_path, png, read_mask
from sparsesurg.study.video import Video


@dataclass(frozen=True)
class FrameMask:
    """Storing it, even unchanged, makes the frame reviewed."""

    name: ClassVar[str] = "mask"
    study: Study
    video: Video
    frame: int
    proposal: Path
    prediction: Path | None

    @property
    def reviewed(self) -> Path:
        """Where the study has the mask, or would have it."""
        return mask_path(self.study.refreshed("masks"), self.video, self.frame)

    def read(self) -> np.ndarray:
        return self._first(self.reviewed, self.proposal, self.prediction)

    def unreviewed(self) -> np.ndarray:
        """What the frame would show if nobody had reviewed it."""
        return self._first(self.proposal, self.prediction)

    def files(self, values: np.ndarray) -> Contents:
        pin_mask_ids(self.study)
        return {self.reviewed: png(values)}

    def _first(self, *paths: Path | None) -> np.ndarray:
        for path in paths:
            if path and path.is_file():
                return read_mask(self.study, self.video, path)
        return np.zeros(self.video.size, np.uint8)
