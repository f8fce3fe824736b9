"""The model of a `surgmint` run: phases, steps, countdowns, masks and instruments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from torch import Tensor

from sparsesurg.errors import InputError
from sparsesurg.inference.instruments import CLIP_FRAMES, VideoBoxes, detect
from sparsesurg.inference.live import Stream, live_recording
from sparsesurg.inference.model import Model
from sparsesurg.inference.result import Result, Timeline
from sparsesurg.methods.instruments.detector import InstrumentDetector
from sparsesurg.methods.mask_filler import MaskFiller
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.migrations.surgmint import ReleasedReader
from sparsesurg.pipeline.clips import video_clips
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.saved import SavedModel
from sparsesurg.study.video import Video

Recogniser = PhaseRecogniser | ReleasedReader


@dataclass(frozen=True)
class Reading:
    """What ours says of one video's phases or steps. A released model gives only `probs`."""

    probs: Tensor  # (T, C), from the whole recording
    intervals: Tensor | None = None  # (C, 2) seconds
    unfamiliar: bool = False
    live_probs: Tensor | None = None  # (T, C), from no later frame
    countdowns: Tensor | None = None  # (T, C) seconds, likewise


def saved_recogniser(saved: SavedModel, task: str) -> Recogniser | None:
    """A model's recogniser of `phase` or `step`, if it has one."""
    name = f"{task} recogniser"
    if saved.holds_a(name, ReleasedReader):
        return saved.method(name, ReleasedReader)
    return saved.method(name, PhaseRecogniser) if name in saved else None


def read_workflow(
    recogniser: Recogniser, video: Video, frames: np.ndarray, features: Features, horizon: float
) -> Reading:
    """Offline and live, for the sampled frames."""
    if isinstance(recogniser, ReleasedReader):
        return Reading(recogniser.predict(video, frames, features))
    recording = features.recording(video, frames)
    offline, live = recogniser.predict(recording), recogniser.predict_live(recording, horizon)
    return Reading(offline.probs, offline.intervals, offline.unfamiliar, *live)


class SurgmintModel(Model):
    """Masks and boxes are computed when they are first read."""

    def predict_video(self, video: Video, features: Features) -> Result:
        result, timelines, unfamiliar = self._masks_of(video), {}, []
        if "detector" in self.saved:
            result = replace(result, boxes=self._boxes_of(video, result.frames, features))
        for task, recogniser in self._recognisers.items():
            reading = read_workflow(recogniser, video, result.frames, features, self._horizon)
            timeline = self._timeline(task, reading.probs, reading.countdowns)
            timelines[task] = replace(timeline, intervals=reading.intervals)
            unfamiliar.append(reading.unfamiliar)
        return replace(result, timelines=timelines, unfamiliar=any(unfamiliar[:1]))

    def predict_live(self, video: Video, features: Features) -> Result:
        result, recognisers = self._masks_of(video), self._live_recognisers()
        recording = live_recording(video, result.frames, features)
        timelines = {
            task: self._timeline(task, *recogniser.predict_live(recording, self._horizon))
            for task, recogniser in recognisers.items()
        }
        return replace(result, timelines=timelines)

    def skims(self, video: Video) -> bool:
        """Boxes need every sampled frame encoded anyway."""
        return "detector" not in self.saved and super().skims(video)

    def stream(self) -> Stream:
        """Of the phases or, if the model has none, of the steps."""
        task, recogniser = next(iter(self._live_recognisers().items()))
        names, rate = self.saved.facts[f"{task}s"], self.saved.settings["sample_rate"]
        return Stream(recogniser, names, self.live_network, rate, self._horizon)

    @cached_property
    def _recognisers(self) -> dict[str, Recogniser]:
        return {
            task: recogniser.to(self.device)
            for task in ("phase", "step")
            if (recogniser := saved_recogniser(self.saved, task))
        }

    @cached_property
    def _filler(self) -> MaskFiller:
        return self.saved.method("mask_filler", MaskFiller).to(self.device)

    @cached_property
    def _detector(self) -> InstrumentDetector:
        detector = self.saved.method("detector", InstrumentDetector, encoder=self.encoder)
        return detector.to(self.device).frozen()

    @property
    def _horizon(self) -> float:
        return self.saved.settings["horizon"]

    def _live_recognisers(self) -> dict[str, PhaseRecogniser]:
        if live := {t: r for t, r in self._recognisers.items() if isinstance(r, PhaseRecogniser)}:
            return live
        raise InputError(
            f"{self.saved.source} has no live timeline. Train surgmint on phases or steps."
        )

    def _timeline(self, task: str, probs: Tensor, countdowns: Tensor | None) -> Timeline:
        facts = self.saved.facts
        anticipated = task == facts["anticipated"]
        return Timeline(probs, facts[f"{task}s"], countdowns=countdowns if anticipated else None)

    def _boxes_of(self, video: Video, frames: np.ndarray, features: Features) -> VideoBoxes:
        saved = self.saved
        features.prepare({video: frames}, "patches")
        clips = video_clips(features, video, frames, CLIP_FRAMES, saved.settings["sample_rate"], [])
        tasks = [task for task in ("instrument", "action") if task in saved.settings["learn"]]
        names = {task: saved.facts[f"{task}s"] for task in tasks}
        return VideoBoxes(video, names, lambda: detect(self._detector, clips))

    def _masks_of(self, video: Video) -> Result:
        """A result that has only its frames and, once they are asked for, their masks."""
        saved, frames = self.saved, video.sample(self.saved.settings["sample_rate"])
        if "mask_filler" in saved:
            classes = dict(zip(saved.facts["mask ids"], saved.facts["mask classes"], strict=True))
            masks = partial(self._segment, video, frames)
            tools = saved.facts["mask tools"]
            return Result(video, frames, mask_classes=classes, mask_source=masks, tool_ids=tools)
        if not self._recognisers and "detector" not in saved:
            raise InputError(
                f"{saved.source} has only the paper's heads, which predict in their notebook: "
                "set `checkpoint`."
            )
        return Result(video, frames)

    def _segment(self, video: Video, frames: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        return zip(frames.tolist(), map(self._filler.segment, video.read(frames)), strict=True)
