"""Scores of class masks."""

from collections.abc import Mapping

import numpy as np

from sparsesurg.metrics.scoreboard import Scores
from sparsesurg.study.masks import IGNORE


def mask_scores(truth: np.ndarray, guess: np.ndarray, tools: Mapping[int, str]) -> Scores:
    """One frame's scores over the `tools` (names by id).

    `tool_iou` and `dice` average over the tools in the truth or the guess, `miou` over those in the
    truth. `corloc` is the share of true tools whose box the guess overlaps with IoU ≥ 0.5.

    >>> mask_scores(np.array([[1, 1, 0]]), np.array([[1, 0, 2]]), {1: "A", 2: "B"})["tool_iou"]
    0.25
    """
    scores: Scores = {}
    frame: dict[str, list[float]] = {"tool_iou": [], "dice": [], "miou": [], "corloc": []}
    for tool, name in tools.items():
        real, claimed = truth == tool, (guess == tool) & (truth != IGNORE)
        if union := np.count_nonzero(real | claimed):
            iou = scores["tool_iou", name] = float(np.count_nonzero(real & claimed) / union)
            frame["tool_iou"].append(iou)
            frame["dice"].append(2 * iou / (1 + iou))
            if real.any():
                frame["miou"].append(iou)
                frame["corloc"].append(bool(claimed.any()) and _boxes_overlap(real, claimed) >= 0.5)
    return {metric: float(np.mean(values)) for metric, values in frame.items() if values} | scores


def _boxes_overlap(first: np.ndarray, second: np.ndarray) -> float:
    def box(mask: np.ndarray) -> np.ndarray:  # (axis, low or high)
        return np.array([np.flatnonzero(mask.any(axis))[[0, -1]] for axis in (0, 1)]) + np.arange(2)

    a, b = box(first), box(second)
    shared = (np.minimum(a, b)[:, 1] - np.maximum(a, b)[:, 0]).clip(0).prod()
    return shared / (np.diff(a).prod() + np.diff(b).prod() - shared)
