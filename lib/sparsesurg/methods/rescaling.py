"""Pictures and masks: from the source's arrays to a network's tensors, and back."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from sparsesurg.study.border import resize


def stack_pictures(pictures: Iterable[np.ndarray], size: Sequence[int]) -> Tensor:
    """(N, 3, h, w) bytes, from (H, W, 3) pictures."""
    resized = np.stack([resize(picture, *size) for picture in pictures])
    return torch.from_numpy(resized).movedim(-1, 1)


def one_hot_mask(mask: np.ndarray, class_ids: Sequence, size: Sequence[int]) -> Tensor:
    """(J, h, w): the share of each pixel that each class covers; all 0 where none is annotated.

    Several ids together may stand for one class.
    """
    mask = mask.astype(np.uint8, copy=False)
    tables = (np.isin(np.arange(256), ids).astype(np.float32) for ids in class_ids)
    planes = [resize(cv2.LUT(mask, table), *size)[..., 0] for table in tables]
    return torch.from_numpy(np.stack(planes))


def likeliest_mask(probs: Tensor, class_ids: Sequence[int], size: Sequence[int]) -> np.ndarray:
    """(H, W) class ids, from (J, h, w) probabilities or logits."""
    planes = probs.cpu().contiguous().numpy()
    can_win = planes.max((1, 2)) >= planes.max(0).min()  # the others need no resizing
    first, *others = np.flatnonzero(can_win).tolist() if can_win.any() else [0]
    mask = np.full(size, class_ids[first], np.uint8)
    if not others:
        return mask
    best = resize(planes[first], *size)
    for j in others:  # far quicker than an argmax over a short axis
        plane = resize(planes[j], *size)
        np.putmask(mask, plane > best, class_ids[j])
        np.maximum(best, plane, out=best)
    return mask
