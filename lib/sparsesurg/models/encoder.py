"""An image encoder that gives one vector per frame and one per patch."""

import numpy as np
import torch
from torch import Tensor, nn

from sparsesurg.models.weights import timm_model
from sparsesurg.speed.precision import has_int8, mixed

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Normalise(nn.Module):
    """From (N, 3, H, W) values in 0–255 to what a network was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean)[:, None, None], persistent=False)
        self.register_buffer("std", 255 * torch.tensor(std)[:, None, None], persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures.float() - self.mean) / self.std


class Encoder(nn.Module):
    """Any timm transformer or convolutional network, without its classifier."""

    def __init__(self, name: str, size: int, setting: str = "encoder") -> None:
        """A transformer rounds `size` up to whole patches."""
        super().__init__()
        self.network, self.size = timm_model(name, setting, num_classes=0), size
        if hasattr(self.network, "set_input_size"):
            self.size += -size % self.network.patch_embed.patch_size[0]
            self.network.set_input_size(img_size=(self.size, self.size))
        recipe = self.network.pretrained_cfg
        self.normalise = Normalise(recipe["mean"], recipe["std"])

    @mixed
    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """(N, S, S, 3) bytes to (N, D) frame features and (N, h, w, D) patch features."""
        tokens = self.network.forward_features(self.normalise(pictures.permute(0, 3, 1, 2)))
        if tokens.ndim == 4:
            channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
            patches = tokens if channels_last else tokens.permute(0, 2, 3, 1)
            return patches.mean((1, 2)), patches
        prefix = self.network.num_prefix_tokens  # the class token, then any registers
        side = int(np.sqrt(tokens.shape[1] - prefix))
        frame = tokens[:, 0] if prefix else tokens.mean(1)
        return frame, tokens[:, prefix:].unflatten(1, (side, side))


def frozen_encoder(name: str, size: int, device: torch.device, callers: int = 0) -> Encoder:
    """One that is never trained, in the quickest form that the device has for so many `callers`."""
    with torch.random.fork_rng([]):  # or a run would depend on whether this was needed
        encoder = Encoder(name, size).to(device).eval()
    if has_int8(device):
        from sparsesurg.speed.int8 import quantise

        quantise(encoder.network, encoder.size, callers=callers)
    return encoder
