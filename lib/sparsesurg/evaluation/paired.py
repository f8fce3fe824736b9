"""The difference between two methods on the same patients."""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

from sparsesurg.metrics.scores import FEWEST_PATIENTS
from sparsesurg.pipeline.scoreboard import Units

MOST_ENUMERATED = 42  # patients; each two more double the time of the exact test
RANDOM_FLIPS = 100_000
TIE = 1e-9
SIGNIFICANCE = 0.05
DIFFERENCES = ["metric", "patients", "difference", "low", "high", "p", "test", "conclusion"]


def patient_differences(first: Units, second: Units, metric: str) -> pd.Series:
    """For each patient that both methods have a score for: the first's mean, less the second's."""

    def means(units: Units) -> pd.Series:
        rows = [(video.patient, scores[metric]) for video, scores in units if metric in scores]
        return pd.DataFrame(rows, columns=["patient", "score"]).groupby("patient").score.mean()

    return (means(first) - means(second)).dropna().astype(float)


def paired_difference(first: Units, second: Units, metric: str) -> tuple[float, float, float]:
    """The patients' mean difference, and its 95% BCa interval from 10,000 resamples of them.

    The interval is NaN where there are too few patients, or all differ by the same amount.
    """
    differences = patient_differences(first, second, metric)
    if len(differences) < FEWEST_PATIENTS or np.ptp(differences.to_numpy()) < TIE:
        return float(differences.mean()), np.nan, np.nan
    with warnings.catch_warnings(action="ignore"):  # a degenerate interval is NaN
        result = bootstrap([differences], np.mean, n_resamples=10_000, method="BCa", rng=0)
    low, high = result.confidence_interval
    return float(differences.mean()), float(low), float(high)


def permutation_p(differences: np.ndarray) -> float:
    """Two-sided: the share of all sign flips whose sum is as far from 0 as the one observed.

    Up to MOST_ENUMERATED patients, the sums of the two halves are met in the middle, which counts
    every flip exactly. Beyond that, RANDOM_FLIPS are drawn.
    """
    observed = abs(differences.sum()) - TIE
    if observed <= 0:
        return 1.0
    if len(differences) > MOST_ENUMERATED:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (RANDOM_FLIPS, len(differences)))
        return float((1 + (np.abs(signs @ differences) >= observed).sum()) / (1 + RANDOM_FLIPS))
    left, right = (np.sort(_signed_sums(half)) for half in np.array_split(differences, 2))
    as_high = len(right) - right.searchsorted(observed - left)
    return float(2 * as_high.sum() / (len(left) * len(right)))  # as many are as low


def compare(results: Mapping[str, Units], metrics: Iterable[str]) -> pd.DataFrame:
    """differences.csv, of two named methods on metrics in which higher is better."""
    (name, first), (other, second) = results.items()
    rows = []
    for metric in metrics:
        if (differences := patient_differences(first, second, metric)).empty:
            continue
        mean, low, high = paired_difference(first, second, metric)
        patients, p = len(differences), permutation_p(differences.to_numpy())
        test = "exact" if patients <= MOST_ENUMERATED else f"{RANDOM_FLIPS:,} random flips"
        if patients < FEWEST_PATIENTS:
            conclusion = "too few patients to tell"
        elif p < SIGNIFICANCE:
            conclusion = f"{name if mean > 0 else other} is better"
        else:
            conclusion = "no difference shown"
        rows.append((metric, patients, mean, low, high, p, test, conclusion))
    return pd.DataFrame(rows, columns=DIFFERENCES)


def _signed_sums(values: np.ndarray) -> np.ndarray:
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    return sums
