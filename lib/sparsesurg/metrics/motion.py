"""How an instrument's tip moves."""

import numpy as np

SMOOTHING = 0.1  # seconds each way; without it, the jitter of an outline would count as motion
LONGEST_STEP = 3  # times the usual one; a longer one is a gap in the recording


def frame_seconds(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How long each frame stands for, and whether the next follows it without a gap.

    >>> frame_seconds(np.array([0.0, 1, 2, 30, 32]))
    (array([1. , 1. , 1.5, 2. , 1.5]), array([ True,  True, False,  True, False]))
    """
    steps = np.diff(times, append=np.inf)
    usual = np.median(steps[:-1]) if len(times) > 1 else 0.0
    follows = steps <= LONGEST_STEP * usual
    return np.where(follows, steps, usual), follows


def step_lengths(times: np.ndarray, tips: np.ndarray, continues: np.ndarray) -> np.ndarray:
    """(T,): how far the smoothed (T, 2) tips move to the next row; NaN unless a row `continues`.

    >>> tips = np.array([[0.0, 0], [3, 4], [50, 50], [50, 52]])
    >>> step_lengths(np.arange(4.0), tips, np.array([True, False, True, False]))
    array([ 5., nan,  2., nan])
    """
    lengths = np.full(len(times), np.nan)
    for rows in np.split(np.arange(len(times)), np.flatnonzero(~continues[:-1]) + 1):
        place, when = np.arange(len(rows)), times[rows]
        before = place - when.searchsorted(when - SMOOTHING)
        after = when.searchsorted(when + SMOOTHING, "right") - 1 - place
        reach = np.minimum(before, after)  # a lopsided mean would shorten the path at its ends
        sums = np.cumsum(np.pad(tips[rows], ((1, 0), (0, 0))), 0)
        smooth = (sums[place + reach + 1] - sums[place - reach]) / (2 * reach + 1)[:, None]
        lengths[rows[:-1]] = np.hypot(*np.diff(smooth, axis=0).T)
    return lengths
