"""A light segmenter: a feature pyramid on a pretrained convolutional encoder."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sparsesurg.models.encoder import Normalise
from sparsesurg.models.weights import timm_model


class FPN(nn.Module):
    """The encoder's maps at strides 16, 8 and 4 are each projected, and added to the next."""

    def __init__(self, backbone: str, classes: int, width: int) -> None:
        super().__init__()
        scales = (1, 2, 3)
        self.encoder = timm_model(backbone, "fpn_encoder", features_only=True, out_indices=scales)
        self.normalise = Normalise(*(self.encoder.pretrained_cfg[name] for name in ("mean", "std")))
        channels = self.encoder.feature_info.channels()
        self.lateral = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in channels)
        self.head = nn.Sequential(
            nn.Conv2d(width, width, 3, padding=1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, classes, 1),
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pictures: Tensor) -> Tensor:
        """(N, 3, H, W) pictures in 0–255 to (N, classes, H, W) logits."""
        maps = self.encoder(self.normalise(pictures))
        levels = [lateral(level) for lateral, level in zip(self.lateral, maps, strict=True)]
        merged = levels.pop()
        for level in reversed(levels):
            merged = level + interpolate(merged, level.shape[-2:], mode="bilinear")
        return interpolate(self.head(merged).contiguous(), pictures.shape[-2:], mode="bilinear")
