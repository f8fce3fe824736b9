"""Scores of class masks."""

from collections.abc import Collection, Mapping

import cv2
import numpy as np

from sparsesurg.metrics.scores import Scores

IGNORE = 255  # the mask id of a pixel that nobody annotated
OVERLAPS = {"corloc": 0.5, "corloc@0.1": 0.1, "corloc@0.3": 0.3, "corloc@0.7": 0.7}


def mask_values(ids: np.ndarray) -> set[int]:
    """The ids that an (H, W) mask holds."""
    changes = np.append(ids[:, 0], ids[:, 1:][ids[:, 1:] != ids[:, :-1]])  # far fewer than pixels
    return set(np.unique(changes).astype(int).tolist())


def mask_scores(truth: np.ndarray, guess: np.ndarray, tools: Mapping[int, str]) -> Scores:
    """One frame's scores for each of the `tools` (names by id), and their means.

    `tool_iou`, `dice` and `false_alarm` are for the tools in the truth or the guess; `miou` is for
    those in the truth. `corloc` is whether the two boxes have an IoU of 0.5 or more. `mciou` has no
    mean here, because it is averaged over the frames first.

    >>> mask_scores(np.array([[1, 1, 0]]), np.array([[1, 0, 2]]), {1: "A", 2: "B"})["tool_iou"]
    0.25
    """
    scores: Scores = {}
    for tool, name in tools.items():
        real, claimed = truth == tool, (guess == tool) & (truth != IGNORE)
        if union := np.count_nonzero(real | claimed):
            iou = float(np.count_nonzero(real & claimed) / union)
            of_tool = {"tool_iou": iou, "dice": 2 * iou / (1 + iou), "mciou": iou}
            of_tool["false_alarm"] = float(not real.any())
            if real.any():
                overlap = _boxes_overlap(real, claimed)
                of_tool["miou"] = iou
                of_tool |= {metric: float(overlap >= least) for metric, least in OVERLAPS.items()}
            scores |= {(metric, name): value for metric, value in of_tool.items()}
    return among(scores, tools.values()) | scores


def tissue_scores(truth: np.ndarray, guess: np.ndarray, tissue: Mapping[int, str]) -> Scores:
    """`tissue_iou`: what `tool_iou` is, for the classes that are not tools.

    >>> tissue_scores(np.array([[1, 1, 0]]), np.array([[1, 0, 0]]), {1: "Liver"})
    {'tissue_iou': 0.5, ('tissue_iou', 'Liver'): 0.5}
    """
    scores = mask_scores(truth, guess, tissue)
    named = (name for name in tissue.values() if ("tool_iou", name) in scores)
    by_class: Scores = {("tissue_iou", name): scores["tool_iou", name] for name in named}
    return among(by_class, tissue.values()) | by_class


def among(scores: Scores, classes: Collection[str]) -> Scores:
    """Each metric's mean over those of these classes that have it."""
    values: dict[str, list[float]] = {}
    for name, value in scores.items():
        if not isinstance(name, str) and name[1] in classes and name[0] != "mciou":
            values.setdefault(name[0], []).append(value)
    return {metric: sum(each) / len(each) for metric, each in values.items()}


def _boxes_overlap(first: np.ndarray, second: np.ndarray) -> float:
    a, b = (np.reshape(cv2.boundingRect(m.astype(np.uint8)), (2, 2)) for m in (first, second))
    shared = (np.minimum(a.sum(0), b.sum(0)) - np.maximum(a[0], b[0])).clip(0).prod()
    return shared / (a[1].prod() + b[1].prod() - shared)
