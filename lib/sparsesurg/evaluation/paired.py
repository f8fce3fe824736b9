"""The difference between two methods on the same patients."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.stats import bootstrap

from sparsesurg.metrics.scores import Scores
from sparsesurg.study.video import Video

Units = Sequence[tuple[Video, Scores]]


def paired_difference(first: Units, second: Units, metric: str) -> tuple[float, float, float]:
    """The difference of the means, and its 95% BCa interval from 10,000 resamples of the patients.

    The interval is NaN where there is one patient, or all differ by the same amount.
    """
    patients = sorted({video.patient for video, scores in (*first, *second) if metric in scores})
    sums = np.zeros((4, len(patients)))  # each method's totals and counts
    for row, units in ((0, first), (2, second)):
        for video, scores in units:
            if metric in scores:
                sums[row : row + 2, patients.index(video.patient)] += scores[metric], 1

    def difference(*columns: np.ndarray, axis: int = -1) -> np.ndarray:
        a, m, b, n = (column.sum(axis) for column in columns)
        return a / m.clip(1) - b / n.clip(1)

    if len(patients) < 2 or np.ptp(difference(*sums[..., None])) < 1e-12:
        return float(difference(*sums)), np.nan, np.nan
    with warnings.catch_warnings(action="ignore"):  # the NaN says as much
        found = bootstrap(sums, difference, n_resamples=10_000, paired=True, method="BCa", rng=0)
    return float(difference(*sums)), *map(float, found.confidence_interval)  # type: ignore[return-value]
