"""A format 1 checkpoint of `timestamps`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from sparsesurg.features.recording import Recording
from sparsesurg.kernels.discriminant import evidence
from sparsesurg.kernels.markov import markov_posterior
from sparsesurg.kernels.ordered import ordered_posterior
from sparsesurg.methods.base import Method
from sparsesurg.methods.recogniser import Prediction
from sparsesurg.models.descriptor import Descriptor, moving_average, standardise

LAYERS = {
    "wide": "dilated",
    "mix": "pointwise",
    "enter": "project",
    "leave": "classify",
    "think": "feed_forward",
}
STRETCHES = 20  # of a video, in which the classes were counted
CLICK, ABSENCE = 15, 1.5  # the log-odds of a click being right, and of an unclicked phase's absence


def upgrade(about: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Change both in place."""
    settings, facts = about["settings"], about["facts"]
    for name in ("temporal", "causal", "fine_tuned", "layers", "merge_out_of_body"):
        settings[name] = facts.pop(name, settings[name])
    if "cnn" in facts:
        settings["cnn"], settings["cnn_size"] = facts.pop("cnn")
    time_bins, scale, onset, _ = map(settings.pop, ("glances", "trust", "onset", "drift"))
    for key in list(tensors):
        network, name = key.split("/", 1)
        if network == "paper":
            name = ".".join(LAYERS.get(part, part) for part in name.split("."))
        tensor = tensors.pop(key)
        if network != "position" or name == "position":
            tensors[f"{network}/{name.removeprefix('workflow.')}"] = tensor
    if "ours/summed" in tensors:
        config = {
            "features": tensors["ours/descriptor.words"].shape[1],
            "classes": len(facts["phases"]),
            "time_bins": time_bins,
            "evidence_scale": scale,
            "onset": onset,
        }
        about["methods"]["ours"] = {"class": ReleasedRecogniser.__name__, "config": config}


class ReleasedRecogniser(Method):
    """The `ours` of format 1. It predicts as it did then, but can't learn, advise or run live."""

    @dataclass(frozen=True)
    class Config:
        features: int
        classes: int
        time_bins: int
        evidence_scale: float
        onset: float

    summed: Tensor
    position: Tensor
    changes: Tensor
    ends: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.descriptor = Descriptor(config.features)
        for name in ("summed", "position", "changes", "ends"):
            self.register_buffer(name, torch.zeros(0))

    def evidence(self, recording: Recording) -> Tensor:
        """(T, C) log-likelihoods."""
        points = self.descriptor(recording.frames, recording.parts.float().mT)
        bins = self.config.time_bins
        points = moving_average(points, max(1, round(len(points) / bins)))
        return evidence(points, self.summed, self.config.evidence_scale) * bins / len(points) / 2

    def predict(self, recording: Recording) -> Prediction:
        """Under a hidden Markov model of the training videos' order."""
        durations = self._shares * len(recording)
        seen = self.evidence(recording) / 2
        return Prediction(markov_posterior(seen, durations, self.changes, *self.ends))

    def fill(
        self, recording: Recording, clicks: Tensor, evidence: Tensor | None = None
    ) -> Prediction:
        """One segment for each run of clicks, and perhaps one for each phase without a click."""
        seen = self.evidence(recording) if evidence is None else evidence
        at, classes = (clicks >= 0).nonzero()[:, 0], self.config.classes
        runs, segment = clicks[at].cpu().unique_consecutive(return_inverse=True)
        order, clicked = map(clicks.new_tensor, self._order(runs.tolist()))
        gains, segment_classes = seen[:, order], one_hot(order, classes).float()
        gains[at, clicked.nonzero()[segment, 0]] += CLICK
        durations = (self._shares.clamp(min=1e-3) * len(clicks) / segment_classes.sum(0))[order]
        absence = torch.where(clicked > 0, -1e4, ABSENCE)
        segments, _ = ordered_posterior(gains, durations, self._onsets(seen)[:, order], absence)
        known = one_hot(clicks + 1, classes + 1)[:, 1:].float()
        return Prediction(known.where(clicks[:, None] >= 0, segments @ segment_classes))

    def suggest(self, *_: Any) -> list[int]:
        """None."""
        return []

    disputed = suggest

    @property
    def _shares(self) -> Tensor:
        return normalize(self.position.sum(0), p=1, dim=0)

    def _order(self, runs: list[int]) -> tuple[list[int], list[bool]]:
        """The clicked phases, with the others in their usual places; and which were clicked."""
        usual = torch.linspace(0, 1, STRETCHES) @ normalize(self.position.cpu(), p=1, dim=0)
        order, clicked = list(runs), [True] * len(runs)
        for phase in (self._shares > 1e-4).nonzero()[:, 0].tolist():
            if phase not in runs:
                place = int(pad((usual[phase] - usual[order]).sign(), (1, 0)).cumsum(0).argmax())
                order.insert(place, phase)
                clicked.insert(place, False)
        return order, clicked

    def _onsets(self, seen: Tensor) -> Tensor:
        reach = max(1, round(len(seen) / 80))
        ahead = pad(seen, (0, 0, reach, reach)).unfold(0, reach, 1).sum(-1)
        rise = self.config.onset * standardise(ahead[reach:-1] - ahead[: -reach - 1])
        return rise.log_softmax(0) + torch.tensor(len(rise)).log()
