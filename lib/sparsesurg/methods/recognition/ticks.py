"""An even clock for frames that may be too many, or unevenly spaced."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

EARLY = 0.25  # of a tick; a frame this much too early for one still counts as on time
AHEAD = 0.4  # of a frame; under a half, so that a clear frame keeps its own label


def tick_of(elapsed: np.ndarray, step: float) -> np.ndarray:
    """The last tick that has passed, so many seconds after the first frame."""
    return np.floor(elapsed / step + EARLY).astype(int)


@dataclass(frozen=True)
class Ticks:
    """A tick holds the frames since the one before it. Across a gap, the next frame repeats.

    >>> ticks = Ticks.of(torch.tensor([0.0, 1, 2, 6]), step=2)
    >>> ticks.pool(torch.tensor([[0.0], [1], [3], [9]])).T
    tensor([[0., 2., 9., 9.]])
    """

    groups: Tensor  # (T,) frames with the same number are pooled
    source: Tensor  # (N,) the group that each tick shows
    place: Tensor  # (T,) where each frame lies among the ticks, as a fraction

    @classmethod
    def of(cls, times: Tensor, step: float) -> Ticks:
        """For (T,) rising seconds."""
        elapsed = times.double().numpy() - float(times[0])
        passed = tick_of(elapsed, step)
        closes = np.diff(passed, prepend=-1) > 0
        groups = closes.cumsum() - closes
        ends = passed[closes] if closes[-1] else np.append(passed[closes], passed[-1] + 1)
        source = ends.searchsorted(np.arange(ends[-1] + 1))
        middles = np.bincount(groups, elapsed) / np.bincount(groups)
        place = np.interp(elapsed, middles, ends)
        return cls(*map(torch.from_numpy, (groups, source, place.astype(np.float32))))

    def __len__(self) -> int:
        return len(self.source)

    def pool(self, values: Tensor) -> Tensor:
        """(T, D) of the frames to (N, D) means."""
        counts = self.groups.bincount()
        sums = values.new_zeros(len(counts), values.shape[1]).index_add_(0, self.groups, values)
        return (sums / counts[:, None])[self.source]

    def spread(self, values: Tensor) -> Tensor:
        """(N, D) of the ticks to (T, D), by linear interpolation.

        A frame's label holds until the next frame, so it is read a little way towards that one.
        """
        place = self.place + AHEAD * self.place.diff(append=self.place[-1:]).clamp(max=1)
        before = place.long()
        after = (before + 1).clamp(max=len(self) - 1)
        return values[before].lerp(values[after], (place - before)[:, None])

    @property
    def nearest(self) -> Tensor:
        """(T,): each frame's tick."""
        return self.place.round().long()
