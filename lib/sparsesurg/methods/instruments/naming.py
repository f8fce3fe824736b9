"""Which tool is it? Multiple-instance learning from each frame's tools, on frozen features."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d

from sparsesurg.kernels.components import majority_vote
from sparsesurg.methods.instruments.data import ClipData, patches_of, sample_frames
from sparsesurg.methods.instruments.losses import frame_presence, multiple_instance_loss
from sparsesurg.methods.instruments.probes import discriminant
from sparsesurg.methods.training import train
from sparsesurg.models.tools import ToolClassifier
from sparsesurg.speed.gpu import send

BATCH = 32  # frames
THRESHOLD = 1.5  # standard deviations along the probe, beyond which lie instruments


class ToolNamer(nn.Module):
    """A linear probe finds the patches that may show an instrument, and a classifier names them."""

    def __init__(self, features: int, tools: int) -> None:
        super().__init__()
        self.probe, self.classifier = nn.Linear(features, 1), ToolClassifier(features, tools)

    @torch.no_grad()
    def fit_probe(self, patches: Tensor, masks: Tensor) -> None:
        """From (N, D, h, h) features, and (N, S, S) masks of the instruments."""
        shares = interpolate(masks[:, None], patches.shape[-1], mode="bilinear", antialias=True)
        x = patches.movedim(1, -1).flatten(0, 2)
        centre = x.mean(0)
        weight = discriminant(x - centre, shares.flatten())
        weight = weight / ((x @ weight).std() + 1e-9)
        self.probe.weight[0], self.probe.bias[0] = weight, -centre @ weight

    def fit(self, clips: Sequence[ClipData], steps: int, rng: np.random.Generator) -> list[float]:
        """Train the classifier, and give each step's loss."""
        frames = sample_frames(clips, BATCH * steps, rng, with_tool=True)
        batches = (frames[start : start + BATCH] for start in range(0, len(frames), BATCH))

        def batch(_: float) -> tuple[Tensor, Tensor]:
            patches = patches_of(chosen := next(batches))
            presence = np.stack([clip.presence[t] for clip, t in chosen])
            return patches, send(presence, patches.device)

        def loss(patches: Tensor, presence: Tensor) -> Tensor:
            _, foreground, log_probs = self._classify_patches(patches)
            return multiple_instance_loss(foreground, log_probs, presence)

        return train(self.classifier, batch, loss, steps, 3e-3, "tool classifier")

    @torch.no_grad()
    def classify(self, patches: Tensor) -> tuple[Tensor, Tensor]:
        """A clip's (T, D, h, h) patches to its (C,) presence, and (T, C, h, h) votes for tools.

        A vote is a patch's log probability, with the clip's as its prior, shifted above zero.
        """
        chosen, foreground, log_probs = self._classify_patches(patches)
        presence = frame_presence(foreground, log_probs)
        log_prior = (presence.mean(0) + 0.02).log()
        votes = foreground[..., None] * (log_probs.clamp(min=-5) + log_prior + 9)
        frames, side = len(patches), patches.shape[-1]
        maps = votes.new_zeros(frames, side**2, votes.shape[-1])
        maps.scatter_(1, chosen[..., None].expand_as(votes), votes)
        best_quarter = presence.topk(max(1, round(frames / 4)), 0).values
        return best_quarter.mean(0), maps.mT.unflatten(2, (side, side))

    def _classify_patches(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The likeliest K patches of N frames: their indices, foreground and log probabilities."""
        side, tokens = patches.shape[-1], patches.movedim(1, -1).flatten(1, 2)
        scores, chosen = self.probe(tokens)[..., 0].detach().topk(max(3, side**2 * 5 // 32))
        positions = torch.stack([chosen % side, chosen // side], -1) * 4 / side - 2
        vectors = tokens.take_along_dim(chosen[..., None], 1)
        log_probs = self.classifier(vectors, positions).log_softmax(-1)
        return chosen, (3 * (scores - THRESHOLD)).sigmoid(), log_probs


def named_components(components: Iterable[np.ndarray], votes: Tensor, side: int) -> Tensor:
    """(C, side, side): 1 in and just around each component, for the tool with most votes."""
    enlarged = interpolate(votes[None], side, mode="bilinear")[0].numpy()
    labels = np.full((side, side), -1)
    for component in components:
        labels[component] = majority_vote(component, enlarged)
    one_hot = torch.tensor(labels == np.arange(len(votes))[:, None, None]).float()
    dilated = max_pool2d(one_hot, 3, 1, 1)  # so that an enlarged outline stays smooth
    return one_hot.where(one_hot.any(0), dilated)
