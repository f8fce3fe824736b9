"""A video's picture and text features, as TASOT's heads read them."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import one_hot

from sparsesurg.models.descriptor import standardise


class Sample(NamedTuple):
    """N frames. They share S captions, so a head need only read each of those once."""

    pictures: Tensor  # (N, D)
    captions: Tensor  # (S, E)
    caption_of: Tensor  # (N,) rows of `captions`
    has_text: Tensor  # (N, 1)


class Streams:
    """(T, D) picture features and (T, E) text features, which are 0 for a frame without text."""

    def __init__(self, pictures: Tensor, texts: Tensor | None = None) -> None:
        self.pictures = pictures
        self.widths = [pictures.shape[1]] if texts is None else [pictures.shape[1], texts.shape[1]]
        if texts is None:
            texts = pictures.new_zeros(len(pictures), 1)
        self.captions, self.caption_of = texts.unique(dim=0, return_inverse=True)

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, rows: Tensor | slice) -> Sample:
        """Each stream is standardised over these frames, and scaled to about unit length."""
        caption_of = self.caption_of[rows]
        repeats = one_hot(caption_of, len(self.captions)).sum(0)
        pictures, captions = standardise(self.pictures[rows]), standardise(self.captions, repeats)
        return Sample(
            pictures / math.sqrt(pictures.shape[1]),
            captions / math.sqrt(captions.shape[1]),
            caption_of,
            self.captions.any(1, keepdim=True)[caption_of],
        )
