"""A timeline method once it has learned from one fold, whichever method it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from sparsesurg.evaluation.clicked import ClickedVideo, ClickedVideos
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.migrations.timestamps import ReleasedRecogniser
from sparsesurg.study.video import Video


@dataclass(frozen=True)
class Fitted:
    """Each gives (T, C) probabilities: for a new video, and for one with clicks."""

    predict: Callable[[Video], Tensor]
    fill: Callable[[Video], Tensor] | None = None

    @classmethod
    def from_network(
        cls,
        network: nn.Module,
        videos: Mapping[Video, ClickedVideo],
        predict: Callable[[nn.Module, Tensor], Tensor],
        fill: Callable[[nn.Module, ClickedVideo], Tensor] | None = None,
    ) -> Fitted:
        """From a temporal network and the notebook's functions."""
        filling = None if fill is None else lambda video: fill(network, videos[video])
        return cls(lambda video: predict(network, videos[video].features), filling)


class OurFold:
    """Our recogniser, fitted to some videos' labels. A checkpoint's is given none."""

    def __init__(self, data: ClickedVideos, labels: Mapping[Video, Tensor], number: int) -> None:
        run, self.data = data.run, data
        self.model: Any = PhaseRecogniser(PhaseRecogniser.Config(classes=len(data.phases)))
        if run.earlier and (not run.trains or run.earlier.holds_a("ours", PhaseRecogniser)):
            self.model = run.earlier.method("ours", PhaseRecogniser, ReleasedRecogniser)
        self.model.to(run.device)
        self.runs_live = isinstance(self.model, PhaseRecogniser)
        self._evidence: dict[Video, Any] = {}
        if labels:
            run.random_stream("ours", number)
            recordings = [data.recordings[video] for video in labels]
            fit = self.model.fit(recordings, list(labels.values()), [v.patient for v in labels])
            self._evidence = dict(zip(labels, fit.evidence, strict=True))

    def for_comparison(self) -> Fitted:
        """As just another method."""
        return Fitted(lambda video: self.predict(video).probs)

    def evidence(self, video: Video) -> Any:
        """What the pictures say, to a model that never saw this video's labels."""
        if video not in self._evidence:
            self._evidence[video] = self.model.evidence(self.data.recordings[video])
        return self._evidence[video]

    def predict(self, video: Video) -> Any:
        """The `Prediction` for a video without its clicks."""
        return self.model.predict(self.data.recordings[video])

    def fill(self, video: Video, clicks: Tensor) -> Any:
        """The `Prediction` given these clicks."""
        return self.model.fill(self.data.recordings[video], clicks, self.evidence(video))

    def suggest(self, video: Video, clicks: Tensor, count: int) -> list[int]:
        """The positions of the next clicks to ask for."""
        return self.model.suggest(self.data.recordings[video], clicks, count, self.evidence(video))

    def disputed(self, video: Video, clicks: Tensor) -> list[int]:
        """The positions of the clicks that the pictures contradict."""
        return self.model.disputed(self.data.recordings[video], clicks, self.evidence(video))
