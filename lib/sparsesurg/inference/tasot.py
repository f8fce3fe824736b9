"""A `tasot` run's clusters, found in a new recording."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from sparsesurg.errors import InputError
from sparsesurg.features.recording import Recording
from sparsesurg.inference.model import Model
from sparsesurg.inference.result import Result, Timeline
from sparsesurg.methods.discovery.method import Discovery
from sparsesurg.migrations.tasot import Ordered
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.names_file import names_by_number, spelt
from sparsesurg.pipeline.saved import SavedModel
from sparsesurg.study.video import Video

Ours = Discovery | Ordered
SURE = 0.95


class TasotModel(Model):
    """Clusters have the names in the run's cluster_names.yaml, or else their numbers."""

    @cached_property
    def methods(self) -> dict[str, Ours]:
        """By task."""
        return saved_methods(self.saved, self.device)

    def predict_video(self, video: Video, features: Features) -> Result:
        """Offline: the whole recording is read first."""
        if any(
            isinstance(method, Ordered) and method.reads_text for method in self.methods.values()
        ):
            raise InputError(
                f"{self.saved.source} reads captions, so it predicts in its notebook: set "
                "`checkpoint`. A model that is trained again, or with `start_from`, needs none."
            )
        frames = video.sample(self.saved.settings["sample_rate"])
        names = {task: names_by_number(self.saved.source, task) for task in self.methods}
        return named(find_clusters(self.methods, video, frames, features), names)


def saved_methods(saved: SavedModel | None, device: torch.device) -> dict[str, Ours]:
    """An earlier run's `ours`, by task."""
    return {
        task: saved.method(f"ours {task}", Discovery, Ordered).to(device)  # type: ignore[misc]
        for task in ("phase", "step")
        if saved and f"ours {task}" in saved
    }


def find_clusters(
    methods: Mapping[str, Ours],
    video: Video,
    frames: np.ndarray,
    features: Features,
    text: Tensor | None = None,
) -> Result:
    """Each task's timeline. Only a format 1 model may read the `text` features."""
    recording, timelines = features.recording(video, frames), {}
    unfamiliar = methods["phase"].unfamiliar(recording)
    for task, method in methods.items():
        probs = _predict(method, recording, text)
        intervals = _intervals(probs, recording.times)
        if unfamiliar:  # the likeliest cluster stays, but little confidence in it
            probs = probs.lerp(torch.full_like(probs, 1 / method.clusters), 0.75)
        timelines[task] = Timeline(probs, spelt({}, method.clusters), True, intervals)
    return Result(video, frames, timelines, unfamiliar=unfamiliar)


def named(result: Result, names: Mapping[str, Mapping[int, str]]) -> Result:
    """The same, with each task's names for its clusters."""
    timelines = {
        task: replace(timeline, names=spelt(names[task], len(timeline.names)))
        for task, timeline in result.timelines.items()
    }
    return replace(result, timelines=timelines)


def _predict(method: Ours, recording: Recording, text: Tensor | None) -> Tensor:
    if isinstance(method, Ordered):
        return method.predict(recording, text)
    return method.predict(recording)


def _intervals(probs: Tensor, times: Tensor) -> Tensor:
    """(K, 2): the seconds that surely belong to each cluster, and those that might."""
    seconds = times.diff(append=2 * times[-1:] - times[-2:][:1])
    return torch.stack([seconds @ (probs > SURE).float(), seconds @ (probs > 1 - SURE).float()], 1)
