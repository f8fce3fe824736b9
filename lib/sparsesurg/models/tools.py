"""Two small networks for instruments: one segments them, and one says which tools they are."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, scaled_dot_product_attention

from sparsesurg.models.layers import block, resized
from sparsesurg.speed.precision import mixed


class ForegroundSegmenter(nn.Module):
    """Instrument or not, for each pixel: patch features say what, and the picture says where."""

    def __init__(self, features: int, width: int = 16) -> None:
        super().__init__()
        self.coarse, self.fine = nn.Linear(features, 2 * width), nn.Linear(features, 2 * width)
        self.patches = nn.Sequential(
            nn.BatchNorm2d(2 * width),
            nn.ReLU(),
            block(2 * width, 2 * width),
            nn.Conv2d(2 * width, width + 1, 1),
        )
        self.pixels, self.downsample = block(3, 8), block(8, width, stride=2)
        self.fuse = nn.Sequential(
            block(2 * width, width), block(width, width), nn.Conv2d(width, 8, 1)
        )
        self.head = nn.Sequential(block(8, 8, 1), nn.Conv2d(8, 1, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @mixed
    def forward(self, coarse: Tensor, fine: Tensor, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """(N, h, h, D), (N, 2h, 2h, D) and (N, S, S, 3) to (N, 2h, 2h) and (N, S, S) logits."""
        channels = dropout(torch.ones_like(coarse[:, :1, :1]), 0.2, self.training)
        fine = self.fine(fine * channels).movedim(-1, 1)
        coarse = self.coarse(coarse * channels).movedim(-1, 1)
        semantics = self.patches(fine + resized(coarse, fine))
        edges = self.pixels((pictures.movedim(-1, 1) / 255 + 0.04).log() + 1.2)
        halved = self.downsample(edges)
        fused = self.fuse(torch.cat([resized(semantics[:, 1:], halved), halved], 1))
        logits = self.head(resized(fused, edges) + edges) + resized(semantics[:, :1], edges)
        return semantics[:, 0], logits[:, 0]


class ToolClassifier(nn.Module):
    """Which tool each of a few patches shows: a transformer block that attends to nearby ones."""

    def __init__(self, features: int, tools: int, width: int = 64) -> None:
        super().__init__()
        self.embed, self.position = nn.Linear(features, width), nn.Linear(2, width)
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tools))

    def forward(self, patches: Tensor, positions: Tensor) -> Tensor:
        """(N, K, D) features at (N, K, 2) positions, from −2 to 2, to (N, K, tools) logits."""
        x = gelu(self.embed(dropout(patches, 0.3, self.training)) + self.position(positions))
        distance_bias = -3 * (positions[:, :, None] - positions[:, None]).square().sum(-1)
        queries, keys, values = self.qkv(x).chunk(3, -1)
        attended = self.project(scaled_dot_product_attention(queries, keys, values, distance_bias))
        x = x + dropout(attended, 0.1, self.training)
        return self.head(x + dropout(self.mlp(x), 0.1, self.training))
