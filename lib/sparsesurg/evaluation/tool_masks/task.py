"""A study as clips, divided into folds, and what is fitted on each fold."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sparsesurg.inference.active_masks import MaskPredictor, Segmenter, saved_segmenter
from sparsesurg.methods.instruments.data import Frame
from sparsesurg.methods.instruments.segmenter import ToolSegmenter
from sparsesurg.pipeline.clips import VideoClip, video_clips
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.study.labels import class_names
from sparsesurg.study.masks import mask_classes, mask_files, tool_ids
from sparsesurg.study.sampling import working_frames
from sparsesurg.study.video import Video

TASK = "mask"
PAPER_NETWORKS = ("weak_only", "paper")  # that a checkpoint holds
POSTPROCESSING = ("background", "crf_", "sam")  # the starts of those settings' names
Plan = list[list[VideoClip]]  # each round's corrected clips


class ClipFold(NamedTuple):
    """The clips to learn from, and the masked videos of other patients to score."""

    clips: list[VideoClip]
    test: list[Video]


@dataclass
class FoldModels:
    """What was fitted on one fold."""

    fold: ClipFold
    plans: dict[str, Plan] = field(default_factory=dict)  # of `paper` and `ours`
    networks: dict[str, list[nn.Module]] = field(default_factory=dict)  # after each round
    ours: Segmenter | None = None
    presence_only: Segmenter | None = None  # ours, before it saw a mask
    masks: list[Frame] = field(default_factory=list)  # that ours was given
    losses: dict[str, list[float]] = field(default_factory=dict)  # by network


class Paper(NamedTuple):
    """The notebook's functions."""

    select: Callable[..., list[VideoClip]]  # from a generator, `uniform`, clips, offered and count
    # A network and a clip's patches, to (C,) presence, (T, C, h, h) maps and (T, C, S, S) probs.
    predict: Callable[[nn.Module, Tensor], tuple[Tensor, Tensor, Tensor]]
    refine: Callable[[Tensor, Tensor], Tensor]  # a frame's probs, given its (3, S, S) picture

    def refined(self, network: nn.Module, patches: Tensor, pictures: Tensor) -> Iterator[Tensor]:
        """Each frame's (C, S, S) probabilities after the CRF, which sees its picture at side S."""
        _, _, probs = self.predict(network, patches)
        resized = interpolate(pictures.movedim(-1, 1).float(), probs.shape[-1], mode="area")
        return map(self.refine, probs, resized, strict=True)


class ToolMasks:
    """The last fold learns from every training video, and its models are the ones to keep."""

    def __init__(self, run: Experiment) -> None:
        run.need_pictures()
        self.run, settings, study = run, run.settings, run.study
        if run.earlier:  # these apply after training, so they may be changed
            earlier = run.earlier.settings
            settings.fall_back_on({n: earlier[n] for n in earlier if n.startswith(POSTPROCESSING)})
        self.tools = run.model.agree("tools", class_names(study, "tool"))
        ids = run.model.agree("tool ids", tool_ids(study))
        self.legend = dict(zip(ids, self.tools, strict=True))
        self.tissue = self._tissue()
        length, rate = settings.clip_frames, settings.sample_rate
        frames = {video: working_frames(study, video, rate) for video in study.videos}
        self.clips = {
            v: video_clips(run.features, v, frames[v], length, rate, ids, list(self.tissue))
            for v in frames
        }

        labelled = {v: [c for c in self.clips[v] if (c.tools >= 0).any()] for v in frames}
        masked = [video for video in frames if mask_files(study, video)]
        splits = run.folds([video for video in frames if labelled[video]], masked)
        self.train_videos = splits[-1].train
        self.folds = [ClipFold([c for v in s.train for c in labelled[v]], s.test) for s in splits]
        self.clip_counts = self._count(self.folds[-1].clips)  # that show each tool
        if run.trains and not self.clip_counts.any():
            run.skip(
                "Add `tools/<video>.csv` for a training video that shows a tool: a `frame` or "
                "`time` column, then a column of 0 and 1 for each tool."
            )
        if run.trains:
            rare = self.clip_counts < self.clip_counts.mean()
            run.model.facts["minority"] = np.array(self.tools)[rare].tolist()
            run.model.facts["prevalence"] = self.prevalence(self.folds[-1]).tolist()
        self.minority = run.model.facts["minority"]

        run.features.prepare(frames, "patches")
        first_patches = self.clips[study.videos[0]][0].patches(np.s_[:1])
        _, self.feature_size, self.grid_size, _ = first_patches.shape
        run.lap("features")

    @cached_property
    def predictor(self) -> MaskPredictor:
        """It loads SAM 2, if that is named and `ours` runs."""
        return MaskPredictor(self.run.settings.sam, self.run.device)

    def new_segmenter(self) -> Segmenter:
        """Ours, with whatever an earlier model has learned that it can use."""
        run, settings, earlier = self.run, self.run.settings, self.run.earlier
        if earlier and not run.trains:
            return saved_segmenter(earlier, settings.encoder, run.device)
        config = ToolSegmenter.Config(
            encoder=settings.encoder,
            feature_size=self.feature_size,
            tool_count=len(self.tools),
            tissue_count=len(self.tissue),
            size=settings.our_size,
            steps=settings.our_steps,
            max_masks=settings.our_frames,
        )
        segmenter = ToolSegmenter(config)
        if earlier and "ours" in earlier:
            segmenter.start_from(saved_segmenter(earlier, settings.encoder, run.device))
        return segmenter.to(run.device)

    def starting_networks(self, initial: nn.Module) -> dict[str, nn.Module]:
        """Copies for the paper's method and its baselines, with any earlier model's weights."""
        run = self.run
        networks = {name: run.model.restore(name, deepcopy(initial)) for name in PAPER_NETWORKS}
        if run.settings.control and run.trains:
            networks["control"] = deepcopy(networks["paper"])
        return {name: network.to(run.device) for name, network in networks.items()}

    def prevalence(self, fold: ClipFold) -> np.ndarray:
        """The baseline for presence: the share of the fold's training clips that show each tool."""
        if not self.run.trains:
            return np.array(self.run.model.facts["prevalence"])
        return self._count(fold.clips) / len(fold.clips)

    def keep(self, models: FoldModels) -> None:
        """Make these the run's models."""
        self.run.model.networks.clear()  # an earlier fit may have had other methods
        if models.networks:
            self.run.model.keep(**{name: models.networks[name][-1] for name in PAPER_NETWORKS})
        if models.ours:
            self.run.model.keep(ours=models.ours)
        self.run.losses = {name: losses for name, losses in models.losses.items() if losses}

    def example(self, fitted: Sequence[FoldModels]) -> tuple[list[VideoClip], FoldModels]:
        """The clips and models of the video to show: held out if any is, with the most masks."""
        videos = [video for fold in self.folds for video in fold.test] or list(self.clips)
        video = max(videos, key=lambda video: len(self.clips[video][0].mask_files))
        return self.clips[video], models_for(video, fitted)

    def _tissue(self) -> dict[int, str]:
        """Names by id, of the masks' classes that are neither background nor tools."""
        run, classes = self.run, mask_classes(self.run.study)
        pairs = [(i, name) for i, name in classes.items() if i and i not in self.legend]
        knows_none = not run.trains and not run.model.facts.get("tissue")
        if run.trains and not run.model.facts.get("tissue"):
            run.model.facts.pop("tissue", None)  # so a model of tools alone may learn some
        return dict(run.model.agree("tissue", [] if knows_none else pairs))

    def _count(self, clips: Sequence[VideoClip]) -> np.ndarray:
        return sum((clip.tools == 1 for clip in clips), np.zeros(len(self.tools)))


def models_for(video: Video, fitted: Sequence[FoldModels]) -> FoldModels:
    """Those of the fold that held the video out, or else the final ones."""
    return next((models for models in fitted if video in models.fold.test), fitted[-1])
