"""A format 1 checkpoint of `tasot`, and as much of its `ours` as is needed to predict."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sparsesurg.features.recording import Recording
from sparsesurg.kernels.discriminant import evidence
from sparsesurg.kernels.markov import markov_posterior
from sparsesurg.methods.base import Method
from sparsesurg.models.descriptor import Descriptor, rebin, standardise

TEXT_AXES = 16


class Ordered(Method):
    """A linear discriminant of clusters in a fixed order, which a Markov model may leave."""

    @dataclass(frozen=True)
    class Config:
        """`features` is the width of the encoder's vectors."""

        features: int
        clusters: int
        bins_per_cluster: int
        evidence_scale: float

    config: Config
    text_axes: Tensor
    width: Tensor
    summed: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.clusters, self.descriptor = config.clusters, Descriptor(config.features)
        self.register_buffer("text_axes", torch.zeros(0, TEXT_AXES))
        self.register_buffer("width", torch.tensor(0))
        self.register_buffer("summed", torch.zeros(0, 0))

    @property
    def reads_text(self) -> bool:
        """Whether its discriminant has a part for the captions."""
        return int(self.width) > self.descriptor.width

    @torch.no_grad()
    def predict(self, recording: Recording, text: Tensor | None = None) -> Tensor:
        """(T, K) probabilities, from the pictures and, if it reads them, (T, E) text features."""
        count, bins = self.clusters, self.config.bins_per_cluster * self.clusters
        points = rebin(self.descriptor(recording.frames, recording.parts.float().mT), bins)
        if self.reads_text and text is not None:
            words = rebin(standardise(text) / math.sqrt(text.shape[1]), bins) @ self.text_axes
            points = torch.cat([points, words], 1)
        used = [*range(points.shape[1]), *range(-count, 0)]
        scores = evidence(points, self.summed[used][:, used], self.config.evidence_scale)
        shares = normalize(self.summed[-count:, -count:].sum(0), p=1, dim=0)
        order = torch.eye(count + 2, device=points.device).roll(1, 1) + 1e-3  # start, K, end
        changes, first, last = order[1:-1, 1:-1], order[0, 1:-1], order[1:-1, -1]
        probs = markov_posterior(scores / 2, shares * bins, changes, first, last)
        return rebin(probs, len(recording))

    def unfamiliar(self, recording: Recording) -> bool:
        """It kept nothing to compare a recording with."""
        return False


def upgrade(about: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Change both in place."""
    settings, facts = about["settings"], about["facts"]
    counts = facts.pop("clusters")
    about["automatic"] |= {name: settings[name] for name in ("clusters", "step_clusters")}
    settings["clusters"], settings["step_clusters"] = counts["phase"], counts.get("step", 0)
    settings["text_encoder"], settings["second_text_encoder"] = facts.pop("text encoders")
    settings["beta"], settings["concatenate"] = facts.pop("beta"), facts.pop("concatenate")
    sizes = settings.pop("glances"), settings.pop("trust")
    for task, count in counts.items():
        features = tensors[f"ours {task}/descriptor.words"].shape[1]
        config = asdict(Ordered.Config(features, count, *sizes))
        about["methods"][f"ours {task}"] = {"class": Ordered.__name__, "config": config}
