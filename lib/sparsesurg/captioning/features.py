"""Captions as one vector per frame."""

from collections.abc import Mapping
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from sparsesurg.models.text import Clip, MeanTokens
from sparsesurg.study.captions import Caption, caption_at
from sparsesurg.study.video import Video


def text_features(
    captions: Mapping[Video, list[Caption]],
    times: Mapping[Video, np.ndarray],
    clip: str,
    second: str,
    device: torch.device,
) -> dict[Video, Tensor]:
    """(T, D) for each video: the named encoders side by side, and 0 where a frame has no text."""
    sentences = sorted({"", *(caption.text for caption in chain(*captions.values()))})
    encoders = [kind(name, device) for kind, name in ((Clip, clip), (MeanTokens, second)) if name]
    table = torch.cat([encode(sentences) for encode in encoders], 1)
    table[0], rows = 0, {sentence: row for row, sentence in enumerate(sentences)}
    return {
        video: table[[rows[text] for text in caption_at(captions[video], times[video])]]
        for video in captions
    }
