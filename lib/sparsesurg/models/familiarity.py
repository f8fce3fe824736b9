"""Whether a recording is like those that a model learned from: nearest-neighbour novelty."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

PROTOTYPES = 48  # of each patient
SAMPLE = 512  # frames of a video that are looked at
MARGIN = 1.15  # over the distance of the training patients from each other


class Frames(Protocol):
    @property
    def frames(self) -> Tensor:
        """(T, D)."""


class Familiarity(nn.Module):
    """A frame's novelty is its distance from the nearest prototype of the training frames.

    It is scaled so that 1 is a little more than a new patient of the same study would score.
    """

    prototypes: Tensor
    usual: Tensor  # each training video's median distance from the other patients

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("prototypes", torch.zeros(0, 0))
        self.register_buffer("usual", torch.zeros(0))

    def fit(self, recordings: Sequence[Frames], patients: Sequence[str]) -> Familiarity:
        """Add these videos to what is familiar."""
        videos = [_spread(recording.frames, SAMPLE) for recording in recordings]
        if len(set(patients)) == 1:  # the halves of its videos stand in for other patients
            videos = [half for video in videos for half in video.chunk(2)]
            patients = [str(number) for number in range(len(videos))]
        pairs = list(zip(videos, patients, strict=True))
        prototypes = {
            patient: _prototypes(torch.cat([video for video, whose in pairs if whose == patient]))
            for patient in dict.fromkeys(patients)
        }
        earlier = self.prototypes.reshape(len(self.prototypes), videos[0].shape[1])
        usual = []
        for video, patient in pairs:
            others = torch.cat([earlier, *(prototypes[p] for p in prototypes if p != patient)])
            usual.append(_nearest(video, others if len(others) else video).median())
        self.prototypes = torch.cat([earlier, *prototypes.values()])
        self.usual = torch.cat([self.usual, torch.stack(usual)])
        return self

    def forward(self, recording: Frames) -> Tensor:
        """The median novelty of its frames. Over 1, the recording is unfamiliar."""
        return self.novelty(_spread(recording.frames, SAMPLE)).median()

    def novelty(self, frames: Tensor) -> Tensor:
        """(T,) for (T, D) frame features."""
        least = self.prototypes.std(0, correction=0).norm() / 10 + 1e-6  # features may repeat
        limit = MARGIN * self.usual.quantile(0.9).maximum(least)
        return _nearest(frames, self.prototypes) / limit


def _spread(frames: Tensor, count: int) -> Tensor:
    return frames[:: -(-len(frames) // count)].float()


def _nearest(frames: Tensor, prototypes: Tensor) -> Tensor:
    return torch.cdist(frames, prototypes).amin(1)


def _prototypes(frames: Tensor) -> Tensor:
    """Centres by k-means."""
    centres = _spread(frames, PROTOTYPES)
    for _ in range(3):
        members = one_hot(torch.cdist(frames, centres).argmin(1), len(centres)).float()
        centres = normalize(members + 1e-9, p=1, dim=0).T @ frames
    return centres
