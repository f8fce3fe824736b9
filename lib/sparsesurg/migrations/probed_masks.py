"""`ours` of a released `active_masks` checkpoint: probes of frozen features. It only predicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from sparsesurg.kernels.components import connected_components, view_edge
from sparsesurg.kernels.crf import dense_crf
from sparsesurg.methods.base import Method
from sparsesurg.methods.instruments.naming import ToolNamer, named_components
from sparsesurg.models.encoder import Encoder
from sparsesurg.models.layers import block, resized
from sparsesurg.speed.precision import mixed

LARGE = 0.03  # of the view; a smaller component is an instrument only if it reaches the edge
SMOOTH = {"smooth_width": 0.01, "smooth_weight": 1}
EDGES = {"edge_width": 0.1, "colour_width": 10, "edge_weight": 5}


class InstrumentSegmenter(Method):
    """It predicts as a `ToolSegmenter` does, once it has been given `encoder`."""

    @dataclass(frozen=True)
    class Config:
        feature_size: int
        tool_count: int
        focus: float  # the share of a frame that is encoded at twice the resolution

    has_masks: Tensor
    has_probes: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.namer = ToolNamer(config.feature_size, config.tool_count)
        self.fine_probe = nn.Linear(config.feature_size, 1)
        self.foreground = ForegroundSegmenter(config.feature_size)
        self.register_buffer("has_probes", torch.tensor(True))
        self.register_buffer("has_masks", torch.tensor(False))
        self.register_load_state_dict_pre_hook(_gather_namer)

    def use_encoder(self, name: str, image_size: int, device: torch.device) -> None:
        """It is no part of the checkpoint, so it is kept out of the state dict."""
        self.encode = HighResEncoder(name, image_size).to(device).forward

    @torch.no_grad()
    def predict(
        self, patches: Tensor, pictures: Tensor, positions: Sequence[int]
    ) -> Iterator[Tensor]:
        votes = self.namer.classify(patches)[1].cpu()
        for t in positions:
            coarse, picture = patches[t : t + 1].movedim(1, -1), pictures[t : t + 1]
            thumbnail = avg_pool2d(picture.movedim(-1, 1).float(), 4).movedim(1, -1)
            fine = self.encode(picture, self.namer.probe(coarse)[..., 0], self.config.focus)
            logits = self._logits(coarse, fine.half().float(), thumbnail).cpu()
            edge = view_edge(thumbnail[0].cpu().numpy(), dark=12)
            components = [
                component
                for component in connected_components(logits.numpy() > 0)
                if not self.has_masks or edge[component].any() or component.mean() > LARGE
            ]
            yield logits.sigmoid() * named_components(components, votes[t], len(logits))

    def tissue(self, patches: Tensor) -> None:
        """It knows none."""

    def _logits(self, coarse: Tensor, fine: Tensor, picture: Tensor) -> Tensor:
        probed = self.fine_probe(fine)[..., 0].where(fine.any(-1), -3)
        probs = interpolate(probed[None], picture.shape[1], mode="bilinear")[0].sigmoid()
        logits = dense_crf(probs, picture[0].movedim(-1, 0), **SMOOTH, **EDGES, iterations=5)[0]
        if not self.has_masks:
            return logits
        return self.foreground(coarse, fine, picture)[0].clamp(-6, 6) + logits.clamp(-6, 6) / 2


def _gather_namer(_: nn.Module, state: dict[str, Tensor], *__: object) -> None:
    for key in [key for key in state if key.startswith(("coarse_probe.", "classifier."))]:
        state[f"namer.{key.removeprefix('coarse_')}"] = state.pop(key)


class ForegroundSegmenter(nn.Module):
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
        self.pixels, self.downsample = block(3, 8), block(8, width, stride=2)
        self.fuse = nn.Sequential(
            block(2 * width, width), block(width, width), nn.Conv2d(width, 8, 1)
        )
        self.head = nn.Sequential(block(8, 8, 1), nn.Conv2d(8, 1, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @mixed
    def forward(self, coarse: Tensor, fine: Tensor, pictures: Tensor) -> Tensor:
        """(N, h, h, D), (N, 2h, 2h, D) and (N, S, S, 3) to (N, S, S) logits."""
        fine, coarse = self.fine(fine).movedim(-1, 1), self.coarse(coarse).movedim(-1, 1)
        semantics = self.patches(fine + resized(coarse, fine))
        edges = self.pixels((pictures.movedim(-1, 1) / 255 + 0.04).log() + 1.2)
        halved = self.downsample(edges)
        fused = self.fuse(torch.cat([resized(semantics[:, 1:], halved), halved], 1))
        logits = self.head(resized(fused, edges) + edges) + resized(semantics[:, :1], edges)
        return logits[:, 0]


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
