"""A short description of each frame, learned without labels, that travels between patients."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d, interpolate, normalize, pad

from sparsesurg.kernels.parts import refine_centres

WORDS = 256
CHUNK = 128  # frames at once, which bounds the memory
SAMPLE = 30_000  # parts from which the visual words are learned


def standardise(values: Tensor, repeats: Tensor | None = None) -> Tensor:
    """Give each column of (T, D) mean 0 and deviation 1. Zero rows stay zero.

    Each row counts as often as `repeats` says, or else once.
    """
    present = (values.abs().amax(1) > 0).to(values)
    shares = normalize(present if repeats is None else present * repeats, p=1, dim=0)
    centred = (values - shares @ values) * present[:, None]
    deviation = (shares @ centred.square()).sqrt()
    return centred * ((deviation > 1e-5) / deviation.clamp(min=1e-5))


def standardise_so_far(values: Tensor) -> Tensor:
    """Likewise, but each row only by the rows up to it."""
    values = values - values[:1]  # keeps the running sums small
    count = torch.arange(1, len(values) + 1, device=values.device)[:, None]
    mean = values.cumsum(0) / count
    return (values - mean) * (values.square().cumsum(0) / count - mean**2).clamp(min=1e-6).rsqrt()


def moving_average(values: Tensor, reach: int) -> Tensor:
    """Each row of (T, D), averaged with those up to `reach` before and after it."""
    sums = pad(values.cumsum(0), (0, 0, 1, 0))
    time = torch.arange(len(values), device=values.device)
    first, last = (time - reach).clamp(min=0), (time + reach + 1).clamp(max=len(values))
    return (sums[last] - sums[first]) / (last - first)[:, None]


def principal_axes(points: Tensor, count: int) -> Tensor:
    """(D, count): the main directions of centred points, a quarter of the way to whitening them."""
    variances, axes = torch.linalg.eigh((points.T @ points / len(points)).cpu())
    softened = (axes / variances.clamp(min=1e-6) ** 0.125)[:, -count:]
    return pad(softened, (0, count - softened.shape[1])).to(points.device)


def rebin(values: Tensor, count: int) -> Tensor:
    """(T, D) to (count, D): averaged over equal stretches of time, or stretched linearly."""
    if count > len(values):
        return interpolate(values.T[None], count, mode="linear")[0].T
    movable = values.cpu() if values.is_mps else values  # MPS can't divide unevenly
    return adaptive_avg_pool1d(movable.T, count).T.to(values.device)


def learn_words(parts: Tensor) -> Tensor:
    """(WORDS, D): a vocabulary for a bag of visual words, by k-means on (N, D) unit vectors."""
    return refine_centres(parts, parts[torch.randint(len(parts), (WORDS,))], steps=10)


def count_words(parts: Tensor, words: Tensor) -> Tensor:
    """For (T, P, D) parts: each word's best likeness in a frame, and its share of the frame."""
    likeness = normalize(parts, dim=-1) @ words.T
    return torch.cat([likeness.amax(1), (20 * likeness).softmax(-1).mean(1).sqrt()], 1)


class Descriptor(nn.Module):
    """The frame's feature and the visual words among its parts, relative to its own video."""

    words: Tensor
    axes: Tensor
    width = 64

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("words", torch.zeros(WORDS, features))
        self.register_buffer("axes", torch.zeros(features + 2 * WORDS, self.width))

    def fit[V](
        self, read: Callable[[V], tuple[Tensor, Tensor]], videos: Sequence[V], bins: int
    ) -> None:
        """Learn the words by k-means, then the principal axes of the videos cut into `bins`."""
        sample = torch.cat([_some(read(video)[1], SAMPLE // len(videos)) for video in videos])
        self.words = learn_words(sample)
        coarse = torch.cat([rebin(self._long(*read(video)), bins) for video in videos])
        self.axes = principal_axes(coarse, self.width)

    def forward(self, frames: Tensor, parts: Tensor) -> Tensor:
        """A video's (T, D) frame features and (T, D, P) parts to (T, width)."""
        return self._long(frames, parts) @ self.axes

    def _long(self, frames: Tensor, parts: Tensor) -> Tensor:
        centre = parts.mT.mean((0, 1))
        words = torch.cat(
            [count_words(chunk.mT - centre, self.words) for chunk in parts.split(CHUNK)]
        )
        joined = normalize(standardise(torch.cat([frames, words], 1)), dim=1)
        return joined - joined.mean(0)


def _some(parts: Tensor, count: int) -> Tensor:
    """(count, D): a video's parts at random, centred and of unit length."""
    every = parts.mT.flatten(0, 1)
    return normalize(every[torch.randperm(len(every))[:count]] - every.mean(0))
