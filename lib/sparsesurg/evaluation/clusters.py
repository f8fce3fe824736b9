"""Discovered clusters against true timelines, at every labelled frame."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from sparsesurg.evaluation.timelines import labels_at_every_frame
from sparsesurg.metrics.matching import legacy_f1, match
from sparsesurg.metrics.scores import Scores
from sparsesurg.metrics.timelines import timeline_scores
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.names_file import spelt
from sparsesurg.study.folder import groups
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.study.video import Video
from sparsesurg.views.timelines import browse

Labels = Mapping[Video, np.ndarray]  # one for each of `video.frames`
Probs = Mapping[Video, Tensor]  # (T, K), for the sampled frames
Each = list[tuple[Video, Scores]]


def equal_split(frames: int, count: int) -> Tensor:
    """The baseline, which cuts a video into equal parts without looking at it.

    >>> equal_split(6, 3).argmax(1).tolist()
    [0, 0, 1, 1, 2, 2]
    """
    return one_hot(torch.arange(frames) * count // frames, count).float()


class ClusterTask:
    """Phases or steps. The test videos are scored if any has labels, and otherwise all that do."""

    def __init__(self, run: Experiment, task: str, frames: Mapping[Video, np.ndarray]) -> None:
        self.run, self.task, self.frames = run, task, frames
        self.names = class_names(run.study, task)
        truth = {video: timeline(run.study, video, task, video.frames) for video in frames}
        truth = {video: labels for video, labels in truth.items() if labels.max() >= 0}
        self.truth = {video: truth[video] for video in truth if video.split == "test"} or truth

    def record(self, methods: Mapping[str, Probs], group_by: str) -> None:
        """Replace the task's predictions and scores by these methods'."""
        self.run.begin(self.task)
        for method, probs in methods.items():
            for video, frames in self.frames.items():
                self.run.predictions.timeline(self.task, method, video, frames, probs[video])
            each = self.score_globally(method, probs, "global")
            self.score_per_video(method, probs, "per_video")
            for group, videos in groups(self.run.study, group_by).items():
                members = [(video, scores) for video, scores in each if video in videos]
                self.run.scores.add(self.task, method, members, f"global, {group}")
            if self.task == "phase" and method not in ("plain_transport", "ours_matched"):
                self.run.budgets.add(self.task, "no labels", 0, method, each)

    def score_globally(self, method: str, probs: Probs, variant: str) -> Each:
        """Under one matching for all the scored videos."""
        if not self.truth:
            return []
        each, pooled = global_scores(self.truth, self._labels(probs, self.truth), self.names)
        self.run.scores.add(self.task, method, each, variant)
        self.run.scores.add_pooled(self.task, method, pooled, variant)
        return each

    def score_per_video(self, method: str, probs: Probs, variant: str) -> None:
        """Under a matching for each video, which is kinder."""
        clusters, each = self._labels(probs, self.truth), []
        for video, labels in self.truth.items():
            ((_, scores),), legacy = global_scores({video: labels}, clusters, self.names)
            each.append((video, scores | legacy))
        self.run.scores.add(self.task, method, each, variant)

    def score_oracle(
        self,
        methods: Mapping[str, Probs],
        costs: Probs | None,
        decode: Callable[[Tensor], Tensor] | None,
    ) -> None:
        """Each video keeps as many of its largest clusters as it truly has classes.

        If the paper's method ran, its (T, K) `costs` of those are decoded again.
        """
        for method in ("equal_split", *self.run.methods):
            timelines = {}
            for video, labels in self.truth.items():
                probs, count = methods[method][video], len(np.unique(labels[labels >= 0]))
                kept = probs.sum(0).argsort(descending=True)[:count]
                if method == "equal_split":
                    timelines[video] = equal_split(len(probs), count)
                elif method == "paper" and costs and decode:
                    timelines[video] = decode(costs[video][:, kept])
                else:
                    timelines[video] = probs[:, kept]
            self.score_per_video(method, timelines, "per_video, oracle K")

    def ribbons(self, methods: Mapping[str, Probs], count: int) -> go.Figure | None:
        """Each method's timelines: as classes beside the truth, or else as clusters."""
        rows = {video: {"truth": labels} for video, labels in self.truth.items()}
        for method, probs in methods.items():
            clusters = self._labels(probs, self.truth or self.frames)
            for video, labels in (
                matched(self.truth, clusters) if self.truth else clusters
            ).items():
                rows.setdefault(video, {})[method] = labels
        drawn = {video.name: (video.times, timelines) for video, timelines in rows.items()}
        names = self.names if self.truth else spelt({}, count)
        return browse(f"Discovered {self.task}s in {self.run.data}", drawn, names)

    def _labels(self, probs: Probs, videos: Iterable[Video]) -> dict[Video, np.ndarray]:
        return {v: labels_at_every_frame(v, self.frames[v], probs[v]) for v in videos}


def matched(truth: Labels, clusters: Labels) -> dict[Video, np.ndarray]:
    """The clusters of `truth`'s videos as classes, under one matching for them all."""
    scored = [clusters[video] for video in truth]
    meaning = match(list(truth.values()), scored, 1 + max(labels.max() for labels in scored))
    return {video: meaning[clusters[video]] for video in truth}


def global_scores(truth: Labels, clusters: Labels, names: Sequence[str]) -> tuple[Each, Scores]:
    """Under one matching: each video's scores, and the legacy F1 of them all."""
    guess = matched(truth, clusters)
    each = [(video, timeline_scores(truth[video], guess[video], names)) for video in truth]
    return each, {"legacy_f1": legacy_f1(list(truth.values()), list(guess.values()))}
