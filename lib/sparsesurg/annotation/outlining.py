"""Masks from clicks, on frames that are prepared before they are clicked."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from sparsesurg.annotation.models import Models
from sparsesurg.annotation.painting import Points
from sparsesurg.errors import InputError
from sparsesurg.speed.cores import cores
from sparsesurg.study.video import Video

if TYPE_CHECKING:
    from sparsesurg.models.click_segmenter import ClickSegmenter

KEPT = 12  # embeddings, of 17 MB each


class PreparedFrames:
    """One thread may prepare a frame while another outlines on one that is ready."""

    def __init__(self, models: Models) -> None:
        self._models, self._preparing = models, Lock()
        self._segmenter: ClickSegmenter | None = None
        self._embeddings: dict[tuple[Video, int], list] = {}

    def ready(self, video: Video, frame: int) -> bool:
        """Whether a click there will be answered quickly."""
        return (video, frame) in self._embeddings

    def prepare(self, video: Video, frame: int, ahead: bool = False) -> list:
        """A frame's embedding. Work that is done `ahead` leaves a core free for clicks."""
        if embedding := self._embeddings.get((video, frame)):
            return embedding
        with self._preparing:
            if not self.ready(video, frame):
                segmenter, picture = self._loaded(), next(video.read([frame]))
                with _threads(cores() - 1 if ahead else cores()):
                    self._embeddings[video, frame] = segmenter.embed(picture)
            if len(self._embeddings) > KEPT:
                del self._embeddings[next(iter(self._embeddings))]
            return self._embeddings[video, frame]

    def outline(self, video: Video, frame: int, points: Points) -> np.ndarray:
        """The region that some clicks, and perhaps a box, point to."""
        embedding = self.prepare(video, frame)
        with _threads(1):
            return self._loaded().segment(embedding, np.array(points), video.size)

    def _loaded(self) -> ClickSegmenter:
        if not self._models.sam:
            raise InputError("Outlining needs SAM 2, but `sam` is empty.")
        if self._segmenter is None:
            from sparsesurg.models.click_segmenter import ClickSegmenter
            from sparsesurg.speed.device import pick_device

            self._segmenter = ClickSegmenter(self._models.sam, pick_device(self._models.device))
        return self._segmenter


@contextmanager
def _threads(most: int) -> Iterator[None]:
    """Limit torch in this thread. Threads that compete for a core slow one another many times."""
    import torch

    count = torch.get_num_threads()
    torch.set_num_threads(max(1, most))
    try:
        yield
    finally:
        torch.set_num_threads(count)
