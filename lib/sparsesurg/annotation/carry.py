"""Carrying one mask through the frames that follow: tools by SAM 2, and tissue by optical flow.

Flow alone loses a thin, fast instrument within a second or two, but tissue moves slowly.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np
import torch

from sparsesurg.annotation.models import Models
from sparsesurg.annotation.painting import surroundings
from sparsesurg.kernels.following import follow_flow
from sparsesurg.models.sam import Tracker
from sparsesurg.speed.device import pick_device
from sparsesurg.speed.precision import has_bfloat16

SIDE = 512  # pixels at which pictures are followed: half of SAM's own, at a quarter of the cost


class Carrier:
    """With no `sam`, flow carries the tools too."""

    def __init__(self, models: Models) -> None:
        self._sam, self._device = models.sam, pick_device(models.device)

    def carry(
        self, mask: np.ndarray, pictures: Sequence[np.ndarray], tool_ids: Collection[int]
    ) -> Iterator[np.ndarray]:
        """From the first picture's mask, one for each of the others. `shrink` gives pictures."""
        tools = np.intersect1d(mask, list(tool_ids)).astype(np.uint8)
        if not (self._sam and len(tools)):
            yield from follow_flow(mask, pictures)
            return
        tissues = follow_flow(surroundings(mask, np.isin(mask, tools)), pictures)
        for tissue, logits in zip(tissues, self._track(mask, tools, pictures), strict=True):
            logits = np.stack([cv2.resize(plane, mask.shape[::-1]) for plane in logits])
            yield np.where(logits.max(0) > 0, tools[logits.argmax(0)], tissue)

    def _track(
        self, mask: np.ndarray, tools: np.ndarray, pictures: Sequence[np.ndarray]
    ) -> Iterator[np.ndarray]:
        device = self._device
        planes = np.stack([shrink((mask == tool).astype(np.float32)) for tool in tools])
        pixels = (torch.from_numpy(p).to(device).movedim(-1, 0).float() for p in pictures)
        tracked = self._tracker.follow(next(pixels), torch.from_numpy(planes).to(device), pixels)
        for _ in pictures[1:]:
            with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
                logits = next(tracked)
            yield logits.cpu().numpy()

    @cached_property
    def _tracker(self) -> Tracker:
        return Tracker(self._sam, self._device, SIDE)


def shrink(picture: np.ndarray) -> np.ndarray:
    """A picture as `Carrier` wants it."""
    return cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
