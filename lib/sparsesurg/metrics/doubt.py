"""How far a timeline's confidence and boundaries can be believed."""

import numpy as np

BINS = 10


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy, in ten bins.

    >>> calibration_error(np.array([0.75, 0.75, 1, 1]), np.array([True, False, True, True]))
    0.125
    """
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(confidence))


def boundary_error(truth: np.ndarray, guess: np.ndarray, times: np.ndarray) -> float:
    """The median seconds from each true change to the nearest guessed start of the same class.

    A class that is never guessed counts as the video's length. NaN if nothing changes.

    >>> boundary_error(np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 1, 2]), 10 * np.arange(5))
    5.0
    """
    changes = 1 + np.flatnonzero((truth[1:] != truth[:-1]) & (truth[1:] >= 0) & (truth[:-1] >= 0))
    starts = np.flatnonzero(np.append(True, guess[1:] != guess[:-1]))
    errors = [
        np.abs(times[starts[guess[starts] == truth[t]]] - times[t]).min(initial=np.ptp(times))
        for t in changes
    ]
    return float(np.median(errors)) if errors else np.nan
