"""Pictures and masks: from the source's arrays to a network's tensors, and back."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from sparsesurg.study.border import resize


def stack_pictures(pictures: Iterable[np.ndarray], size: Sequence[int]) -> Tensor:
    """(N, 3, h, w) bytes, from (H, W, 3) pictures."""
    resized = np.stack([resize(picture, *size) for picture in pictures])
    return torch.from_numpy(resized).movedim(-1, 1)


def one_hot_mask(mask: np.ndarray, class_ids: Sequence[int], size: Sequence[int]) -> Tensor:
    """(J, h, w): the share of each pixel that each class covers; all 0 where none is annotated."""
    planes = [resize((mask == i).astype(np.float32), *size)[..., 0] for i in class_ids]
    return torch.from_numpy(np.stack(planes))


def likeliest_mask(probs: Tensor, class_ids: Sequence[int], size: Sequence[int]) -> np.ndarray:
    """(H, W) class ids, from (J, h, w) probabilities."""
    probs = probs.cpu()
    can_win = probs.amax((1, 2)) >= probs.amax(0).min()  # the others need no resizing
    resized = resize(probs[can_win].movedim(0, -1).numpy(), *size)
    return np.array(class_ids, np.uint8)[can_win.numpy()][resized.argmax(-1)]
