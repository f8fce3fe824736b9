"""What every metric gives, and its bootstrap over patients."""

import numpy as np

# A metric, or a (metric, class) pair, with its value. NaN is "undefined".
Scores = dict[str | tuple[str, str], float]
RESAMPLES = 2000
# With fewer, resampling gives far too narrow intervals, and no exact test reaches p < 0.05.
FEWEST_PATIENTS = 6


def bootstrap(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Σ totals / Σ counts over (patients, scores): for the patients, then for each resample.

    The draws depend only on the number of patients, so methods are compared on the same ones.

    >>> bootstrap(np.array([[0.0], [1]]), np.ones((2, 1)))[:4, 0]
    array([0.5, 1. , 0.5, 0. ])
    """
    patients = len(totals)
    draws = np.random.default_rng(0).integers(patients, size=(RESAMPLES, patients))
    times = np.ones((RESAMPLES + 1, patients))
    places = draws + patients * np.arange(RESAMPLES)[:, None]
    times[1:] = np.bincount(places.ravel(), minlength=draws.size).reshape(draws.shape)
    with np.errstate(invalid="ignore"):
        return (times @ totals) / (times @ counts)
