"""Region proposals from transformers' Mask2Former."""

from collections.abc import Sequence
from types import SimpleNamespace

from torch import Tensor, nn
from torch.nn.functional import interpolate
from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, SwinConfig

from sparsesurg.models.encoder import IMAGENET, Normalise
from sparsesurg.models.weights import fetching
from sparsesurg.speed.precision import mixed

SMALL = {
    **dict.fromkeys(("feature_size", "mask_feature_size", "hidden_dim"), 64),
    **dict.fromkeys(("encoder_feedforward_dim", "dim_feedforward"), 128),
    "encoder_layers": 1,
    "decoder_layers": 4,
    "num_attention_heads": 2,
    "num_queries": 10,
    "train_num_points": 512,
}


class PatchPyramid(nn.Module):
    """A backbone that only rescales a frozen encoder's patch grid, by 2, 1, ½ and ¼."""

    def __init__(self, features: int, channels: Sequence[int]) -> None:
        super().__init__()
        self.finer = nn.ConvTranspose2d(features, channels[0], 2, 2)
        self.coarser = nn.ModuleList(nn.Conv2d(features, width, 1) for width in channels[1:])
        self.halve = nn.AvgPool2d(2, ceil_mode=True)

    def forward(self, patches: Tensor) -> SimpleNamespace:
        maps = [self.finer(patches)]
        for project in self.coarser:
            maps.append(project(patches))
            patches = self.halve(patches)
        return SimpleNamespace(feature_maps=maps)


class Proposer(nn.Module):
    """`small` reads patch features of width `features`; a hub name or folder reads pixels."""

    def __init__(self, name: str, features: int, classes: int) -> None:
        super().__init__()
        self.normalise = nn.Identity() if name == "small" else Normalise(*IMAGENET)
        if name == "small":
            stages = [f"stage{n}" for n in (1, 2, 3, 4)]
            widths = SwinConfig(embed_dim=24, depths=[1] * 4, out_features=stages)
            config = Mask2FormerConfig(backbone_config=widths, num_labels=classes, **SMALL)
            self.network = Mask2FormerForUniversalSegmentation(config)
            pixel_level = self.network.model.pixel_level_module
            pixel_level.encoder = PatchPyramid(features, pixel_level.encoder.channels)
        else:
            with fetching(name, "proposer"):
                self.network = Mask2FormerForUniversalSegmentation.from_pretrained(
                    name, num_labels=classes, ignore_mismatched_sizes=True
                )
        self.width: int = self.network.config.hidden_dim

    @mixed
    def loss(self, inputs: Tensor, masks: Sequence[Tensor], labels: Sequence[Tensor]) -> Tensor:
        """Mask2Former's matched loss, given each frame's (n, S, S) masks and (n,) classes."""
        return self.network(self.normalise(inputs), mask_labels=masks, class_labels=labels).loss

    @mixed
    def forward(self, inputs: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each query's (N, Q) score, (N, Q, side, side) mask and (N, Q, width) embedding."""
        outputs = self.network(self.normalise(inputs))
        scores = outputs.class_queries_logits.softmax(-1)[..., :-1].amax(-1)
        masks = interpolate(outputs.masks_queries_logits, side, mode="bilinear").sigmoid()
        return scores, masks, outputs.transformer_decoder_last_hidden_state
