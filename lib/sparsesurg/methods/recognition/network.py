"""A small temporal convolutional network, for studies with enough segments to train one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu, pad

from sparsesurg.methods.training import train

WIDTH, LAYERS = 64, 4
EPOCHS, STEPS = 150, 200  # it is trained until it reaches either
BATCH, LENGTH = 16, 64
LOOKS = 12  # rows of its input in a typical segment
NOISE, SHIFT, TEMPO, DROPOUT = 0.7, 0.5, 0.25, 0.3


def spacing(scale: float) -> int:
    """The ticks between two rows that the first layer reads together."""
    return max(1, round(scale / LOOKS))


def memory(scale: float) -> int:
    """How many ticks a causal network looks back."""
    return 2 * (2**LAYERS - 1) * spacing(scale)


class TemporalNetwork(nn.Module):
    """Residual dilated convolutions, from (B, N, D) points to (B, N, K) log-probabilities."""

    def __init__(self, features: int, states: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.project, self.classify = nn.Linear(features, WIDTH), nn.Linear(WIDTH, states)
        self.layers = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in range(LAYERS))

    def forward(self, points: Tensor, spacing: int = 1) -> Tensor:
        hidden, length = self.project(points), points.shape[1]
        for depth, layer in enumerate(self.layers):  # at this size, quicker than Conv1d
            gap = spacing * 2**depth
            padded = pad(hidden, (0, 0, 2 * gap, 0) if self.causal else (0, 0, gap, gap))
            taps = torch.cat([padded[:, i * gap : i * gap + length] for i in range(3)], -1)
            kept = dropout(torch.ones_like(hidden[:, :1]), DROPOUT, self.training)
            hidden = hidden + kept * gelu(layer(taps))
        return self.classify(hidden).log_softmax(-1)

    def fit(self, points: Sequence[Tensor], states: Sequence[Tensor], scale: float) -> None:
        """Learn soft labels from clips at a random tempo, with noise, a shift and mixup."""
        inputs, targets = torch.cat(list(points)), torch.cat(list(states))
        noise = NOISE * torch.randn(4096, inputs.shape[1])

        def batch() -> list[Tensor]:
            tempo = spacing(scale) * (TEMPO * torch.randn(BATCH, 1)).exp()
            rows = torch.randint(len(inputs), (BATCH, 1)) + (tempo * torch.arange(LENGTH)).long()
            clips = inputs[rows % len(inputs)] + noise[torch.randint(len(noise), rows.shape)]
            clips += SHIFT * torch.randn_like(clips[:, :1])
            mix = torch.rand(BATCH, 1, 1) / 2
            return [x.lerp(x.roll(1, 0), mix) for x in (clips, targets[rows % len(inputs)])]

        def loss() -> Tensor:
            clips, soft = batch()  # not drawn ahead, since it shares torch's generator with dropout
            return -(self(clips) * soft).sum(-1).mean()

        steps = min(STEPS, round(EPOCHS * len(inputs) / spacing(scale) / BATCH / LENGTH) + 1)
        with torch.enable_grad():
            train(self, lambda _: [], loss, steps, 5e-3, "ours: temporal network")
