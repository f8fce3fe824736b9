"""Ours for label interpolation: masks for the frames between annotated key frames.

A segmenter is fitted to the keys, and fused with the masks of the keys on both sides, warped by
optical flow. notebooks/surgmint.py gives the equation.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from sparsesurg.kernels.following import pull
from sparsesurg.kernels.segmentation import dice_loss, soft_cross_entropy
from sparsesurg.methods.base import Method
from sparsesurg.methods.crops import EdgeCropper, random_crops
from sparsesurg.methods.fusion import align, fuse, neighbours, remove_specks
from sparsesurg.methods.rescaling import likeliest_mask, one_hot_mask, stack_pictures
from sparsesurg.methods.training import train
from sparsesurg.metrics.masks import IGNORE, mask_values
from sparsesurg.models.flow import Flow, dis_flow
from sparsesurg.models.fpn import HighResFPN
from sparsesurg.models.layers import resized
from sparsesurg.speed.gpu import send
from sparsesurg.study.border import resize
from sparsesurg.study.intervals import Interval, KeyFrame

CROPS_PER_STEP = 7
LEARNING_RATE, FINE_TUNING_RATE = 4e-3, 1e-3
FEWEST_STEPS, STEPS_PER_KEY = 100, 10  # a few keys are soon learned
ABSENT_PRIOR = 0.03  # of a class that neither key shows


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
        self.is_tool = np.isin(config.class_ids, [i for i in config.tool_ids if i])
        merge = np.c_[~self.is_tool, np.eye(len(self.is_tool))[:, self.is_tool]]  # (J, 1 + tools)
        self.register_buffer("merge_tissue", torch.tensor(merge).float(), persistent=False)
        self.eval()

    def fit(self, keys: Iterable[KeyFrame], rng: np.random.Generator) -> list[float]:
        """Train the segmenter, and give the loss of each step."""
        return self._train(keys, self.config.detail_steps, LEARNING_RATE, rng)

    def fine_tuned(self, keys: Iterable[KeyFrame], rng: np.random.Generator) -> MaskFiller:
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

    @torch.no_grad()
    def predict(self, interval: Interval, flow: Flow = dis_flow) -> list[np.ndarray]:
        """Each target's class ids, at the size of the keys' masks. Threads may share a filler.

        Of five consecutive frames that look alike, only the middle one is fused.
        """
        keys, count = interval.keys, len(interval.frames)
        pictures = self._pixels([*interval.pictures, *(key.picture for key in keys)])
        carried = neighbours(interval.frames, pictures[:count], flow)
        rows = [i for i in range(count) if i not in carried]
        pictures = torch.cat([pictures[rows], pictures[count:]])
        fused = self._fuse(pictures, keys, self._send(interval.distances[rows]), flow)
        masks = dict(zip(rows, fused, strict=True))
        masks |= {i: pull(masks[middle], its_flow) for i, (middle, its_flow) in carried.items()}
        return [masks[i] for i in range(count)]

    @torch.no_grad()
    def segment(self, picture: np.ndarray) -> np.ndarray:
        """The class ids of an (H, W, 3) picture that has no key near it: the segmenter's alone."""
        logits = self.segmenter(self._pixels([picture]))[0]
        return likeliest_mask(logits, self.config.class_ids, picture.shape[:2])

    def _fuse(
        self, pictures: Tensor, keys: Sequence[KeyFrame], distances: Tensor, flow: Flow
    ) -> Iterator[np.ndarray]:
        """The masks of all pictures but the last, which are the keys'.

        Tools are fused against all tissue as one class. Its kinds are fused apart, at half size.
        """
        ids = np.array(self.config.class_ids)
        shown = np.isin(ids, [value for key in keys for value in mask_values(key.mask)])
        log_prior = self._send(np.log(np.where(shown, 1, ABSENT_PRIOR), dtype=np.float32))
        logits = self.segmenter(pictures) + log_prior[:, None, None]
        wins = (logits >= logits.amax(1, True)).any(0).flatten(1).any(1).cpu().numpy()
        tools = np.flatnonzero((shown | wins) & self.is_tool)
        tissues = np.flatnonzero((shown | wins | (ids == 0)) & ~self.is_tool)

        merged = torch.cat([logits[:, tissues].logsumexp(1, True), logits[:, tools]], 1)
        probs = resized(merged.contiguous(), pictures).softmax(1)
        alignments = align(pictures, 1 - probs[:, :1], distances, flow)
        labels = self._labels(keys, [ids[tissues], *ids[tools]], probs)
        scores, warped = (maps.cpu().numpy() for maps in fuse(probs, labels, alignments))
        kinds = logits[:, tissues].contiguous().softmax(1)
        if len(tissues) > 1:
            kinds = fuse(kinds, self._labels(keys, [*ids[tissues]], kinds), alignments)[0]

        size = keys[0].mask.shape
        for i in range(len(distances)):
            remove_specks(scores[i], warped[i])
            mask = likeliest_mask(torch.from_numpy(scores[i]), [IGNORE, *ids[tools]], size)
            yield np.where(mask == IGNORE, likeliest_mask(kinds[i], [*ids[tissues]], size), mask)

    def _labels(self, keys: Sequence[KeyFrame], classes: Sequence, like: Tensor) -> Tensor:
        masks = [one_hot_mask(key.mask, classes, like.shape[-2:]) for key in keys]
        return self._send(torch.stack(masks))

    def _train(
        self, keys: Iterable[KeyFrame], steps: int, learning_rate: float, rng: np.random.Generator
    ) -> list[float]:
        class_ids, tool_ids = self.config.class_ids, self.config.tool_ids
        croppers = [
            EdgeCropper(resize(key.picture, *self._working_size(key.picture)), key.mask, tool_ids)
            for key in keys
        ]
        steps = min(steps, FEWEST_STEPS + STEPS_PER_KEY * len(croppers))

        def batch(_: float) -> list[Tensor]:
            return [*map(self._send, random_crops(croppers, CROPS_PER_STEP, class_ids, rng))]

        def loss(pictures: Tensor, places: Tensor, labels: Tensor) -> Tensor:
            logits = grid_sample(self.segmenter(pictures), places, "bilinear", "border", False)
            return self.loss(logits, labels)

        return train(self.segmenter, batch, loss, steps, learning_rate, "our segmenter")

    def _working_size(self, picture: np.ndarray) -> tuple[int, int]:
        height = min(self.config.fill_height, picture.shape[0])
        width = height * picture.shape[1] / picture.shape[0]
        return max(16, 8 * round(height / 8)), max(16, 8 * round(width / 8))

    def _pixels(self, pictures: Sequence[np.ndarray]) -> Tensor:
        return self._send(stack_pictures(pictures, self._working_size(pictures[0]))).float()

    def _send(self, values: Tensor | np.ndarray) -> Tensor:
        return send(values, self.merge_tissue.device)
