"""Clips in memory, with a planted answer: a bar enters from the left, and only its tip says which
of two tools it is. So presence alone can teach a class map the tip, but not the shaft."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d, avg_pool2d, pad

FEATURES, TOOLS, GRID, SIDE = 12, 2, 8, 32


def embed(instrument, tips):
    """(T, 1, h, h) and (T, TOOLS, h, h) shares of each patch to noisy (T, FEATURES, h, h)."""
    features = 0.5 * torch.randn(len(tips), FEATURES, *tips.shape[2:])
    features[:, : 1 + TOOLS] += 3 * torch.cat([instrument, tips], 1)
    return features


@dataclass(eq=False)
class PlantedClip:
    tool: int | None
    length: int = 3

    def __post_init__(self):
        self.frames = self.masked = np.arange(self.length)
        self.tools = np.array([tool == self.tool for tool in range(TOOLS)], int)
        self.presence = np.tile(self.tools, (self.length, 1))
        self.masks, tips = torch.zeros(2, self.length, TOOLS, SIDE, SIDE)
        if self.tool is not None:
            top, end = 4 * int(torch.randint(6, ())), 4 * int(torch.randint(4, 6, ()))
            self.masks[:, self.tool, top : top + 8, :end] = 1
            tips[:, self.tool, top : top + 8, end - 4 : end] = 1
        instrument = self.masks.sum(1, keepdim=True)
        self._patches = embed(avg_pool2d(instrument, 4), avg_pool2d(tips, 4))

    def labels(self, by_frame):
        return torch.tensor(self.presence if by_frame else self.tools).float()

    def patches(self, at=np.s_[:]):
        return self._patches[at]

    def pictures(self, at=np.s_[:]):
        """Grey instruments on red."""
        instrument = self.masks[at].sum(1).repeat_interleave(4, 1).repeat_interleave(4, 2)
        return torch.where(instrument[..., None] > 0, 180, torch.tensor([180, 40, 40])).byte()

    def coverage(self, side, at=np.s_[:]):
        return adaptive_avg_pool2d(self.masks[at], side)

    def tissue(self, side, at=np.s_[:]):
        """Only the tools were drawn."""
        return pad(1 - self.coverage(side, at).sum(1, keepdim=True), (0, 0, 0, 0, 0, 1))


def planted_clips(count):
    return [PlantedClip((0, 1, None)[n % 3]) for n in range(count)]


def tool_iou(predict, clips):
    """Of `predict`, which gives a clip's (T, TOOLS, SIDE, SIDE) probabilities."""
    guess = torch.cat([predict(clip) > 0.5 for clip in clips])
    truth = torch.cat([clip.masks > 0 for clip in clips])
    return float((guess & truth).sum() / (guess | truth).sum())
