"""Average precision, of frames and of boxes."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import average_precision_score

from sparsesurg.metrics.scores import Scores


def mean_ap(per_class: dict[str, float], metric: str = "map") -> Scores:
    """Each class's average precision, and their mean."""
    overall: Scores = {metric: float(np.mean(list(per_class.values())))} if per_class else {}
    return overall | {(metric, name): value for name, value in per_class.items()}


def frame_map(truth: np.ndarray, probs: np.ndarray, names: Sequence[str], metric: str) -> Scores:
    """mAP of (N, C) probabilities. Truth is 1, 0, or −1 for unknown. Absent classes are skipped."""
    per_class = {
        name: float(average_precision_score(real[real >= 0], guess[real >= 0]))
        for name, real, guess in zip(names, truth.T, probs.T, strict=True)
        if (real == 1).any()
    }
    return mean_ap(per_class, metric)
