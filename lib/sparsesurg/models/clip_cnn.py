"""From patch features to class activation maps, by 3D convolutions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from sparsesurg.speed.precision import mixed


class Block(nn.Module):
    """A 3×3×3 convolution, batch norm and ReLU. Padding frames stay out of the statistics."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv3d(inputs, outputs, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, frames: Tensor, lengths: list[int]) -> Tensor:
        """(F, C, h, w): the frames of clips of these lengths, one clip after another."""
        clips = pad_sequence(list(frames.movedim(1, -1).split(lengths)), batch_first=True)
        if clips.shape[1] == 2:  # for which a CPU's bfloat16 gradient reads stray memory
            clips = pad(clips, (0, 0) * 3 + (0, 1))
        clips = self.conv(clips.movedim(-1, 1)).movedim(1, -1)  # (clips, T, h, w, C)
        frames = torch.cat([clip[:length] for clip, length in zip(clips, lengths, strict=True)])
        return self.norm(frames.movedim(-1, 1)).relu()


class ClipCNN(nn.Module):
    """Four blocks, then a linear classifier of each patch."""

    def __init__(self, features: int, classes: int, width: int, narrow: int) -> None:
        """`narrow` first projects the features to that width, unless it is 0."""
        super().__init__()
        self.project = nn.Conv2d(features, narrow, 1) if narrow else nn.Identity()
        inputs = [narrow or features, width, width, width]
        self.blocks = nn.ModuleList(Block(channels, width) for channels in inputs)
        self.classifier = nn.Conv2d(width, classes, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(classes))

    @mixed
    def forward(self, clips: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Each clip's (T, D, h, w) patches to its (T, C, h, w) class maps, without the bias."""
        lengths = [len(clip) for clip in clips]
        frames = torch.cat([self.project(clip) for clip in clips])
        for block in self.blocks:
            frames = block(frames, lengths)
        return self.classifier(frames).contiguous().split(lengths)
