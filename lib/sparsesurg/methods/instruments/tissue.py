"""The other classes of a study's masks, such as organs, from frozen patch features."""

import numpy as np
import torch
from torch import Tensor, nn

from sparsesurg.methods.instruments.data import ClipData
from sparsesurg.methods.instruments.losses import tissue_loss
from sparsesurg.methods.training import train
from sparsesurg.models.tools import TissueHead
from sparsesurg.speed.gpu import send

BATCH = 16  # frames


class TissueSegmenter(nn.Module):
    """Class 0 is the background. It says nothing until it has seen a mask that shows tissue."""

    is_fitted: Tensor

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.head = TissueHead(features, 1 + classes)
        self.register_buffer("is_fitted", torch.tensor(False))

    def fit(
        self, masked: dict[ClipData, np.ndarray], steps: int, rng: np.random.Generator
    ) -> list[float]:
        """A mask that shows no tissue is left out, since only its tools may have been drawn."""
        patches = torch.cat([clip.patches(at).half() for clip, at in masked.items()])
        shares = torch.cat([c.tissue(2 * patches.shape[-1], at) for c, at in masked.items()])
        drawn = np.flatnonzero(shares[:, 1:].sum((1, 2, 3)).cpu().numpy())
        if not len(drawn):
            return []

        def batch(_: float) -> list[Tensor]:
            rows = send(rng.choice(drawn, BATCH), patches.device)
            pair = [patches[rows].float(), shares[rows]]
            return [part.flip(-1) for part in pair] if rng.random() < 0.25 else pair

        self.is_fitted.fill_(True)
        return train(
            self.head, batch, lambda x, y: tissue_loss(self.head(x), y), steps, 3e-3, "tissue"
        )

    @torch.no_grad()
    def forward(self, patches: Tensor) -> Tensor | None:
        """(T, D, h, h) features to (T, 1 + classes, 2h, 2h) probabilities, on the host."""
        return self.head(patches).softmax(1).cpu() if self.is_fitted else None
