"""Tool masks from presence labels, and from any masks that there are."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, interpolate, max_pool2d

from sparsesurg.kernels.components import connected_components, majority_vote, view_edge
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.methods.base import Method
from sparsesurg.methods.instruments.data import ClipData, Frame, by_clip, sample_frames, thumbnails
from sparsesurg.methods.instruments.losses import (
    frame_presence,
    multiple_instance_loss,
    segmentation_loss,
)
from sparsesurg.methods.instruments.probes import THRESHOLD, coarse_probe, fine_probe
from sparsesurg.methods.losses import masked_bce
from sparsesurg.methods.training import train
from sparsesurg.models.high_res import HighResEncoder
from sparsesurg.models.tools import ForegroundSegmenter, ToolClassifier
from sparsesurg.speed.device import batch_for
from sparsesurg.speed.gpu import send
from sparsesurg.speed.threads import thread_map

PRESENCE_BATCH, MASK_BATCH = 32, 8  # frames
LARGE = 0.03  # of the view; a smaller component is an instrument only if it reaches the edge
refine = partial(
    dense_crf,
    smooth_width=0.01,
    smooth_weight=1,
    edge_width=0.1,
    colour_width=10,
    edge_weight=5,
    iterations=5,
)


class Encoded(NamedTuple):
    """N frames, as the method sees them."""

    coarse: Tensor  # (N, h, h, D) patches
    fine: Tensor  # (N, 2h, 2h, D) patches, 0 outside the focus
    thumbnails: Tensor  # (N, S, S, 3)


class InstrumentSegmenter(Method):
    """Segments instruments as one class, then gives each connected component a tool.

    The frozen `HighResEncoder` is passed in, so that models can share it and don't save it.
    """

    @dataclass(frozen=True)
    class Config:
        feature_size: int
        tool_count: int
        focus: float = 0.25  # the share of a frame that is encoded at twice the resolution
        steps: int = 400  # for each of the two networks
        max_masks: int = 600

    has_probes: Tensor
    has_masks: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.coarse_probe = nn.Linear(config.feature_size, 1)
        self.fine_probe = nn.Linear(config.feature_size, 1)
        self.foreground = ForegroundSegmenter(config.feature_size)
        self.classifier = ToolClassifier(config.feature_size, config.tool_count)
        self.register_buffer("has_probes", torch.tensor(False))
        self.register_buffer("has_masks", torch.tensor(False))
        self.eval()

    def fit(
        self, clips: Sequence[ClipData], encoder: HighResEncoder, rng: np.random.Generator
    ) -> list[float]:
        """Learn the probes and the tool classifier from presence alone. Gives each step's loss."""
        steps = self.config.steps
        frames = sample_frames(clips, PRESENCE_BATCH * steps, rng, with_tool=True)
        if not frames:
            return []
        if not self.has_probes:  # else they stay as the two networks know them
            self._fit_coarse_probe(sample_frames(clips, 6 * steps, rng))
            self._fit_fine_probe(self._encode_frames(by_clip(frames[: 1 + steps // 6]), encoder))
            self.has_probes.fill_(True)
        batches = _presence_batches(frames, PRESENCE_BATCH)

        def loss(patches: Tensor, presence: Tensor) -> Tensor:
            _, foreground, log_probs = self._classify_patches(patches)
            return multiple_instance_loss(foreground, log_probs, presence)

        return train(self.classifier, lambda _: next(batches), loss, steps, 3e-3, "tool classifier")

    def fit_masks(
        self, frames: Sequence[Frame], encoder: HighResEncoder, rng: np.random.Generator
    ) -> list[float]:
        """After `fit`, learn the foreground from at most `max_masks` of these masked frames."""
        if not frames:
            return []
        chosen = by_clip(frames[i] for i in rng.permutation(len(frames))[: self.config.max_masks])
        encoded = self._encode_frames(chosen, encoder)
        side = encoded.thumbnails.shape[1]
        coverages = (clip.coverage(side, at).sum(1) for clip, at in chosen.items())
        masks = torch.cat(list(coverages)).clamp(-1, 1)
        samples = (*encoded, masks, _patch_targets(masks, encoded.fine.shape[1]))

        def batch(_: float) -> list[Tensor]:
            rows = send(rng.choice(len(masks), MASK_BATCH), masks.device)
            turns, mirrored = rng.integers([4, 2])
            turned = [part[rows].rot90(turns, (1, 2)).float() for part in samples]
            return [part.flip(1) for part in turned] if mirrored else turned

        def loss(coarse: Tensor, fine: Tensor, pictures: Tensor, *targets: Tensor) -> Tensor:
            patch_logits, logits = self.foreground(coarse, fine, _colour_jitter(pictures))
            return segmentation_loss(logits, targets[0]) + masked_bce(patch_logits, targets[1])

        self.has_masks.fill_(True)
        return train(self.foreground, batch, loss, self.config.steps, 6e-3, "foreground")

    @torch.no_grad()
    def encode(self, patches: Tensor, pictures: Tensor, encoder: HighResEncoder) -> Encoded:
        """Some frames' `ClipData.patches` and `pictures`, with a finer look at the instruments."""
        coarse, size = patches.movedim(1, -1), batch_for(patches.device)
        saliency = self.coarse_probe(coarse)[..., 0]
        batches = zip(pictures.split(size), saliency.split(size), strict=True)
        fine = torch.cat([encoder(*batch, self.config.focus) for batch in batches])
        return Encoded(coarse, fine.half(), thumbnails(pictures))

    @torch.no_grad()
    def predict(self, clip: Encoded, positions: Iterable[int] | None = None) -> Iterator[Tensor]:
        """The (C, S, S) probabilities of the tools in each of a clip's frames, or in some."""
        side = clip.thumbnails.shape[1]
        votes = interpolate(self.classify(clip.coarse)[1], side, mode="bilinear").cpu().numpy()
        tools = np.arange(self.config.tool_count)[:, None, None]
        for t in range(len(votes)) if positions is None else positions:
            logits = self.foreground_logits(clip, t)
            edge = view_edge(clip.thumbnails[t].cpu().numpy())
            labels = np.full((side, side), -1)
            for component in connected_components(logits.cpu().numpy() > 0):
                if not self.has_masks or edge[component].any() or component.mean() > LARGE:
                    labels[component] = majority_vote(component, votes[t])
            one_hot = logits.new_tensor(labels == tools)
            dilated = max_pool2d(one_hot, 3, 1, 1)  # so that an enlarged outline stays smooth
            yield logits.sigmoid() * one_hot.where(one_hot.any(0), dilated)

    @torch.no_grad()
    def classify(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """A clip's (T, h, h, D) patches to its (C,) presence, and (T, C, h, h) votes for tools.

        A vote is a patch's log probability, with the clip's as its prior, shifted above zero.
        """
        chosen, foreground, log_probs = self._classify_patches(patches)
        presence = frame_presence(foreground, log_probs)
        log_prior = (presence.mean(0) + 0.02).log()
        votes = foreground[..., None] * (log_probs.clamp(min=-5) + log_prior + 9)
        frames, side = patches.shape[:2]
        maps = votes.new_zeros(frames, side**2, self.config.tool_count)
        maps.scatter_(1, chosen[..., None].expand_as(votes), votes)
        best_quarter = presence.topk(max(1, round(frames / 4)), 0).values
        return best_quarter.mean(0), maps.mT.unflatten(2, (side, side))

    @torch.no_grad()
    def foreground_logits(self, clip: Encoded, t: int) -> Tensor:
        """(S, S), for one frame: the fine probe after a CRF, and what masks have taught."""
        coarse, fine, picture = clip.coarse[t], clip.fine[t].float(), clip.thumbnails[t]
        probed = self.fine_probe(fine)[..., 0].where(fine.any(-1), -3)
        probs = interpolate(probed[None, None], len(picture), mode="bilinear")[0].sigmoid()
        logits = refine(probs, picture.movedim(-1, 0))[0]
        if not self.has_masks:
            return logits
        learned = self.foreground(coarse[None], fine[None], picture[None])[1][0]
        return learned.clamp(-6, 6) + logits.clamp(-6, 6) / 2

    def _classify_patches(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The likeliest K patches of N frames: their indices, foreground and log probabilities."""
        side = patches.shape[1]
        saliency = self.coarse_probe(patches).detach().flatten(1)
        scores, chosen = saliency.topk(max(3, side**2 * 5 // 32))
        positions = torch.stack([chosen % side, chosen // side], -1) * 4 / side - 2
        vectors = patches.flatten(1, 2).take_along_dim(chosen[..., None], 1)
        log_probs = self.classifier(vectors, positions).log_softmax(-1)
        return chosen, (3 * (scores - THRESHOLD)).sigmoid(), log_probs

    def _encode_frames(
        self, frames: dict[ClipData, np.ndarray], encoder: HighResEncoder
    ) -> Encoded:
        def encode(clip: ClipData) -> Encoded:
            return self.encode(clip.patches(frames[clip]), clip.pictures(frames[clip]), encoder)

        return Encoded(*map(torch.cat, zip(*thread_map(encode, frames), strict=True)))

    @torch.no_grad()
    def _fit_coarse_probe(self, frames: Sequence[Frame]) -> None:
        samples, means, counts = [], [], []
        for grids, presence in _presence_batches(frames, 100):
            patches = grids.flatten(1, 2)
            samples.append(patches[:, torch.randperm(patches.shape[1])[:32]].flatten(0, 1))
            means.append(patches.mean(1))
            counts.append((presence == 1).sum(1).float())
        probe = self.coarse_probe
        probe.weight[0], probe.bias[0] = coarse_probe(*map(torch.cat, (samples, means, counts)))

    @torch.no_grad()
    def _fit_fine_probe(self, encoded: Encoded) -> None:
        in_focus = encoded.fine.any(-1)
        saliency = self.coarse_probe(encoded.coarse).movedim(-1, 1)
        enlarged = interpolate(saliency, in_focus.shape[-1], mode="bilinear")[:, 0]
        patches, pseudo_labels = encoded.fine[in_focus].float(), enlarged[in_focus] > THRESHOLD
        self.fine_probe.weight[0], self.fine_probe.bias[0] = fine_probe(patches, pseudo_labels)


def _presence_batches(frames: Sequence[Frame], size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """(N, h, h, D) patches with their (N, C) presence."""
    for start in range(0, len(frames), size):
        batch = frames[start : start + size]
        patches = torch.cat([clip.patches(np.array([t])).movedim(1, -1) for clip, t in batch])
        yield patches, send(np.stack([clip.presence[t] for clip, t in batch]), patches.device)


def _patch_targets(masks: Tensor, side: int) -> Tensor:
    """(N, S, S) masks as shares of each patch; −1 where any of it is unknown."""
    pixels = masks.cpu()  # MPS can't pool to a side that doesn't divide theirs
    shares = adaptive_avg_pool2d(pixels.clamp(min=0), side)
    unknown = adaptive_avg_pool2d(pixels.clamp(max=0), side) < 0
    return shares.masked_fill(unknown, -1).to(masks.device)


def _colour_jitter(pictures: Tensor) -> Tensor:
    brightness, tint = (torch.randn_like(pictures[:, :1, :1, :n]) for n in (1, 3))
    return (pictures * (0.25 * brightness + 0.06 * tint).exp()).clamp(max=255)
