"""SAM 2 (Ravi et al., 2024) for clicks: a picture is embedded once, and each prompt is quick."""

import cv2
import numpy as np
import torch
from torch import Tensor

from sparsesurg.models.sam import Sam
from sparsesurg.speed.precision import has_bfloat16

SPECK = 0.02  # of the largest island: smaller islands and holes go, unless they are clicked


class ClickSegmenter(Sam):
    """It keeps nothing between calls, so threads may share one."""

    def __init__(self, name: str, device: torch.device) -> None:
        super().__init__("Sam2Model", name, device)
        self.device = device

    @torch.no_grad()
    def embed(self, picture: np.ndarray) -> list[Tensor]:
        """The slow step, for an (H, W, 3) picture."""
        pixels = self._pixels(torch.from_numpy(picture).to(self.device).movedim(-1, 0))
        with torch.autocast(self.device.type, torch.bfloat16, has_bfloat16(self.device)):
            return [maps.float() for maps in self.model.get_image_embeddings(pixels)]

    @torch.no_grad()
    def segment(self, embedding: list[Tensor], points: np.ndarray, size: tuple) -> np.ndarray:
        """The object's region at some (height, width).

        Each of the (N, 3) points is x and y, as shares of the sides, and its kind: 1 on the
        object, 0 off it, 2 and 3 at the corners of its box. One click is ambiguous, so of three
        masks the one with the highest predicted IoU is taken.
        """
        prompts = torch.tensor(points, dtype=torch.float32, device=self.device)[None, None]
        output = self.model(
            image_embeddings=embedding,
            input_points=prompts[..., :2] * self.side,
            input_labels=prompts[..., 2].long(),
            multimask_output=len(points) == 1,
        )
        logits = output.pred_masks[0, 0, output.iou_scores.argmax()].cpu().numpy()
        return cv2.resize(without_specks(logits, points[points[:, 2] < 2, :2]), size[::-1]) > 0


def without_specks(logits: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Flip the sign of small islands, and then of small holes. Clicks are (N, 2) shares."""
    islands = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8))[2][1:]
    logits, smallest = logits.copy(), SPECK * islands[:, cv2.CC_STAT_AREA].max(initial=0)
    columns, rows = (clicks * len(logits)).astype(int).clip(0, len(logits) - 1).T
    for sign in (1, -1):
        _, components, stats, _ = cv2.connectedComponentsWithStats(
            (sign * logits > 0).view(np.uint8)
        )
        is_speck = stats[:, cv2.CC_STAT_AREA] < smallest
        is_speck[[0, *components[rows, columns]]] = False
        logits[is_speck[components]] *= -1
    return logits
