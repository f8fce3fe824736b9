"""Timelines guessed without looking at the video."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from sparsesurg.kernels.diffusion import flanking

STRETCHES = 20  # of a video
ELAPSED_BINS = 96  # eight for each doubling of the time, from about 10 s to 11 hours


def one_hot_labels(labels: Tensor, classes: int) -> Tensor:
    """(T, C), all zero where the label is −1."""
    return one_hot(labels + 1, classes + 1)[:, 1:].float()


def midpoint(clicks: Tensor) -> Tensor:
    """Each frame takes the phase of the nearest click.

    >>> midpoint(torch.tensor([-1, 0, -1, -1, -1, -1, 1, -1])).tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    """
    before, after = flanking(clicks)
    time = torch.arange(len(clicks), device=clicks.device)
    return clicks[before.where(time - before <= after - time, after)]


class ByPosition(nn.Module):
    """The commonest class this far through the training videos. It knows each video's length."""

    position: Tensor
    bins = STRETCHES

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("position", torch.zeros(self.bins, classes))

    def add(self, times: Tensor, labels: Tensor) -> None:
        """Count one video's (T,) labels, in which −1 is unlabelled."""
        counts = one_hot_labels(labels, self.position.shape[1]) / len(labels)
        self.position.index_add_(0, self.bin_of(times), counts)

    def predict(self, times: Tensor) -> Tensor:
        """(T, C) probabilities. Where nothing was counted, they are the classes' overall shares."""
        counts = self.position + 1e-6 * (self.position.sum(0) + 1e-3)
        return normalize(counts, p=1, dim=1)[self.bin_of(times)]

    def bin_of(self, times: Tensor) -> Tensor:
        progress = (times - times[0]) / (times[-1] - times[0]).clamp(min=1e-6)
        return (progress * self.bins).long().clamp(max=self.bins - 1)


class ByClock(ByPosition):
    """The same by the seconds since the start, which a live method knows too."""

    bins = ELAPSED_BINS

    def bin_of(self, times: Tensor) -> Tensor:
        return (8 * torch.log2(1 + (times - times[0]) / 10)).long().clamp(max=self.bins - 1)
