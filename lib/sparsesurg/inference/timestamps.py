"""The recogniser that `timestamps` learned from clicks."""

from functools import cached_property
from typing import Any

from sparsesurg.errors import InputError
from sparsesurg.inference.live import Stream, live_recording
from sparsesurg.inference.model import Model
from sparsesurg.inference.result import Result, Timeline
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.migrations.timestamps import ReleasedRecogniser
from sparsesurg.pipeline.features import Features
from sparsesurg.study.video import Video


class TimestampsModel(Model):
    """Phases, their durations, and the countdown to each."""

    @cached_property
    def method(self) -> Any:
        """Our recogniser, of this release or an earlier one."""
        return self.saved.method("ours", PhaseRecogniser, ReleasedRecogniser).to(self.device)

    def predict_video(self, video: Video, features: Features) -> Result:
        frames, names = video.sample(self.saved.settings["sample_rate"]), self.saved.facts["phases"]
        recording = features.recording(video, frames)
        prediction = self.method.predict(recording)
        probs, intervals, countdowns = prediction.probs, prediction.intervals, None
        if isinstance(self.method, PhaseRecogniser):
            live, countdowns = self.method.predict_live(recording, self.saved.facts["horizon"])
            if self.saved.settings["causal"]:
                probs, intervals = live, None
        timeline = Timeline(probs, names, intervals=intervals, countdowns=countdowns)
        return Result(video, frames, {"phase": timeline}, unfamiliar=bool(prediction.unfamiliar))

    def predict_live(self, video: Video, features: Features) -> Result:
        frames, names = video.sample(self.saved.settings["sample_rate"]), self.saved.facts["phases"]
        method, recording = self._live_method(), live_recording(video, frames, features)
        probs, countdowns = method.predict_live(recording, self.saved.facts["horizon"])
        timeline = Timeline(probs, names, countdowns=countdowns)
        unfamiliar = bool(method.predict(recording).unfamiliar)
        return Result(video, frames, {"phase": timeline}, unfamiliar=unfamiliar)

    def stream(self) -> Stream:
        method, facts = self._live_method(), self.saved.facts
        rate = self.saved.settings["sample_rate"]
        return Stream(method, facts["phases"], self.live_network, rate, facts["horizon"])

    def _live_method(self) -> PhaseRecogniser:
        if not isinstance(self.method, PhaseRecogniser):
            raise InputError(
                f"{self.saved.source} is from before 0.4, so not live. Train it again."
            )
        return self.method
