"""A study's whole videos with their clicks, real or simulated, and their folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sparsesurg.evaluation.clicks import simulate_clicks
from sparsesurg.evaluation.timelines import at_sampled_frames
from sparsesurg.features.recording import Recording
from sparsesurg.models.descriptor import standardise, standardise_so_far
from sparsesurg.models.frame_classifier import FrameClassifier
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.study import labels
from sparsesurg.study.splits import Fold, with_validation
from sparsesurg.study.video import Video

BATCH = 64  # pictures


class ClickedVideo(NamedTuple):
    """What a temporal network learns from. Frames without a label have −1."""

    patient: str
    features: Tensor  # (T, D)
    clicks: Tensor  # (T,)
    labels: Tensor  # (T,): the clicks, or what they have spread to


def click_accuracy(predict: Callable, network: nn.Module, videos: Sequence[ClickedVideo]) -> float:
    """The share of these videos' clicks that a temporal network names; 0 if there are none."""
    right = [(predict(network, v.features).argmax(1) == v.clicks)[v.clicks >= 0] for v in videos]
    return torch.cat(right).float().mean().item() if videos else 0


class Pictures(NamedTuple):
    """Clicked frames, as a network sees them."""

    pixels: Tensor  # (N, S, S, 3)
    labels: Tensor  # (N,)

    @torch.no_grad()
    def apply(self, network: Callable[[Tensor], Tensor]) -> Tensor:
        """Its outputs, a batch at a time."""
        return torch.cat([network(batch) for batch in self.pixels.split(BATCH)])


class ClickedVideos:
    """`truth` is for scoring, for simulating clicks, and for the rows marked `dense`."""

    def __init__(self, run: Experiment) -> None:
        self.run, rate = run, run.timeline_rate()
        self.frames = {video: video.sample(rate) for video in run.study.videos if video.whole}
        self.times = {video: video.time_of(frames) for video, frames in self.frames.items()}
        self._merged = labels.out_of_body(run.study) if run.settings.merge_out_of_body else []
        names = enumerate(labels.class_names(run.study, "phase"))
        self.phases = run.model.agree(
            "phases", [name for c, name in names if c not in self._merged]
        )
        self.truth = {video: self._truth(video) for video in self.frames}  # at every frame
        self.clicks: dict[Video, Tensor] = {}  # at the sampled frames
        self.simulated: list[Video] = []
        for video in self.frames:
            self._add_clicks(video)
        labelled = [video for video in self.frames if self.truth[video].max() >= 0]
        self.folds = run.folds(list(self.clicks), labelled or list(self.clicks))
        if not self.frames or (run.trains and not self.folds[-1].train):
            run.skip(
                "Add `timestamps/<video>.csv` (columns `time,phase`, a row for each click) for a "
                "whole training video, or `phases/<video>.csv` to simulate the clicks from."
            )
        run.features.prepare_recordings(self.frames)
        run.lap("features")

    @property
    def source(self) -> str:
        """A sentence that says where the clicks came from."""
        real = len(self.clicks) - len(self.simulated)
        return f"Clicks: real in {real} videos, simulated in {len(self.simulated)}."

    @property
    def tasks(self) -> list[str]:
        """Filling needs a video with clicks, and recognising one that some fold didn't train on."""
        new = any(video not in fold.train for fold in self.folds for video in self.frames)
        return [task for task, can in (("phase_fill", self.clicks), ("phase", new)) if can]

    @cached_property
    def recordings(self) -> dict[Video, Recording]:
        """What our method reads."""
        return {video: self.run.features.recording(video, n) for video, n in self.frames.items()}

    def sampled_truth(self, video: Video) -> np.ndarray:
        """The true phase of each sampled frame."""
        return at_sampled_frames(video, self.frames[video], self.truth[video])

    def paper_folds(self) -> list[Fold]:
        """The folds with their validation videos; none if the paper's method is not asked for."""
        folds = self.folds if "paper" in self.run.methods else []
        return [
            with_validation(fold, list(self.clicks), self.run.settings.search) for fold in folds
        ]

    def spatial_folds(self) -> list[Fold]:
        """Every fold if the temporal network reads the fine-tuned one. Else one, to show it."""
        if self.run.settings.fine_tuned:
            return self.paper_folds()
        if not self.run.settings.cnn_epochs or self.run.study.videos[0].precomputed:
            return []
        return [fold for fold in self.paper_folds()[:1] if fold.train]

    def compares(self) -> bool:
        """Whether this run also learns from other amounts of labels."""
        return self.run.trains and self.run.settings.budgets and len(self.run.methods) == 2

    def layers(self) -> int:
        """A temporal network's depth: as set, or enough to see about half of a typical video."""
        typical = np.median([len(self.frames[v]) for v in self.folds[-1].train or self.frames])
        automatic = max(2, round(float(np.log2(typical))) - 3)
        return self.run.settings.resolve("layers", self.run.settings.layers or automatic)

    def pictures(self, videos: Sequence[Video], size: int) -> Pictures | None:
        """These videos' clicked frames."""
        if not videos:
            return None
        clicked = {video: (self.clicks[video] >= 0).cpu().numpy() for video in videos}
        pixels = [self._pixels(v, self.frames[v][clicked[v]], size) for v in videos]
        phases = [self.clicks[video][self.clicks[video] >= 0] for video in videos]
        return Pictures(torch.cat(pixels), torch.cat(phases))

    @torch.no_grad()
    def as_features(self, fine_tuned: FrameClassifier | None = None) -> dict[Video, ClickedVideo]:
        """Each video's standardised features, from the frozen encoder or a fine-tuned network."""
        scale = standardise_so_far if self.run.settings.causal else standardise
        videos = {}
        for video, frames in self.frames.items():
            features = self.recordings[video].frames
            if fine_tuned:
                pixels = self._pixels(video, frames, fine_tuned.encoder.size)
                features = torch.cat([fine_tuned.embed(batch) for batch in pixels.split(BATCH)])
            clicks = self.clicks_in(video)
            videos[video] = ClickedVideo(video.patient, scale(features), clicks, clicks)
        return videos

    def clicks_in(self, video: Video) -> Tensor:
        """All −1 for a video that has none."""
        return self.clicks.get(video, self.run.send(np.full(len(self.frames[video]), -1)))

    def dense_labels(self, fold: Fold) -> dict[Video, Tensor]:
        """The timelines of a fold's training videos, if this run compares and can score that."""
        videos = fold.train if fold.test and self.compares() else []
        return {v: self.run.send(self.sampled_truth(v)) for v in videos if self.truth[v].max() >= 0}

    def densely_labelled(
        self, fold: Fold, videos: Mapping[Video, ClickedVideo]
    ) -> list[ClickedVideo]:
        """Those, for a temporal network."""
        return [videos[v]._replace(labels=dense) for v, dense in self.dense_labels(fold).items()]

    def _truth(self, video: Video) -> np.ndarray:
        truth = labels.timeline(self.run.study, video, "phase", video.frames)
        for phase in self._merged:
            truth = labels.without(truth, phase, dense=True)
        return truth

    def _add_clicks(self, video: Video) -> None:
        settings, clicks = (
            self.run.settings,
            labels.clicks(self.run.study, video, self.frames[video]),
        )
        for phase in self._merged:
            clicks = labels.without(clicks, phase, dense=False)
        if clicks.max() < 0 <= self.sampled_truth(video).max():
            self.simulated.append(video)
            clicks = simulate_clicks(
                self.sampled_truth(video),
                settings.clicks_per_segment,
                settings.seed,
                video.name,
                total=settings.clicks_per_video,
                margin=settings.click_margin,
                missed=settings.missed_segments,
                stray=settings.stray_clicks,
                mistyped=settings.mistyped_clicks,
            )
        if clicks.max() >= 0:
            self.clicks[video] = self.run.send(clicks)

    def _pixels(self, video: Video, frames: np.ndarray, size: int) -> Tensor:
        store = replace(self.run.features, size=size)
        store.prepare({video: frames}, "pixels")
        return store.batch("pixels", [(video, frames)])[0].movedim(1, -1)
