"""One video as the timeline methods see it."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Recording:
    """A row for each sampled frame. `recording[rows]` is a part of it."""

    times: Tensor  # (T,) rising seconds
    frames: Tensor  # (T, D) the encoder's vector for the frame
    parts: Tensor  # (T, P, D) and for each different thing in it, in half precision
    motion: Tensor  # (T, 4, 8, 8) speeds to the right, down, left and up; or (T, 0, 8, 8)

    @classmethod
    def of_pictures(cls, times: Tensor, frames: Tensor, parts: Tensor, grids: Tensor) -> Recording:
        """From the encoder's outputs and each frame's `frame_grid`."""
        return cls(times, frames, parts, grids.movedim(-1, 1))

    @classmethod
    def of_vectors(cls, vectors: Tensor, times: Tensor | None = None) -> Recording:
        """From (T, D) features alone, by default one a second. A frame is its own only part."""
        if times is None:
            times = torch.arange(len(vectors), device=vectors.device).float()
        nothing = vectors.new_zeros(len(vectors), 0, 8, 8)
        return cls(times, vectors, vectors[:, None], nothing)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Tensor) -> Recording:
        return Recording(*(getattr(self, field.name)[rows] for field in fields(self)))

    def cpu(self) -> Recording:
        """The same on the host."""
        return Recording(*(getattr(self, field.name).cpu() for field in fields(self)))
