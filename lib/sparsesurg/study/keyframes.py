"""Key frames, and the frames that lie between them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from sparsesurg.speed.gpu import send
from sparsesurg.study.border import resize
from sparsesurg.study.video import Video

BATCH = 8


def thin(frames: Iterable[int], spacing: int) -> list[int]:
    """The first frame, and each next one that is `spacing` or more after the last one kept."""
    kept: list[int] = []
    for frame in frames:
        if not kept or frame - kept[-1] >= spacing:
            kept.append(frame)
    return kept


@dataclass(frozen=True)
class Stretch:
    """Target frames that share their neighbouring keys. Pictures are (3, H, W), in 0–255."""

    frames: list[int]
    pictures: Tensor
    keys: dict[int, Tensor]  # the key before and the key after; outside the outer keys, just one

    @property
    def distances(self) -> Tensor:
        """(targets, keys), in frames."""
        gaps = torch.tensor(self.frames)[:, None] - torch.tensor(list(self.keys))
        return send(gaps.abs(), self.pictures.device)


def stretches(
    video: Video,
    keys: Sequence[int],
    targets: Iterable[int],
    size: Sequence[int],
    device: torch.device,
) -> Iterator[Stretch]:
    """Batches of the targets that aren't keys, with only two keys in memory at a time."""

    def squares(frames: Iterable[int]) -> Iterator[Tensor]:
        for picture in video.read(frames):
            yield send(resize(picture, *size), device).movedim(-1, 0)

    wanted = np.setdiff1d(list(targets), keys).astype(int)
    after = np.searchsorted(keys, wanted)
    keys = [keys[i] for i in np.union1d(after - 1, after) if 0 <= i < len(keys)]  # those needed
    pictures, upcoming = squares(wanted), zip(keys, squares(keys), strict=True)
    pair: list[tuple[int, Tensor]] = []
    for group in np.split(wanted, np.searchsorted(wanted, keys)):
        pair = [*pair[-1:], *islice(upcoming, 1)]
        for start in range(0, len(group), BATCH):
            frames = group[start : start + BATCH].tolist()
            yield Stretch(frames, torch.stack(list(islice(pictures, len(frames)))), dict(pair))
