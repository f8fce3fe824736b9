"""Countdowns to each class, and their errors."""

import numpy as np

from sparsesurg.metrics.scores import Scores


def countdowns(labels: np.ndarray, times: np.ndarray, classes: int, horizon: float) -> np.ndarray:
    """(T, classes): seconds until each class is next active, at most `horizon`.

    It is NaN where an unlabelled frame comes sooner, since that might have been the class.

    >>> countdowns(np.array([0, 0, 1, 1]), np.array([0.0, 4, 6, 9]), 2, horizon=5).T
    array([[0., 0., 5., 5.],
           [5., 2., 0., 0.]])
    """
    active_at = np.where(labels[:, None] == np.arange(-1, classes), times[:, None], np.inf)
    waits = np.minimum(np.minimum.accumulate(active_at[::-1])[::-1] - times[:, None], horizon)
    return np.where(waits[:, :1] < waits[:, 1:], np.nan, waits[:, 1:])


def anticipation_scores(truth: np.ndarray, guess: np.ndarray, horizon: float) -> Scores:
    """Mean absolute errors in minutes, over all of one video's classes and frames.

    `mae_in` is inside the horizon, `mae_e` in its last tenth, and `mae_out` beyond it. `wmae` is
    the mean of the first and the last.

    >>> anticipation_scores(np.array([0.0, 3, 33, 60]), np.full(4, 30.0), horizon=60)
    {'mae_in': 0.25, 'mae_e': 0.45, 'mae_out': 0.5, 'wmae': 0.375}
    """
    sets = {
        "mae_in": (truth > 0) & (truth < horizon),
        "mae_e": (truth > 0) & (truth < horizon / 10),
        "mae_out": truth == horizon,
    }
    errors = np.abs(guess - truth)
    means = {name: float(errors[s].mean()) / 60 if s.any() else np.nan for name, s in sets.items()}
    scores: Scores = {**means, "wmae": (means["mae_in"] + means["mae_out"]) / 2}  # type: ignore[dict-item]
    return scores
