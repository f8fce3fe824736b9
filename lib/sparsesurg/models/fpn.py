"""Light segmenters: feature pyramid networks (FPNs) on a pretrained convolutional encoder."""

import torch
from torch import Tensor, nn

from sparsesurg.models.encoder import Normalise
from sparsesurg.models.layers import block, resized
from sparsesurg.models.weights import timm_model
from sparsesurg.speed.precision import mixed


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

    @mixed
    def forward(self, pictures: Tensor) -> Tensor:
        """(N, 3, H, W) pictures in 0–255 to (N, classes, H, W) logits."""
        merged = _top_down(self.lateral, self.encoder(self.normalise(pictures)))
        return resized(self.head(merged), pictures)


class HighResFPN(nn.Module):
    """A pyramid that also reads the encoder's first layer, so that thin jaws survive."""

    def __init__(self, backbone: str, classes: int, width: int = 32, head_width: int = 16) -> None:
        super().__init__()
        self.encoder = timm_model(backbone, "fpn_encoder", features_only=True, out_indices=range(4))
        self.normalise = Normalise(*(self.encoder.pretrained_cfg[name] for name in ("mean", "std")))
        first, *channels = self.encoder.feature_info.channels()
        self.lateral = nn.ModuleList(block(inputs, width, 1) for inputs in channels)
        self.merge = nn.Sequential(block(width, width), nn.Conv2d(width, head_width, 1))
        self.edges = nn.Conv2d(first, head_width, 1)
        self.head = nn.Sequential(
            nn.BatchNorm2d(head_width), nn.ReLU(), nn.Conv2d(head_width, classes, 3, padding=1)
        )
        last_frozen = self.encoder.feature_info.module_name(1)
        for name, part in self.encoder.named_children():  # edge detectors need no training
            part.requires_grad_(False)
            if name == last_frozen:
                break
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @mixed
    def forward(self, pictures: Tensor) -> Tensor:
        """(N, 3, H, W) pictures in 0–255 to (N, classes, H/2, W/2) logits."""
        first, *maps = self.encoder(self.normalise(pictures))
        merged = _top_down(self.lateral, maps)
        return self.head(resized(self.merge(merged), first) + self.edges(first))


def _top_down(laterals: nn.ModuleList, maps: list[Tensor]) -> Tensor:
    *finer, merged = (lateral(level) for lateral, level in zip(laterals, maps, strict=True))
    for level in reversed(finer):
        merged = level + resized(merged, level)
    return merged
