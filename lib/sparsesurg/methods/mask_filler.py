"""Ours for label interpolation: masks for the frames between annotated key frames.

A segmenter is fitted to the keys, and fused with the masks of the keys on both sides, warped by
optical flow. notebooks/surgmint.py gives the equation.
"""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sparsesurg.kernels.components import connected_components
from sparsesurg.kernels.segmentation import dice_loss, soft_cross_entropy
from sparsesurg.kernels.warp import photometric_confidence, warp
from sparsesurg.methods.base import Method
from sparsesurg.methods.crops import EdgeCropper, random_crops
from sparsesurg.methods.rescaling import likeliest_mask, one_hot_mask, stack_pictures
from sparsesurg.methods.training import train
from sparsesurg.models.flow import Flow, dis_flow
from sparsesurg.models.fpn import HighResFPN
from sparsesurg.speed.gpu import send
from sparsesurg.study.border import resize
from sparsesurg.study.intervals import Interval, KeyFrame

CROPS_PER_STEP = 12
LEARNING_RATE, FINE_TUNING_RATE = 4e-3, 1e-3
ABSENT_PRIOR = 0.03  # of a class that neither key shows
SPECK_AREA, SPECK_SUPPORT = 0.001, 0.6  # a smaller piece of a tool needs this much of the warps


class MaskFiller(Method):
    """`fit` to every video's keys, `fine_tuned` on one patient's, and `predict` each interval."""

    @dataclass(frozen=True)
    class Config:
        """Tools are the classes whose outlines matter most."""

        class_ids: tuple[int, ...]
        tool_ids: tuple[int, ...]
        fpn_encoder: str = "timm/resnet18.a1_in1k"
        fill_height: int = 240  # pixels; a smaller video keeps its own
        detail_steps: int = 700
        patient_steps: int = 80

    config: Config
    merge_tissue: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.segmenter = HighResFPN(config.fpn_encoder, len(config.class_ids))
        self.is_tool = np.isin(config.class_ids, config.tool_ids)
        merge = np.c_[~self.is_tool, np.eye(len(self.is_tool))[:, self.is_tool]]  # (J, 1 + tools)
        self.register_buffer("merge_tissue", torch.tensor(merge).float(), persistent=False)
        self.eval()

    def fit(self, keys: Iterable[KeyFrame], rng: np.random.Generator) -> list[float]:
        """Train the segmenter, and give the loss of each step."""
        return self._train(keys, self.config.detail_steps, LEARNING_RATE, rng)

    def fine_tuned(self, keys: Iterable[KeyFrame], rng: np.random.Generator) -> "MaskFiller":
        """A copy that has been trained further on one patient's keys."""
        copy = deepcopy(self)
        if self.config.patient_steps:
            copy._train(keys, self.config.patient_steps, FINE_TUNING_RATE, rng)
        return copy

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy and Dice with all tissue as one class, plus a quarter of both by class."""
        log_probs = logits.log_softmax(1)
        merged_probs, merged_labels = (
            torch.einsum("njhw,jk->nkhw", maps, self.merge_tissue)
            for maps in (log_probs.exp(), labels)
        )
        merged, by_class = (
            dice_loss(*pair) + soft_cross_entropy(*pair)
            for pair in (((merged_probs + 1e-6).log(), merged_labels), (log_probs, labels))
        )
        return merged + by_class / 4

    def predict(self, interval: Interval, flow: Flow = dis_flow) -> list[np.ndarray]:
        """Each target's class ids, at the size of the keys' masks. Threads may share a filler."""
        fused, warped = self.fuse(interval, flow)
        size = interval.keys[0].mask.shape
        return [
            likeliest_mask(self._without_specks(scores, support), self.config.class_ids, size)
            for scores, support in zip(fused.cpu(), warped.cpu(), strict=True)
        ]

    @torch.no_grad()
    def segment(self, picture: np.ndarray) -> np.ndarray:
        """The class ids of an (H, W, 3) picture that has no key near it: the segmenter's alone."""
        logits = self.segmenter(self._pixels([picture], self._working_size(picture)))
        return likeliest_mask(logits[0].softmax(0), self.config.class_ids, picture.shape[:2])

    @torch.no_grad()
    def fuse(self, interval: Interval, flow: Flow = dis_flow) -> tuple[Tensor, Tensor]:
        """The targets' (N, J, h, w) class scores: fused, and from the warped keys alone."""
        keys, size = interval.keys, self._working_size(interval.keys[0].picture)
        pictures = self._pixels(interval.pictures, size)
        key_pictures = self._pixels([key.picture for key in keys], size)
        masks = [one_hot_mask(key.mask, self.config.class_ids, size) for key in keys]
        key_labels = self._send(torch.stack(masks))

        log_prior = (ABSENT_PRIOR + key_labels.amax((2, 3), True).sum(0)).clamp(max=1).log()
        probs = (self.segmenter(pictures) + log_prior).softmax(1)
        key_probs = (self.segmenter(key_pictures) + log_prior).softmax(1)

        grey, distances = greyness(pictures), self._send(interval.distances)
        fused, warped = torch.zeros_like(probs), torch.zeros_like(probs)
        total = torch.zeros_like(grey)
        for side, key_picture in enumerate(key_pictures):
            to_key = flow(grey, greyness(key_picture[None]).expand_as(grey))
            picture, labels, probs_at_key = (
                warp(maps[side].expand(len(grey), -1, -1, -1), to_key)
                for maps in (key_pictures, key_labels, key_probs)
            )
            confidence = photometric_confidence(picture, pictures, max(1, size[0] // 48))
            weight = (confidence + 0.01) / distances[:, side, None, None, None]
            fused += weight * probs.lerp(labels + (probs - probs_at_key) / 2, confidence)
            warped += weight * labels
            total += weight
        return fused / total, warped / total

    def _train(
        self, keys: Iterable[KeyFrame], steps: int, learning_rate: float, rng: np.random.Generator
    ) -> list[float]:
        class_ids, tool_ids = self.config.class_ids, self.config.tool_ids
        croppers = [
            EdgeCropper(resize(key.picture, *self._working_size(key.picture)), key.mask, tool_ids)
            for key in keys
        ]

        def batch(_: float) -> list[Tensor]:
            return [*map(self._send, random_crops(croppers, CROPS_PER_STEP, class_ids, rng))]

        def loss(pictures: Tensor, labels: Tensor) -> Tensor:
            return self.loss(self.segmenter(pictures), labels)

        return train(self.segmenter, batch, loss, steps, learning_rate, "our segmenter")

    def _without_specks(self, scores: Tensor, warped: Tensor) -> Tensor:
        """A speck of a tool is kept only where the warps agree with it."""
        best = scores.max(0).indices.numpy()
        present = np.bincount(best.ravel(), minlength=len(scores)) > 0
        for tool in np.flatnonzero(self.is_tool & present):
            for piece in connected_components(best == tool, min_area=0):
                if piece.mean() < SPECK_AREA and warped[tool][piece].mean() < SPECK_SUPPORT:
                    scores[tool][piece] = -1
        return scores

    def _working_size(self, picture: np.ndarray) -> tuple[int, int]:
        height = min(self.config.fill_height, picture.shape[0])
        width = height * picture.shape[1] / picture.shape[0]
        return max(16, 8 * round(height / 8)), max(16, 8 * round(width / 8))

    def _pixels(self, pictures: Sequence[np.ndarray], size: tuple[int, int]) -> Tensor:
        return self._send(stack_pictures(pictures, size)).float()

    def _send(self, values: Tensor | np.ndarray) -> Tensor:
        return send(values, self.merge_tissue.device)


def greyness(pictures: Tensor) -> Tensor:
    """(N, 1, H, W): mostly the lack of red, with a little of the brightness.

    Tools are grey and tissue is not, so a flow that is estimated on this follows their outlines.
    """
    red, green, blue = pictures.split(1, 1)
    pallor = (100 * (green + blue + 16) / (red + 16)).clamp(max=255)
    return 0.7 * pallor + 75 * ((red + green + blue) / 765).sqrt()
