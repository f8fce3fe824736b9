"""Which clips to correct: those whose instruments best represent all the others."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sparsesurg.methods.instruments.data import ClipData
from sparsesurg.methods.instruments.naming import THRESHOLD


@torch.no_grad()
def representative_clips[C: ClipData](
    probe: nn.Module, clips: Sequence[C], offered: Sequence[C], count: int
) -> list[C]:
    """The next of the offered clips. Any other of `clips` that has a mask is corrected already."""
    candidates = [clip for clip in offered if (clip.presence == 1).any()] or list(offered)
    if not candidates:
        return []
    still_open = set(offered)
    corrected = [clip for clip in clips if len(clip.masked) and clip not in still_open]
    vectors = torch.stack([_mean_instrument(probe, clip) for clip in [*candidates, *corrected]])
    vectors = normalize(vectors - vectors.mean(0))
    similarity = vectors @ vectors[: len(candidates)].T
    return [candidates[i] for i in facility_location(similarity, count)]


def facility_location(similarity: Tensor, count: int) -> list[int]:
    """Greedily choose the items that most raise each item's similarity to its nearest chosen one.

    `similarity` is (N + M, N): of N candidates, and then of M items that are chosen already.
    """
    between, earlier = similarity.tensor_split([similarity.shape[1]])
    nearest = torch.cat([-torch.ones_like(between[:1]), earlier]).amax(0)
    chosen: list[int] = []
    for _ in range(min(count, len(between))):
        gains = between.maximum(nearest).sum(1)
        gains[chosen] = -torch.inf
        chosen.append(int(gains.argmax()))
        nearest = nearest.maximum(between[chosen[-1]])
    return chosen


def _mean_instrument(probe: nn.Module, clip: ClipData) -> Tensor:
    patches = clip.patches(np.s_[::4]).movedim(1, -1).flatten(0, 2)
    instrument = (probe(patches) > THRESHOLD).float()
    return (instrument * patches).sum(0) / (instrument.sum() + 1)
