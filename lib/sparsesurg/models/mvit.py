"""torchvision's multiscale vision transformer, giving all of its tokens."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision.models.video.mvit import MSBlockConfig, MViT, mvit_v1_b

from sparsesurg.errors import InputError
from sparsesurg.models.encoder import Normalise
from sparsesurg.models.weights import fetching
from sparsesurg.speed.layers import speed_up_pooling
from sparsesurg.speed.precision import mixed

SMALL = [  # heads, width in and out, then the pooling kernels and strides of queries and keys
    MSBlockConfig(1, 64, 128, [], [3, 3, 3], [], [1, 2, 2]),
    MSBlockConfig(2, 128, 128, [3, 3, 3], [3, 3, 3], [1, 2, 2], [1, 2, 2]),
]


class VideoBackbone(nn.Module):
    """`small` reads patch features. `mvit_v1_b`, or its safetensors file, reads pixels."""

    def __init__(self, name: str, channels: int, frames: int, side: int) -> None:
        super().__init__()
        self.normalise = nn.Identity() if name == "small" else Normalise((0.45,) * 3, (0.225,) * 3)
        if name == "small":
            plain = [False] * 4  # none of MViT v2's additions
            self.mvit = MViT((side, side), frames, SMALL, *plain, patch_embed_stride=(1, 2, 2))
            self.mvit.conv_proj = nn.Conv3d(channels, 64, (1, 2, 2), (1, 2, 2))
        elif (frames, side) != (16, 224):
            raise InputError(f"video_model={name} needs clip_frames=16 and image_size=224.")
        else:
            with fetching(name, "video_model"):
                self.mvit = mvit_v1_b(weights="KINETICS400_V1" if name == "mvit_v1_b" else None)
                if name != "mvit_v1_b":
                    self.mvit.load_state_dict(load_file(Path(name).expanduser()))
        self.width: int = self.mvit.norm.normalized_shape[0]
        del self.mvit.head
        speed_up_pooling(self.mvit)

    @mixed
    def forward(self, clips: Tensor) -> Tensor:
        """(B, T, C, H, W) to (B, 1 + tokens, width); the first is the class token."""
        position, clips = self.mvit.pos_encoding, self.normalise(clips.float())
        x = position(self.mvit.conv_proj(clips.transpose(1, 2)).flatten(2).mT)
        shape = (position.temporal_size, *position.spatial_size)
        for block in self.mvit.blocks:
            x, shape = block(x, shape)
        return self.mvit.norm(x)
