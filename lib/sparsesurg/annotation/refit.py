"""Fitting `ours` to the labels so far, while a person goes on annotating."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from sparsesurg.annotation.advice import Opinion
from sparsesurg.annotation.models import Models
from sparsesurg.errors import InputError
from sparsesurg.features.recording import Recording
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.pipeline.features import Features
from sparsesurg.speed.device import pick_device
from sparsesurg.study import labels
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED
from sparsesurg.study.sampling import timeline_rate
from sparsesurg.study.video import Video

SUGGESTIONS = 3  # for each video
CHUNK = 256  # frames that are encoded between two reports of progress


class Refit:
    """One fit. It learns from clicks and saved timelines, but never from a test patient's."""

    def __init__(self, study: Study, models: Models) -> None:
        self.study = study.refreshed("timestamps").refreshed("phases")
        self.features = Features(
            study, models.encoder, models.image_size, pick_device(models.device)
        )
        self.opinions: dict[Video, Opinion] = {}

    def run(self) -> Iterator[str]:
        """Fill `opinions`, for whole videos and labelled excerpts, and tell of the progress."""
        labelled = self.study.having("timestamps", "phases")
        videos = [v for v in self.study.videos if v in labelled or (v.whole and _readable(v))]
        rate = timeline_rate(replace(self.study, videos=videos or self.study.videos))
        frames = {video: video.sample(rate) for video in videos}
        targets = {video: self._targets(video, frames[video]) for video in videos}
        training = [v for v in videos if v.split != "test" and targets[v].max() != UNLABELLED]
        if len({phase for v in training for phase in targets[v].tolist()} - {UNLABELLED}) < 2:
            raise InputError("Click at least two phases first, outside the test patients.")
        yield from self._encode(frames)

        yield "Fitting…"
        recordings = {video: self.features.recording(video, frames[video]) for video in training}
        config = PhaseRecogniser.Config(len(labels.class_names(self.study, "phase")), quick=True)
        model = PhaseRecogniser(config)
        patients = [video.patient for video in training]
        fit = model.fit(list(recordings.values()), [targets[v] for v in training], patients)
        evidence = dict(zip(training, fit.evidence, strict=True))
        for number, video in enumerate(videos, 1):
            yield f"Predicting video {number} of {len(videos)}"
            if video not in training:
                recordings[video] = self.features.recording(video, frames[video])
                evidence[video] = model.evidence(recordings[video])
            self._judge(model, video, frames[video], recordings.pop(video), evidence[video])

    def _targets(self, video: Video, frames: np.ndarray) -> Tensor:
        clicks = labels.clicks(self.study, video, frames)
        timeline = labels.timeline(self.study, video, "phase", frames)
        return torch.tensor(np.where(timeline == UNLABELLED, clicks, timeline)).to(
            self.features.device
        )

    def _encode(self, frames: dict[Video, np.ndarray]) -> Iterator[str]:
        done, total = 0, sum(map(len, frames.values()))
        for video, sampled in frames.items():
            for chunk in np.split(sampled, range(CHUNK, len(sampled), CHUNK)):
                yield f"Encoding the videos, which is done only once: {done / total:.0%}"
                self.features.prepare_recordings({video: chunk})
                done += len(chunk)

    def _judge(
        self,
        model: PhaseRecogniser,
        video: Video,
        frames: np.ndarray,
        recording: Recording,
        evidence: Tensor,
    ) -> None:
        clicks = torch.tensor(labels.clicks(self.study, video, frames)).to(self.features.device)
        confidence, phases = model.fill(recording, clicks, evidence).probs.cpu().max(1)
        indexes = video.frames.searchsorted(frames)
        advice = [(int(indexes[i]), "check") for i in model.disputed(recording, clicks, evidence)]
        if labels.timeline(self.study, video, "phase", frames).max() == UNLABELLED:
            places = model.suggest(recording, clicks, SUGGESTIONS, evidence)
            advice += [(int(indexes[i]), "click") for i in places]
        nearest = video.nearest(video.times, frames)
        clicked = np.flatnonzero(labels.clicks(self.study, video, video.frames) != UNLABELLED)
        self.opinions[video] = Opinion(
            phases.numpy()[nearest], advice, confidence.numpy()[nearest], clicked.tolist()
        )


def _readable(video: Video) -> bool:
    """One broken file must not keep the model from the others. The list of videos names it."""
    with suppress(InputError):
        return len(video.frames) > 1
    return False
