"""Small heads on frozen patch features: which tool, which tissue, and each instrument's box."""

from torch import Tensor, nn
from torch.nn.functional import (
    dropout,
    gelu,
    interpolate,
    pixel_unshuffle,
    scaled_dot_product_attention,
)

from sparsesurg.models.layers import block
from sparsesurg.speed.precision import mixed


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


class TissueHead(nn.Module):
    """Each patch sees its neighbours and the whole frame, and labels its four quarters."""

    def __init__(self, features: int, classes: int, width: int = 64) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Dropout2d(0.2), block(features, width, 1))
        self.local, self.scene = block(width, width), nn.Conv2d(width, width, 1)
        self.head = nn.Sequential(
            block(width, width), nn.Conv2d(width, 4 * classes, 1), nn.PixelShuffle(2)
        )

    @mixed
    def forward(self, patches: Tensor) -> Tensor:
        """(N, D, h, h) features to (N, classes, 2h, 2h) logits."""
        x = self.embed(patches)
        return self.head(x + self.local(x) + self.scene(x.mean((2, 3), keepdim=True)))


class BoxHead(nn.Module):
    """An anchor-free detector's maps, from patch features and the instruments' outline."""

    def __init__(self, features: int, outputs: int, width: int = 96) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Dropout2d(0.3), block(features, width, 1))
        self.outline = block(16, width)
        self.blocks = nn.ModuleList(block(width, width) for _ in range(4))
        self.head = nn.Conv2d(width, outputs, 1)

    @mixed
    def forward(self, patches: Tensor, foreground: Tensor) -> Tensor:
        """(N, D, h, h) features and (N, 1, S, S) probabilities to (N, outputs, h, h)."""
        outline = interpolate(foreground, 4 * patches.shape[-1], mode="bilinear")
        x = self.embed(patches) + self.outline(pixel_unshuffle(outline, 4))
        for layer in self.blocks:
            x = x + layer(x)
        return self.head(x)
