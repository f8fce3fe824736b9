"""Cholec80's relaxed boundaries: near a change, a neighbouring phase is forgiven."""

from collections.abc import Sequence

import numpy as np

from sparsesurg.metrics.scores import Scores
from sparsesurg.metrics.timelines import segments

TOLERANCE = 10  # seconds
CHOLEC80 = [(1, 1)] * 3 + [(1, 2)] * 2 + [(2, 2)] * 2  # how many phases behind and ahead


def relaxed_scores(
    truth: np.ndarray, guess: np.ndarray, names: Sequence[str], rate: float, legacy: bool
) -> Scores:
    """One video's scores, at `rate` frames a second. All but accuracy are given for each class.

    Seven phases get Cholec80's rules; otherwise one phase either way in the list is forgiven.
    `legacy` keeps the fault of the standard script, which tests a segment's last frames for an
    early change, but forgives its first.

    >>> truth, early = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    >>> [relaxed_scores(truth, early, "ab", 0.1, legacy)["accuracy"] for legacy in (True, False)]
    [0.75, 1.0]
    """
    off = guess - truth
    for start, end, phase in segments(truth):
        behind, ahead = CHOLEC80[phase] if len(names) == len(CHOLEC80) else (1, 1)
        width = min(round(TOLERANCE * rate), end - start)
        first, last = off[start : start + width], off[end - width : end]
        first[(first < 0) & (first >= -behind)] = 0
        (first if legacy else last)[(last > 0) & (last <= ahead)] = 0
    right, truth, guess = (values[truth >= 0] for values in (off == 0, truth, guess))
    scores: Scores = {"accuracy": float(right.mean())} if len(truth) else {}
    for phase in np.unique(truth):
        real, claimed = truth == phase, guess == phase
        hits = right[real | claimed].sum()
        for metric, among in (
            ("jaccard", real | claimed),
            ("precision", claimed),
            ("recall", real),
        ):
            scores[metric, names[phase]] = min(1.0, hits / among.sum()) if among.any() else np.nan
    return scores
