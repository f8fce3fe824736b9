"""Instrument or not, for each pixel: a partly fine-tuned encoder, and a decoder."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, pixel_shuffle

from sparsesurg.models.encoder import Encoder
from sparsesurg.models.layers import block, resized
from sparsesurg.speed.precision import has_int8, mixed

KEPT = 3 / 4  # of a transformer's blocks; the later ones locate instruments no better
TUNED = 1 / 3  # of what is kept, at its end
WINDOW = 0.45  # of the side: the crops that a transformer is trained on


class Backbone(nn.Module):
    """A plain transformer gives three depths' patches, of a crop too. Others give their last."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        with torch.random.fork_rng([]):  # its weights are loaded, so it takes no random numbers
            self.encoder = Encoder(name, size).requires_grad_(False)
        network: Any = self.encoder.network
        self.size = self.window = self.encoder.size
        self.taps: list[int] = []
        if hasattr(network, "dynamic_img_size"):
            depth, patch = round(KEPT * len(network.blocks)), network.patch_embed.patch_size[0]
            network.blocks = network.blocks[:depth]
            self.taps = sorted({(depth * third - 1) // 3 for third in (1, 2, 3)})
            self.window = patch * max(2, round(WINDOW * self.size / patch))
            _accept_any_size(network)
            tuned = list(network.blocks[int((1 - TUNED) * depth + 0.01) :].parameters())
        else:
            weights = list(network.parameters())
            tuned = weights[int((1 - TUNED) * len(weights)) :]
        for weight in tuned:
            weight.requires_grad_()
        self.width = network.num_features

    def train(self, mode: bool = True) -> Backbone:
        """Its own statistics and dropout stay as they were pretrained."""
        return super().train(False)

    def freeze(self) -> None:
        """Take the quickest form that the device has, for whole pictures. It can't be trained."""
        if self.taps and has_int8(next(self.parameters()).device):
            from sparsesurg.speed.int8 import quantise

            if quantise(self.encoder.network, self.size, self.taps):
                self.taps = list(range(len(self.taps)))

    @mixed
    def forward(self, pictures: Tensor) -> list[Tensor]:
        """(N, 3, S, S) pictures in 0–255 to each depth's (N, h, h, D) patches."""
        if not self.taps:
            return [self.encoder(pictures.movedim(1, -1))[1]]
        network: Any = self.encoder.network
        for layer in network.blocks:
            if hasattr(layer, "attn"):  # on a CPU, plain matrix products are the quicker
                layer.attn.fused_attn = pictures.device.type != "cpu"
        depths = network.forward_intermediates(
            self.encoder.normalise(pictures), self.taps, output_fmt="NLC", intermediates_only=True
        )
        side = pictures.shape[-1] // network.patch_embed.patch_size[0]
        return [layer_norm(x, (self.width,)).unflatten(1, (side, side)) for x in depths]


class ForegroundNetwork(nn.Module):
    """Patches say what is there, and a few convolutions of the picture say where its edge runs."""

    def __init__(self, encoder: str, size: int) -> None:
        super().__init__()
        self.backbone = Backbone(encoder, size)
        width, depths = self.backbone.width, max(1, len(self.backbone.taps))
        self.coarse, self.project = nn.Linear(width, 1), nn.Linear(depths * width, 4 * 48)
        self.patches = nn.Sequential(nn.BatchNorm2d(48), nn.ReLU(), block(48, 32))
        self.halve, self.quarter = block(3, 16, stride=2), block(16, 32, stride=2)
        self.fuse = nn.Sequential(block(64, 32), block(32, 16))
        self.head = nn.Sequential(block(16, 16), nn.Conv2d(16, 1, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @mixed
    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """(N, 3, S, S) pictures to (N, S/2, S/2) logits: the final ones, and the patches' own."""
        pictures = pictures.contiguous(memory_format=torch.channels_last)
        depths = self.backbone(pictures)
        x = self.patches(pixel_shuffle(self.project(torch.cat(depths, -1)).movedim(-1, 1), 2))
        halved = self.halve(self.backbone.encoder.normalise(pictures))
        quartered = self.quarter(halved)
        x = self.fuse(torch.cat([resized(x, quartered), quartered], 1))
        detail = self.head(resized(x, halved) + halved).float()
        coarse = resized(self.coarse(depths[-1]).movedim(-1, 1).float(), detail)
        return (coarse + detail)[:, 0], coarse[:, 0]


def _accept_any_size(transformer: Any) -> None:
    """What timm's `dynamic_img_size` option sets, which other kinds of network would refuse."""
    transformer.dynamic_img_size = True
    embed = transformer.patch_embed
    embed.strict_img_size, embed.flatten, embed.output_fmt = False, False, "NHWC"
