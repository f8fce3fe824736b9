"""The ways in which the field scores a timeline."""

from collections.abc import Mapping, Sequence

import numpy as np

from sparsesurg.metrics.doubt import boundary_error
from sparsesurg.metrics.relaxed import relaxed_scores
from sparsesurg.metrics.scores import Scores
from sparsesurg.metrics.timelines import pooled_scores, timeline_scores
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.study.video import Video

Labels = Mapping[Video, np.ndarray]  # a class for each of `video.frames`, or −1


def score_variants(
    board: Scoreboard,
    task: str,
    method: str,
    truth: Labels,
    guess: Labels,
    names: Sequence[str],
    background: int | None = None,
    strict_variant: str = "",
) -> list[tuple[Video, Scores]]:
    """Add the strict, pooled and both relaxed scores of `guess`'s videos, and give the strict."""
    strict = []
    for video, labels in guess.items():
        scores = timeline_scores(truth[video], labels, names, background)
        scores["boundary_error"] = boundary_error(truth[video], labels, video.times)
        strict.append((video, scores))
    board.add(task, method, strict, strict_variant)
    pairs = [(truth[video], labels) for video, labels in guess.items()]
    board.add_pooled(task, method, pooled_scores(pairs, names, background), "pooled")
    for variant, legacy in (("relaxed", False), ("relaxed legacy", True)):
        each = [
            (v, relaxed_scores(truth[v], guess[v], names, frame_rate(v), legacy)) for v in guess
        ]
        board.add(task, method, each, variant)
    return strict


def frame_rate(video: Video) -> float:
    """Its mean number of frames a second."""
    return max(len(video.times) - 1, 1) / max(float(np.ptp(video.times)), 1)
