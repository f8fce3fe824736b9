"""Two small networks for instruments: one draws their outline, and one names them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, scaled_dot_product_attention

from sparsesurg.models.layers import block, resized
from sparsesurg.speed.precision import mixed


class Outliner(nn.Module):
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
        self.pixels, self.halved = block(3, 8), block(8, width, stride=2)
        self.both = nn.Sequential(
            block(2 * width, width), block(width, width), nn.Conv2d(width, 8, 1)
        )
        self.last = nn.Sequential(block(8, 8, 1), nn.Conv2d(8, 1, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @mixed
    def forward(self, coarse: Tensor, fine: Tensor, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """(N, h, h, D), (N, 2h, 2h, D) and (N, S, S, 3) to (N, 2h, 2h) and (N, S, S) logits."""
        kept = dropout(torch.ones_like(coarse[:, :1, :1]), 0.2, self.training)
        detail = self.fine(fine * kept).movedim(-1, 1)
        meaning = self.patches(detail + resized(self.coarse(coarse * kept).movedim(-1, 1), detail))
        edges = self.pixels((pictures.movedim(-1, 1) / 255 + 0.04).log() + 1.2)
        halved = self.halved(edges)
        merged = self.both(torch.cat([resized(meaning[:, 1:], halved), halved], 1))
        logits = self.last(resized(merged, edges) + edges) + resized(meaning[:, :1], edges)
        return meaning[:, 0], logits[:, 0]


class Namer(nn.Module):
    """Which tool each of a few patches belongs to, judged together with the patches near it."""

    def __init__(self, features: int, tools: int, width: int = 64) -> None:
        super().__init__()
        self.enter, self.place = nn.Linear(features, width), nn.Linear(2, width)
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.hear = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.name = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, tools))

    def forward(self, patches: Tensor, places: Tensor) -> Tensor:
        """(N, K, D) features at (N, K, 2) places, from −2 to 2 across a frame, to (N, K, tools)."""
        x = gelu(self.enter(dropout(patches, 0.3, self.training)) + self.place(places))
        nearness = -3 * (places[:, :, None] - places[:, None]).square().sum(-1)
        queries, keys, values = self.ask(x).chunk(3, -1)
        heard = self.hear(scaled_dot_product_attention(queries, keys, values, nearness))
        x = x + dropout(heard, 0.1, self.training)
        return self.name(x + dropout(self.think(x), 0.1, self.training))
