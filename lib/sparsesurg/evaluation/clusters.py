"""Discovered clusters against true timelines, at both levels of matching."""

from collections.abc import Mapping, Sequence

import numpy as np

from sparsesurg.metrics.matching import legacy_f1, match
from sparsesurg.metrics.scores import Scores
from sparsesurg.metrics.timelines import timeline_scores
from sparsesurg.study.video import Video

Timelines = Mapping[Video, np.ndarray]


def matched(truth: Timelines, clusters: Timelines) -> dict[Video, np.ndarray]:
    """The clusters of `truth`'s videos as classes, under one matching for them all."""
    own = [clusters[video] for video in truth]
    meaning = match(list(truth.values()), own, 1 + max(labels.max() for labels in own))
    return {video: meaning[clusters[video]] for video in truth}


def global_scores(
    truth: Timelines, clusters: Timelines, names: Sequence[str]
) -> tuple[list[tuple[Video, Scores]], Scores]:
    """Under one matching: each video's scores, and the legacy F1 of them all."""
    guess = matched(truth, clusters)
    each = [(video, timeline_scores(truth[video], guess[video], names)) for video in truth]
    return each, {"legacy_f1": legacy_f1(list(truth.values()), list(guess.values()))}


def per_video_scores(
    truth: Timelines, clusters: Timelines, names: Sequence[str]
) -> list[tuple[Video, Scores]]:
    """Each video's scores under a matching of its own."""
    alone = (global_scores({video: real}, clusters, names) for video, real in truth.items())
    return [(video, scores | legacy) for ((video, scores),), legacy in alone]
