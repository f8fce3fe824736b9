"""An image encoder with a linear classifier on top, and where it looks."""

import torch
from torch import Tensor, nn

from sparsesurg.models.encoder import Encoder


class FrameClassifier(nn.Module):
    """(N, S, S, 3) pictures to (N, classes) logits."""

    def __init__(self, name: str, size: int, classes: int) -> None:
        super().__init__()
        self.encoder = Encoder(name, size, "cnn")
        self.classify = nn.Linear(self.encoder.network.num_features, classes)

    def embed(self, pictures: Tensor) -> Tensor:
        """(N, D): the average of the last layer."""
        return self.encoder(pictures)[1].mean((1, 2))

    def forward(self, pictures: Tensor) -> Tensor:
        return self.classify(self.embed(pictures))

    def grad_cam(self, pictures: Tensor, labels: Tensor) -> Tensor:
        """(N, h, w): max(0, Σ_d A_d · mean ∂z/∂A_d), for the last layer A and a label's logit z."""
        layer = self.encoder(pictures)[1].detach().requires_grad_()  # (N, h, w, D)
        logits = self.classify(layer.mean((1, 2))).take_along_dim(labels[:, None], 1)
        (gradients,) = torch.autograd.grad(logits.sum(), layer)
        maps = (layer.detach() * gradients.mean((1, 2), keepdim=True)).sum(-1).relu()
        return maps / (maps.amax((1, 2), keepdim=True) + 1e-12)
