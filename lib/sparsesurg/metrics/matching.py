"""Scoring clusters: which cluster is which class, and the TASOT paper's own F1."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import bdtrc

from sparsesurg.metrics.timelines import segments


def match(truths: Sequence[np.ndarray], clusters: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Each of `count` clusters' class, one to one, so that the most frames agree (Hungarian).

    A cluster that is left over gets a negative number of its own, and is always wrong.

    >>> match([np.array([0, 0, 1, 1, 1])], [np.array([2, 2, 0, 0, 1])], 3).tolist()
    [1, -3, 0]
    """
    truth, cluster = np.concatenate(truths), np.concatenate(clusters)
    classes, truth_index = np.unique(truth[truth >= 0], return_inverse=True)
    shared = np.zeros((count, len(classes)))
    np.add.at(shared, (cluster[truth >= 0], truth_index), 1)
    rows, columns = linear_sum_assignment(shared, maximize=True)
    meaning = -2 - np.arange(count)
    meaning[rows] = classes[columns]
    return meaning


def legacy_f1(truths: Sequence[np.ndarray], guesses: Sequence[np.ndarray]) -> float:
    """The exact expectation of the paper's sampled F1: 2H / (videos · classes + segments).

    A true segment is a hit if 8 of 15 random frames are right. Predicted segments are never
    counted, and the score passes 1 when classes recur.

    >>> truth = np.repeat([0, 1, 0], 100)
    >>> round(legacy_f1([truth], [truth]), 3)
    1.2
    """
    truth, guess = np.concatenate(truths), np.concatenate(guesses)
    truth, guess = truth[truth >= 0], guess[truth >= 0]
    # The paper's sampling interval takes in the next segment's first frame.
    right = [np.mean(guess[start : end + 1] == label) for start, end, label in segments(truth)]
    return float(2 * bdtrc(7, 15, right).sum() / (len(truths) * len(set(truth)) + len(right)))
