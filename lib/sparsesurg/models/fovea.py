"""A second look at twice the resolution, only where something is worth seeing."""

import threading

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, pad

from sparsesurg.models.encoder import Encoder
from sparsesurg.speed.precision import mixed


class Chosen(nn.Module):
    """Drops every token but the chosen ones, once they know their positions."""

    now = threading.local()  # `indices`, for the pictures that this thread is encoding

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.take_along_dim(self.now.indices[..., None], 1)


class Fovea(nn.Module):
    """A plain ViT sees only the chosen patches, at little cost. Other encoders see them all."""

    def __init__(self, name: str, size: int, share: float) -> None:
        super().__init__()
        self.encoder, self.share = Encoder(name, 2 * size), share
        self.sparse = type(self.encoder.network).__name__ == "VisionTransformer"
        if self.sparse:
            self.encoder.network.patch_drop = Chosen()
        self.eval()

    @torch.no_grad()
    @mixed
    def forward(self, pictures: Tensor, interest: Tensor) -> Tensor:
        """(N, 2S, 2S, 3) pictures and (N, h, h) interest to (N, 2h, 2h, D); 0 where not chosen."""
        side, network = 2 * interest.shape[-1], self.encoder.network
        spread = avg_pool2d(
            interpolate(interest[:, None], side, mode="bilinear"), 3, 1, 1, False, False
        )
        chosen = spread.flatten(1).topk(max(1, round(self.share * side**2))).indices
        if self.sparse:
            prefix = torch.arange(network.num_prefix_tokens, device=chosen.device)
            kept = pad(chosen + len(prefix), (len(prefix), 0))
            kept[:, : len(prefix)] = prefix
            Chosen.now.indices = kept
            tokens = network.forward_features(self.encoder.normalise(pictures.movedim(-1, 1)))
            tokens = tokens[:, len(prefix) :]
        else:
            every = interpolate(self.encoder(pictures)[1].movedim(-1, 1), side).flatten(2).mT
            tokens = every.take_along_dim(chosen[..., None], 1)
        grid = tokens.new_zeros(len(tokens), side**2, tokens.shape[-1])
        grid.scatter_(1, chosen[..., None].expand_as(tokens), tokens)
        return grid.unflatten(1, (side, side))
