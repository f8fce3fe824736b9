"""Detection scored as in AVA."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torchvision.ops import box_iou

from sparsesurg.kernels.regions import mask_iou
from sparsesurg.metrics.ranking import mean_ap
from sparsesurg.metrics.scores import Scores

Boxes = tuple[Tensor, Tensor]  # (n, 4) corners or (n, H, W) masks; (n, C) labels or probabilities


def detection_map(
    frames: Sequence[tuple[Boxes, Boxes]], names: Sequence[str], metric: str = "map"
) -> Scores:
    """mAP at IoU 0.5, from each frame's (truth, guess). A true box may have several labels.

    By falling score, each guess tries only the true box that it overlaps most, and is right if
    that one is unclaimed. Precision is made monotonic and summed over every step of recall.
    """
    overlaps = [_iou(guess[0], truth[0]).numpy() for truth, guess in frames]
    per_class = {}
    for c, name in enumerate(names):
        scores, targets, total = [], [], 0
        for ((_, labels), (_, probs)), overlap in zip(frames, overlaps, strict=True):
            of_class = overlap[:, labels[:, c].numpy() == 1]
            scores += probs[:, c].tolist()
            targets += [total + r.argmax() if r.max(initial=0) >= 0.5 else -1 for r in of_class]
            total += of_class.shape[1]
        if total:
            ranked = np.array(targets, int)[np.argsort(np.negative(scores), kind="stable")]
            right = np.zeros(len(ranked), bool)
            right[np.unique(ranked, return_index=True)[1]] = True
            right &= ranked >= 0
            precision = right.cumsum() / np.arange(1, len(right) + 1)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            per_class[name] = float(envelope[right].sum() / total)
    return mean_ap(per_class, metric)


def _iou(first: Tensor, second: Tensor) -> Tensor:
    return (box_iou if first.ndim == 2 else mask_iou)(first, second)
