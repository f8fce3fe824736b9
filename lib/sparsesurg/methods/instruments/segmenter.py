"""Tool masks from presence labels, and from any masks that there are."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from sparsesurg.kernels.components import connected_components, view_edge
from sparsesurg.methods.base import Method
from sparsesurg.methods.instruments.data import (
    ClipData,
    Frame,
    by_clip,
    distinct_frames,
    patches_of,
)
from sparsesurg.methods.instruments.fine_tuning import fine_tune
from sparsesurg.methods.instruments.naming import ToolNamer, named_components
from sparsesurg.methods.instruments.pseudo_labels import (
    probe_logits,
    pseudo_labels,
    refine,
    with_synthetic,
)
from sparsesurg.methods.instruments.tissue import TissueSegmenter
from sparsesurg.models.foreground import ForegroundNetwork
from sparsesurg.speed.device import batch_for
from sparsesurg.speed.threads import thread_map

Losses = dict[str, list[float]]  # of each step, by network
SURE = 2  # the mean logit that a component needs if it doesn't reach the edge of the view
LEAST_SHARE = 0.4  # of the crops that come from true masks, however few those are


class ToolSegmenter(Method):
    """Segments instruments as one class, then gives each connected component a tool."""

    @dataclass(frozen=True)
    class Config:
        encoder: str
        feature_size: int
        tool_count: int
        tissue_count: int = 0  # besides the background
        size: int = 308  # pixels a side
        steps: int = 400  # for presence; masks get twice as many
        max_masks: int = 600

    knows_instruments: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.network = ForegroundNetwork(config.encoder, config.size)
        self.namer = ToolNamer(config.feature_size, config.tool_count)
        self.tissue = TissueSegmenter(config.feature_size, config.tissue_count)
        self.register_buffer("knows_instruments", torch.tensor(False))
        self.eval()

    def start_from(self, earlier: Method) -> None:
        """Take those of another segmenter's parts that have the same name and shapes."""
        own, learned = self.state_dict(), earlier.state_dict()
        shared = own.keys() & learned.keys()
        other = {key.split(".")[0] for key in shared if own[key].shape != learned[key].shape}
        self.load_state_dict(own | {k: learned[k] for k in shared if k.split(".")[0] not in other})

    def fit(self, clips: Sequence[ClipData], rng: np.random.Generator) -> Losses:
        """Learn from presence alone. A model that knows instruments labels them for itself."""
        if not any((clip.presence == 1).any() for clip in clips):
            return {}
        frames, steps = self._unlabelled(clips, rng), self.config.steps
        pictures = self._pictures(frames)
        pasted, synthetic = with_synthetic(pictures[::3], rng)
        if self.knows_instruments:
            masks = self._pseudo_labels(frames, pictures, self.foreground(pictures))
        else:
            logits = probe_logits(self.network.backbone, pictures, pasted, synthetic)
            masks = self._pseudo_labels(frames, pictures, logits)
        self.namer.fit_probe(patches_of(frames), masks)
        losses = {"tool classifier": self.namer.fit(clips, steps, rng)}
        if not self.knows_instruments:
            pictures = torch.cat([pictures, pasted])
            masks = torch.cat([masks, masks[::3].maximum(synthetic)])
            weights = np.ones(len(masks))
            losses["pseudo-labels"] = fine_tune(self.network, pictures, masks, weights, steps, rng)
            self.knows_instruments.fill_(True)
        return losses

    def fit_masks(
        self, masked: Sequence[Frame], clips: Sequence[ClipData], rng: np.random.Generator
    ) -> Losses:
        """After `fit`, learn from at most `max_masks` masked frames, then self-train on others."""
        if not masked:
            return {}
        chosen = by_clip(masked[i] for i in rng.permutation(len(masked))[: self.config.max_masks])
        frames: list[Frame] = [(clip, t) for clip, at in chosen.items() for t in at]
        pictures, steps = self._pictures(frames), self.config.steps
        side = pictures.shape[-1]
        masks = torch.cat([c.coverage(side, at).sum(1).clamp(-1, 1) for c, at in chosen.items()])
        weights = np.ones(len(frames))
        losses = fine_tune(self.network, pictures, masks, weights, (steps + 1) // 2, rng)

        if others := [f for f in self._unlabelled(clips, rng) if f not in set(frames)]:
            more = self._pictures(others)
            guessed = self._pseudo_labels(others, more, self.foreground(more))
            pictures, masks = torch.cat([pictures, more]), torch.cat([masks, guessed])
            share = max(LEAST_SHARE, len(frames) / len(masks))
            weights = np.r_[
                weights * share / len(frames), [(1 - share) / len(others)] * len(others)
            ]
        losses += fine_tune(self.network, pictures, masks, weights, 3 * steps // 2, rng)
        return {"masks": losses, "tissue": self.tissue.fit(chosen, steps, rng)}

    def frozen(self) -> Self:
        copy = deepcopy(self)
        copy.network.backbone.freeze()
        return copy

    @torch.no_grad()
    def foreground(self, pictures: Tensor) -> Tensor:
        """(N, 3, S, S) pictures, as `resized` gives them, to (N, S/2, S/2) logits."""
        batches = pictures.split(batch_for(pictures.device))
        return torch.cat([self.network(batch)[0] for batch in batches])

    def resized(self, pictures: Tensor) -> Tensor:
        """`ClipData.pictures` as (N, 3, S, S) bytes, at the network's size."""
        values, side = pictures.movedim(-1, 1), self.network.backbone.size
        values = values if values.is_cpu else values.float()  # only a CPU resizes bytes
        return interpolate(values, side, mode="bilinear", antialias=True).round().byte()

    def predict(
        self, patches: Tensor, pictures: Tensor, positions: Sequence[int]
    ) -> Iterator[Tensor]:
        """The tools' (C, S/2, S/2) probabilities, on the host, at some positions of a clip."""
        if not len(positions):
            return
        votes, chosen = self.namer.classify(patches)[1].cpu(), self.resized(pictures[[*positions]])
        each = zip(positions, self.foreground(chosen).cpu(), chosen.cpu(), strict=True)
        for t, raw, picture in each:
            logits, edge = refine(raw, picture, 2), view_edge(picture.movedim(0, -1).numpy())
            components = [
                component
                for component in connected_components(logits.numpy() > 0)
                if edge[::2, ::2][component].any() or raw.numpy()[component].mean() > SURE
            ]
            yield logits.sigmoid() * named_components(components, votes[t], len(logits))

    def _unlabelled(self, clips: Sequence[ClipData], rng: np.random.Generator) -> list[Frame]:
        """As many frames as training can look at about twenty times each."""
        return distinct_frames(clips, 8 + self.config.steps * 2 // 5, rng)

    def _pictures(self, frames: Sequence[Frame]) -> Tensor:
        """Of frames that stand clip by clip, in rising order."""
        clips = by_clip(frames)
        return torch.cat(list(thread_map(lambda c: self.resized(c.pictures(clips[c])), clips)))

    def _pseudo_labels(self, frames: Sequence[Frame], pictures: Tensor, logits: Tensor) -> Tensor:
        """A frame whose labels say that it shows no tool has none."""
        masks = pseudo_labels(logits, pictures)
        masks[[row for row, (clip, t) in enumerate(frames) if not clip.presence[t].any()]] = 0
        return masks
