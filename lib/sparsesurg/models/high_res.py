"""Patch features at twice the resolution, for a chosen part of each picture."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from sparsesurg.models.encoder import Encoder
from sparsesurg.speed.precision import mixed


class HighResEncoder(nn.Module):
    """A plain vision transformer is given only the chosen tokens. Other encoders see them all."""

    def __init__(self, name: str, image_size: int) -> None:
        super().__init__()
        with torch.random.fork_rng([]):  # its weights are loaded, so it takes no random numbers
            self.encoder = Encoder(name, 2 * image_size)
        self.drops_tokens = type(self.encoder.network).__name__ == "VisionTransformer"
        self.eval()

    @torch.no_grad()
    @mixed
    def forward(self, pictures: Tensor, saliency: Tensor, share: float) -> Tensor:
        """(N, 2S, 2S, 3) pictures to (N, 2h, 2h, D) features.

        Those are 0 outside the `share` of each picture that has the highest (N, h, h) saliency.
        """
        side = 2 * saliency.shape[-1]
        enlarged = interpolate(saliency[:, None], side, mode="bilinear")
        smoothed = avg_pool2d(enlarged, 3, stride=1, padding=1, count_include_pad=False)
        chosen = smoothed.flatten(1).topk(max(1, round(share * side**2))).indices[..., None]
        if self.drops_tokens:
            tokens = self._encode_chosen(pictures, chosen)
        else:
            patches = interpolate(self.encoder(pictures)[1].movedim(-1, 1), side)
            tokens = patches.flatten(2).mT.take_along_dim(chosen, 1)
        grid = tokens.new_zeros(len(tokens), side**2, tokens.shape[-1])
        return grid.scatter_(1, chosen.expand_as(tokens), tokens).unflatten(1, (side, side))

    def _encode_chosen(self, pictures: Tensor, chosen: Tensor) -> Tensor:
        """The transformer's steps, with the other tokens dropped once they know their positions."""
        vit = self.encoder.network
        tokens = vit._pos_embed(vit.patch_embed(self.encoder.normalise(pictures.movedim(-1, 1))))
        prefix, patches = tokens.tensor_split([vit.num_prefix_tokens], 1)
        tokens = torch.cat([prefix, patches.take_along_dim(chosen, 1)], 1)
        return vit.norm(vit.blocks(vit.norm_pre(tokens)))[:, vit.num_prefix_tokens :]
