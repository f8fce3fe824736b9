"""Scores of one video's timeline. Frames whose truth is below 0 are unlabelled, and left out."""

from collections.abc import Sequence

import numpy as np

from sparsesurg.metrics.scores import Scores

OVERLAPS = {"f1@10": 0.1, "f1@25": 0.25, "f1@50": 0.5}  # the IoU that a segment needs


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


def timeline_scores(
    truth: np.ndarray, guess: np.ndarray, names: Sequence[str], background: int | None = None
) -> Scores:
    """Frame scores, and those that count the segments of every class but the `background`."""
    truth, guess = truth[truth >= 0], guess[truth >= 0]
    scores = frame_scores(truth, guess, names)
    if _foreground(truth, background) or _foreground(guess, background):
        scores["edit"] = edit_score(truth, guess, background)
        for metric, overlap in OVERLAPS.items():
            scores[metric] = segment_f1(truth, guess, overlap, background)
    return scores


def pooled_scores(
    pairs: Sequence[tuple[np.ndarray, np.ndarray]],
    names: Sequence[str],
    background: int | None = None,
) -> Scores:
    """The scores of several videos' (truth, guess), with all their frames and segments as one."""
    truth, guess = map(np.concatenate, zip(*pairs, strict=True))
    scores = frame_scores(truth, guess, names)
    labelled = [(truth[truth >= 0], guess[truth >= 0]) for truth, guess in pairs]
    for metric, overlap in OVERLAPS.items():
        matched, total = np.sum([_matches(*pair, overlap, background) for pair in labelled], axis=0)
        if total:
            scores[metric] = float(2 * matched / total)
    return scores


def confusion(truth: np.ndarray, guess: np.ndarray, classes: int) -> np.ndarray:
    """(true, guessed): counts of the labelled frames."""
    pairs = truth[truth >= 0] * classes + guess[truth >= 0]
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def edit_score(truth: np.ndarray, guess: np.ndarray, background: int | None = None) -> float:
    """One minus the Levenshtein distance between the two orders of segments, over the longer.

    >>> edit_score(np.array([0, 0, 1, 2]), np.array([0, 2, 1, 2]))
    0.75
    """
    real, claimed = (
        np.array([label for *_, label in _foreground(labels, background)])
        for labels in (truth, guess)
    )
    row = offsets = np.arange(len(claimed) + 1)
    for label in real:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (claimed != label)))
        row = np.minimum.accumulate(row - offsets) + offsets  # insertions
    return float(1 - row[-1] / max(len(real), len(claimed)))


def segment_f1(
    truth: np.ndarray, guess: np.ndarray, overlap: float, background: int | None = None
) -> float:
    """F1 of segments: each true one can be claimed once, by a guess with enough IoU."""
    matched, total = _matches(truth, guess, overlap, background)
    return 2 * matched / total


def _matches(
    truth: np.ndarray, guess: np.ndarray, overlap: float, background: int | None
) -> tuple[int, int]:
    """How many true segments are claimed, and how many segments the two timelines have."""
    real, guesses = _foreground(truth, background), _foreground(guess, background)
    starts, ends, labels = np.reshape(real, (-1, 3)).T
    claimed = set()
    for start, end, label in guesses:
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        iou = (labels == label) * shared / (np.maximum(ends, end) - np.minimum(starts, start))
        if iou.max(initial=0) >= overlap:
            claimed.add(iou.argmax())
    return len(claimed), len(real) + len(guesses)


def _foreground(labels: np.ndarray, background: int | None) -> list[tuple[int, int, int]]:
    return [segment for segment in segments(labels) if segment[2] != background]
