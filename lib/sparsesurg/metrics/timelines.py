"""Scores of one video's timeline. Frames whose truth is below 0 are unlabelled, and left out."""

from collections.abc import Sequence

import numpy as np

from sparsesurg.metrics.scores import Scores


def segments(labels: np.ndarray) -> list[tuple[int, int, int]]:
    """The runs of a timeline, as (start, end, label) with the end excluded.

    >>> segments(np.array([4, 4, 1, 4]))
    [(0, 2, 4), (2, 3, 1), (3, 4, 4)]
    """
    starts = np.flatnonzero(np.diff(labels, prepend=np.inf))
    ends = [*starts[1:].tolist(), len(labels)]
    return list(zip(starts.tolist(), ends, labels[starts].tolist(), strict=False))


def frame_scores(truth: np.ndarray, guess: np.ndarray, names: Sequence[str]) -> Scores:
    """Scores that count frames. Classes that are absent from the truth are skipped."""
    truth, guess = truth[truth >= 0], guess[truth >= 0]
    if not len(truth):
        return {}
    present = np.unique(truth)
    real, claimed = truth == present[:, None], guess == present[:, None]
    hits, real, claimed = (real & claimed).sum(1), real.sum(1), claimed.sum(1)
    per_class = {
        "jaccard": hits / (real + claimed - hits),
        "f1": 2 * hits / (real + claimed),
        "precision": hits / claimed.clip(1),
        "recall": hits / real,
    }
    scores: Scores = {"accuracy": float(np.mean(truth == guess))}
    scores |= {metric: float(values.mean()) for metric, values in per_class.items()}
    for metric, values in per_class.items():
        scores |= {(metric, names[c]): float(v) for c, v in zip(present, values, strict=True)}
    return scores


def timeline_scores(truth: np.ndarray, guess: np.ndarray, names: Sequence[str]) -> Scores:
    """Frame scores, and those that count segments."""
    truth, guess = truth[truth >= 0], guess[truth >= 0]
    if scores := frame_scores(truth, guess, names):
        scores["edit"] = edit_score(truth, guess)
        for overlap in (10, 25, 50):
            scores[f"f1@{overlap}"] = segment_f1(truth, guess, overlap / 100)
    return scores


def pooled_scores(pairs: Sequence[tuple[np.ndarray, np.ndarray]], names: Sequence[str]) -> Scores:
    """The frame scores of several videos' (truth, guess), with all their frames counted as one."""
    truth, guess = map(np.concatenate, zip(*pairs, strict=True))
    return frame_scores(truth, guess, names)


def confusion(truth: np.ndarray, guess: np.ndarray, classes: int) -> np.ndarray:
    """(true, guessed): counts of the labelled frames."""
    pairs = truth[truth >= 0] * classes + guess[truth >= 0]
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def edit_score(truth: np.ndarray, guess: np.ndarray) -> float:
    """One minus the Levenshtein distance between the two orders of segments, over the longer.

    >>> edit_score(np.array([0, 0, 1, 2]), np.array([0, 2, 1, 2]))
    0.75
    """
    real, claimed = (np.array([s[2] for s in segments(labels)]) for labels in (truth, guess))
    row = offsets = np.arange(len(claimed) + 1)
    for label in real:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (claimed != label)))
        row = np.minimum.accumulate(row - offsets) + offsets  # insertions
    return float(1 - row[-1] / max(len(real), len(claimed)))


def segment_f1(truth: np.ndarray, guess: np.ndarray, overlap: float) -> float:
    """F1 of segments: each true one can be claimed once, by a guess with enough IoU."""
    starts, ends, labels = np.array(segments(truth)).T
    guesses, found = segments(guess), set()
    for start, end, label in guesses:
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        iou = (labels == label) * shared / (np.maximum(ends, end) - np.minimum(starts, start))
        if iou.max() >= overlap:
            found.add(iou.argmax())
    return 2 * len(found) / (len(starts) + len(guesses))
