"""Our method for timelines with no labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from sparsesurg.features.recording import Recording
from sparsesurg.kernels.discriminant import evidence, moments
from sparsesurg.kernels.markov import forward_backward
from sparsesurg.methods.base import Method
from sparsesurg.methods.discovery.corpus import UNSEEN, Corpus, transition_counts
from sparsesurg.methods.discovery.description import Description, loudness
from sparsesurg.methods.discovery.repeating import detrend
from sparsesurg.methods.discovery.search import Search, count_passes, text_gain
from sparsesurg.metrics.timelines import segments
from sparsesurg.models.descriptor import principal_axes, rebin, standardise
from sparsesurg.models.familiarity import Familiarity

SEARCHED = 30  # videos at most; the others are labelled by the model of those, and then join it
MOST_BINS, SURVEY_BINS = 600, 200  # of a video: in the search, and while K is not yet known
STEPS_PER_BIN = 4  # in a prediction
LOOP_SUBSTATES = 3  # a gesture's beginning, middle and end
TEXT_AXES = 16
GESTURE_STEP = 0.6  # seconds between frames; with more, any rhythm within a phase passes for a loop


@dataclass(frozen=True)
class Findings:
    """What a fit decided, without labels."""

    order: str = "kept"  # "once", "loop" or "any"; or "kept" from an earlier model
    passes: int = 1
    text_gain: float | None = None  # the share by which text raised S, if there was any text
    uses_text: bool = False
    k_curves: dict[str, dict[int, float]] = field(default_factory=dict)  # if K was estimated


class Discovery(Method):
    """Finds clusters that patients share, and keeps a hidden Markov model of them."""

    @dataclass(frozen=True)
    class Config:
        """`features` is the width of the encoder's vectors."""

        features: int
        clusters: int | Literal["auto"] = "auto"
        passes: int | Literal["auto"] = "auto"  # through a loop of gestures; 1 is no loop
        bins_per_cluster: int = 28
        evidence_scale: float = 0.3
        starts: int = 8
        text_margin: float = 0.1
        most_clusters: int = 20

    config: Config
    loops: Tensor
    summed: Tensor
    transitions: Tensor
    ends: Tensor
    bin_seconds: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.description, self.familiarity = Description(config.features), Familiarity()
        self.register_buffer("loops", torch.tensor(False))
        self.register_buffer("summed", torch.zeros(0, 0))  # the discriminant's moments
        self.register_buffer("transitions", torch.zeros(0, 0))  # counted from bin to bin
        self.register_buffer("ends", torch.zeros(2, 0))  # counts of first and last states
        self.register_buffer("bin_seconds", torch.tensor(1.0))  # the study's time scale

    @property
    def clusters(self) -> int:
        """K."""
        return len(self.transitions) // self._substates

    @torch.no_grad()
    def fit(
        self,
        recordings: Sequence[Recording],
        patients: Sequence[str],
        texts: Sequence[Tensor] = (),
        earlier: Any = None,
    ) -> Findings:
        """Learn from whole operations, and from each one's (T, E) text features if they help.

        Text only shapes the clusters: a prediction reads pictures alone. With an `earlier` method,
        its clusters are kept, and these recordings join them.
        """
        if earlier is not None:
            self._continue_from(earlier, recordings, patients)
            return Findings()
        searched = _some_of_each_patient(patients, SEARCHED)
        chosen = [recordings[i] for i in searched]
        findings, labels, clusters = self._search(
            chosen, [patients[i] for i in searched], [texts[i] for i in searched if texts]
        )
        self._start(chosen, labels, clusters, loops=findings.order == "loop")
        others = [i for i in range(len(patients)) if i not in searched]
        for i, probs in [(i, self.predict(recordings[i])) for i in others]:
            self._learn(recordings[i], self._binned_labels(probs))
        self.familiarity.fit(recordings, patients)
        return findings

    @torch.no_grad()
    def predict(self, recording: Recording) -> Tensor:
        """(T, K) probabilities. This is offline: it reads the whole recording."""
        bins = _seconds(recording) / float(self.bin_seconds)
        steps = min(len(recording), int(np.ceil(STEPS_PER_BIN * bins)))
        weight = min(bins / steps, 1)  # of a step, in bins
        points = rebin(self._points(recording), steps)
        scores = evidence(points, self.summed, self.config.evidence_scale / 2.5)
        stay = torch.eye(len(self.transitions), device=points.device)
        transitions = stay.lerp(normalize(self.transitions + UNSEEN / self._substates, p=1), weight)
        first, last = normalize(self.ends + UNSEEN, p=1)
        (states,), _, _ = forward_backward([weight * scores], transitions, first, last)
        return rebin(states.unflatten(1, (self.clusters, -1)).sum(2), len(recording))

    def unfamiliar(self, recording: Recording) -> bool:
        """Whether a recording is unlike those that were learned from."""
        return bool(self.familiarity(recording) > 1)

    def _search(
        self, recordings: Sequence[Recording], patients: Sequence[str], texts: Sequence[Tensor]
    ) -> tuple[Findings, Tensor, int]:
        """The findings, each video's cluster in each bin, and K. Small sums suit the CPU."""
        config = self.config
        self.description.fit(recordings, SURVEY_BINS)
        described = [[part.cpu() for part in self.description(video)] for video in recordings]
        looks, moves = zip(*described, strict=True)

        def corpus(videos: Sequence[Tensor], bins: int) -> Corpus:
            return Corpus(_stacked(videos, bins), patients, config.evidence_scale)

        survey, gain = corpus(looks, SURVEY_BINS), None
        if texts and len(recordings) > 1:
            worded = _with_text(looks, texts)
            gain = text_gain(survey, _stacked(worded, SURVEY_BINS))
        uses_text = gain is not None and gain > config.text_margin
        if config.passes != "auto":
            passes = [max(config.passes, 1)]
        elif np.median([_seconds(video) / len(video) for video in recordings]) > GESTURE_STEP:
            passes = [1]
        else:
            passes = count_passes(survey, _stacked(moves, SURVEY_BINS))

        def search(clusters: int) -> Search:
            bins = self._bins(clusters)
            appearance = corpus(worded if uses_text else looks, bins)
            return Search(appearance, _stacked(moves, bins), passes, config.starts)

        curves: dict[str, dict[int, float]] = {}
        if (clusters := config.clusters) == "auto":
            most = config.most_clusters
            clusters, curves = search((most + 1) // 2).count_clusters(most)
        labels, order = search(clusters).find(clusters)
        return Findings(order, passes[0], gain, uses_text, curves), labels, clusters

    def _continue_from(
        self, earlier: Any, recordings: Sequence[Recording], patients: Sequence[str]
    ) -> None:
        """Label the recordings by the earlier model. One of our class also keeps what it knew."""
        probs = [earlier.predict(video) for video in recordings]
        clusters = probs[0].shape[1]
        labels = [rebin(video, self._bins(clusters)).argmax(1) for video in probs]
        if isinstance(earlier, Discovery):
            self.load_state_dict(earlier.state_dict())
            for video, video_labels in zip(recordings, labels, strict=True):
                self._learn(video, video_labels)
        else:
            self.description.fit(recordings, SURVEY_BINS)
            self._start(recordings, labels, clusters, loops=False)
        self.familiarity.fit(recordings, patients)

    def _start(
        self,
        recordings: Sequence[Recording],
        labels: Sequence[Tensor] | Tensor,
        clusters: int,
        loops: bool,
    ) -> None:
        """Make a new model of these recordings, given each one's cluster in each bin."""
        self.loops.fill_(loops)
        self.bin_seconds.fill_(np.median([*map(_seconds, recordings)]) / self._bins(clusters))
        states = clusters * self._substates
        width = self._points(recordings[0]).shape[1] + states
        self.summed = self.summed.new_zeros(width, width)
        self.transitions = self.summed.new_zeros(states, states)
        self.ends = self.summed.new_zeros(2, states)
        for video, video_labels in zip(recordings, labels, strict=True):
            self._learn(video, video_labels)

    def _learn(self, recording: Recording, labels: Tensor) -> None:
        """Add one recording, given its cluster in each bin."""
        states = _split_segments(labels.cpu(), self._substates)
        members = one_hot(states, len(self.transitions)).float().to(self.summed.device)
        self.summed += moments(rebin(self._points(recording), len(members)), members)
        self.transitions += transition_counts(members[None])
        self.ends += torch.stack([members[0], members[-1]])

    def _points(self, recording: Recording) -> Tensor:
        appearance, motion = self.description(recording)
        return detrend(torch.cat([appearance, motion], 1)) if self.loops else appearance

    def _binned_labels(self, probs: Tensor) -> Tensor:
        return rebin(probs, self._bins(self.clusters)).argmax(1)

    def _bins(self, clusters: int) -> int:
        wanted = self.config.bins_per_cluster * clusters
        return min(wanted, max(MOST_BINS, 8 * clusters))

    @property
    def _substates(self) -> int:
        return LOOP_SUBSTATES if self.loops else 1


def _stacked(videos: Sequence[Tensor], bins: int) -> Tensor:
    return torch.stack([rebin(video, bins) for video in videos])


def _seconds(recording: Recording) -> float:
    frames = len(recording)
    return max(float(recording.times[-1] - recording.times[0]) * frames / max(frames - 1, 1), 1e-3)


def _with_text(looks: Sequence[Tensor], texts: Sequence[Tensor]) -> list[Tensor]:
    """Appearance beside the text's main directions, each of which weighs as one of its own."""
    words = [standardise(text.cpu()) for text in texts]
    coarse = _stacked(words, SURVEY_BINS).flatten(0, 1)
    axes = principal_axes(coarse, TEXT_AXES)
    wanted = loudness(_stacked(looks, SURVEY_BINS)) * (TEXT_AXES / looks[0].shape[1]) ** 0.5
    axes *= wanted / loudness(coarse @ axes)
    return [torch.cat([look, text @ axes], 1) for look, text in zip(looks, words, strict=True)]


def _some_of_each_patient(patients: Sequence[str], most: int) -> list[int]:
    """The positions of each patient's first video, then of each one's second, and so on."""
    seen: Counter[str] = Counter()
    turns = []
    for patient in patients:
        turns.append(seen[patient])
        seen[patient] += 1
    return sorted(np.argsort(turns, kind="stable")[:most].tolist())


def _split_segments(labels: Tensor, parts: int) -> Tensor:
    """Cluster k becomes the states k·parts, k·parts + 1, …, each an equal part of its segment.

    >>> _split_segments(torch.tensor([0, 0, 0, 0, 1, 1]), 2)
    tensor([0, 0, 1, 1, 2, 3])
    """
    pieces = [
        cluster * parts + (2 * torch.arange(end - start) + 1) * parts // (2 * (end - start))
        for start, end, cluster in segments(labels.numpy())
    ]
    return torch.cat(pieces)
