"""The segment-attentive hierarchical consistency network (Ding and Li, IEEE TMI 2022)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, dropout1d, interpolate, pad

from sparsesurg.models.mstcn import DilatedResidualLayers, convolve

LEVELS = 3
SHORTEST = 79  # frames that survive three poolings; shorter videos repeat their last
POSITIONS = 19_971  # later frames share the last


class SAHC(nn.Module):
    """Frames attend to ever coarser segments. Pooling and attention look ahead: it is offline."""

    def __init__(self, features: int, classes: int, width: int, layers: int) -> None:
        super().__init__()
        self.project = nn.Conv1d(features, width, 1)
        self.frames = DilatedResidualLayers(width, layers + 1, 3, True)
        self.levels = nn.ModuleList(
            DilatedResidualLayers(width, layers, 3, True) for _ in range(LEVELS)
        )
        self.lateral = nn.Conv1d(width, width, 1)
        self.positions = nn.Parameter(0.02 * torch.randn(POSITIONS, width))
        self.attend = nn.MultiheadAttention(width, 8, batch_first=True)
        self.attended = nn.Sequential(nn.LayerNorm(width), nn.Dropout(0.1))
        self.feed_forward = nn.Sequential(
            nn.Linear(width, 8 * width),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(8 * width, width),
            nn.LayerNorm(width),
        )
        self.classify = nn.Linear(width, classes)

    def forward(self, features: Tensor) -> list[Tensor]:
        """(B, T, D) features to logits: of each level, coarsest first, and last of the frames."""
        length = features.shape[1]
        x = pad(features.mT, (0, max(0, SHORTEST - length)), mode="replicate")
        maps = [self.frames(convolve(self.project, dropout1d(x, 0.5, self.training).mT))]
        for level in self.levels:
            maps.append(avg_pool1d(level(maps[-1]).mT, 7, 3).mT)
        pyramid = [maps.pop()]
        for finer in reversed(maps):
            above = interpolate(pyramid[-1].mT, finer.shape[1], mode="linear").mT
            pyramid.append(above + convolve(self.lateral, finer))
        # The table is read once, since each reading has a gradient of its whole size.
        index = torch.arange(x.shape[-1], device=x.device).clamp(max=POSITIONS - 1)
        positions = self.positions[index]
        *segments, query = (level + positions[: level.shape[1]] for level in pyramid)
        for keys in reversed(segments):
            context, _ = self.attend(query, keys, keys, need_weights=False)
            query = self.feed_forward(query + self.attended(context))
        coarse = [p[:, : max(1, p.shape[1] * length // x.shape[-1])] for p in pyramid[:-1]]
        return [self.classify(level) for level in (*coarse, query[:, :length])]
