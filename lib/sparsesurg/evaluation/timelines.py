"""Scoring timelines at every labelled frame, so that the sampling rate can't flatter."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from sparsesurg.evaluation.variants import frame_rate, score_variants
from sparsesurg.metrics.doubt import calibration_error
from sparsesurg.metrics.scores import Scores
from sparsesurg.pipeline.cases import Case
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.study.video import Video

Truth = Mapping[Video, np.ndarray]  # a label for each of `video.frames`, or −1


def at_every_frame(video: Video, frames: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each sampled frame's value holds until the next, as it does in the exported files."""
    return values[(frames.searchsorted(video.frames, "right") - 1).clip(0)]


def at_sampled_frames(video: Video, frames: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of a value for each of `video.frames`, those of the sampled ones."""
    return values[video.frames.searchsorted(frames)]


def labels_at_every_frame(video: Video, frames: np.ndarray, probs: Tensor) -> np.ndarray:
    """The likeliest class of (T, C) probabilities."""
    return at_every_frame(video, frames, probs.argmax(1).cpu().numpy())


def score_timelines(
    board: Scoreboard,
    task: str,
    method: str,
    probs: Mapping[Video, Tensor],
    frames: Mapping[Video, np.ndarray],
    truth: Truth,
    names: Sequence[str],
) -> None:
    """Strict scores for each video, the same pooled, and both forms of Cholec80's relaxed ones."""
    videos = [video for video in probs if truth[video].max() >= 0]
    if not videos:
        return
    guess = {video: labels_at_every_frame(video, frames[video], probs[video]) for video in videos}
    score_variants(board, task, method, truth, guess, names)
    pairs = [(truth[video], guess[video]) for video in videos]
    real, guessed = map(np.concatenate, zip(*pairs, strict=True))
    confidence = np.concatenate(
        [at_every_frame(v, frames[v], probs[v].amax(1).cpu().numpy()) for v in videos]
    )
    error = calibration_error(confidence[real >= 0], (real == guessed)[real >= 0])
    board.add_pooled(task, method, {"calibration_error": error})


def score_durations(board: Scoreboard, task: str, cases: Sequence[Case], truth: Truth) -> None:
    """How often our intervals hold the true seconds of a class that happens, and how far off."""
    each = []
    for case in cases:
        real, table, times = truth[case.video], case.durations, case.video.times
        lasts = np.diff(times, append=times[-1] + 1 / frame_rate(case.video))
        seconds = np.bincount(real[real >= 0], lasts[real >= 0], len(table))
        if (happens := seconds > 0).any() and case.intervals is not None:
            covered = (table.low <= seconds + 1e-3) & (seconds - 1e-3 <= table.high)
            scores: Scores = {
                "interval_coverage": covered[happens].mean(),
                "interval_width": (table.high - table.low)[happens].mean(),
                "duration_error": (table.seconds - seconds).abs()[happens].mean(),
            }
            each.append((case.video, scores))
    board.add(task, "ours", each, "durations")
