"""Timelines from clicks or dense labels: linear discriminants under a hidden Markov model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from sparsesurg.errors import InputError
from sparsesurg.features.recording import Recording
from sparsesurg.kernels.discriminant import Discriminant, moments
from sparsesurg.methods.base import Method
from sparsesurg.methods.recognition import clicks as clicking
from sparsesurg.methods.recognition import doubt
from sparsesurg.methods.recognition.embedding import Embedding
from sparsesurg.methods.recognition.live import Countdown, filtered, smooth_so_far
from sparsesurg.methods.recognition.ticks import Ticks, tick_of
from sparsesurg.methods.recognition.workflow import (
    STATES,
    TALLIES,
    Workflow,
    by_class,
    count,
    in_stages,
)
from sparsesurg.models.descriptor import moving_average
from sparsesurg.models.familiarity import Familiarity


@dataclass(frozen=True)
class Prediction:
    """One recording's timeline."""

    probs: Tensor  # (T, C), calibrated
    intervals: Tensor | None = None  # (C, 2): a 90% interval of each class's seconds
    unfamiliar: bool = False


@dataclass(frozen=True)
class Fit:
    """What fitting found for each training video."""

    filled: list[Tensor]  # (T, C), given its labels
    held_out: list[Tensor]  # (T, C), from the other patients alone
    evidence: list[Tensor]  # for `fill`, `suggest` and `disputed`
    click_accuracy: float  # of `held_out`; NaN with one patient


@dataclass
class _Video:
    """A training video, on its ticks."""

    patient: str
    described: Tensor
    points: Tensor
    labels: Tensor
    dense: bool
    states: Tensor  # (N, K) soft labels

    @property
    def counts(self) -> Tensor:
        probs = by_class(self.states)
        return count(probs.argmax(1).where(probs.any(1), -1), probs.shape[1])


class PhaseRecogniser(Method):
    """Every span of time here is a multiple of the study's typical segment."""

    @dataclass(frozen=True)
    class Config:
        classes: int
        quick: bool = False  # fewer rounds, for an editor that refits after each click
        ticks: int = 40  # in a typical segment, unless it has fewer frames
        rounds: int = 10  # of expectation-maximisation
        smoothing: float = 0.05
        drift: float = 1.5  # slower changes are set aside while clicks are aligned
        prior: float = 0.5  # the study's share in a video's mean and variance
        live_prior: float = 3.0
        shrinkage: float = 0.5  # of the covariance
        evidence_scale: float = 0.25  # of the discriminant's log-likelihoods
        looks: float = 2.0  # independent ones that a typical segment is worth
        fill_looks: float = 3.0
        live_looks: float = 8.0
        rebalance: float = 0.25
        new_onsets: float = 1

    config: Config
    clock: Tensor  # seconds in a tick, and ticks in a typical segment
    summed: Tensor  # the moments of the offline discriminant, and of the live one
    counts: Tensor
    excess: Tensor  # of confidence on held-out patients, offline and live

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.embedding, self.familiarity = Embedding(), Familiarity()
        size = Embedding.width + config.classes * STATES
        self.register_buffer("clock", torch.zeros(2))
        self.register_buffer("summed", torch.zeros(2, size, size))
        self.register_buffer("counts", torch.zeros(config.classes + TALLIES, config.classes))
        self.register_buffer("excess", torch.zeros(2, len(doubt.POWERS)))

    def to(self, *args: Any, **kwargs: Any) -> "PhaseRecogniser":
        """It is small and sequential, so it stays on the CPU. Results go where their input is."""
        return self

    @property
    def step(self) -> float:
        """Seconds in a tick."""
        return float(self.clock[0])

    @property
    def scale(self) -> float:
        """Ticks in a typical segment."""
        return float(self.clock[1])

    @property
    def workflow(self) -> Workflow:
        """The order and lengths of the training videos' segments."""
        return Workflow(self.counts, self.scale)

    @torch.no_grad()
    def fit(
        self, recordings: Sequence[Recording], labels: Sequence[Tensor], patients: Sequence[str]
    ) -> Fit:
        """Learn from each video's (T,) clicks or timeline, with −1 where nothing is known.

        A model that was fitted before keeps its time scale and embedding, and adds these videos.
        """
        if not labels or any(video.max() < 0 for video in labels):
            raise InputError("Every video that is learned from needs a click or a timeline.")
        device = labels[0].device
        recordings, labels = [r.cpu() for r in recordings], [video.cpu() for video in labels]
        videos = self._prepare(recordings, labels, patients)
        self.familiarity.fit(recordings, patients)
        evidence = self._align(videos)
        held_out = self._learn(videos)
        filled, probs, right = [], [], []
        for i, (recording, known) in enumerate(zip(recordings, labels, strict=True)):
            filled.append(self.fill(recording, known, evidence[i]).probs.to(device))
            guess = self._ticks(recording).spread(self._calibrated(held_out[i]))
            probs.append(guess.to(device))
            right.append((guess.argmax(1) == known)[known >= 0].float().mean())
        accuracy = float(np.mean(right)) if len(set(patients)) > 1 else np.nan
        return Fit(filled, probs, evidence, accuracy)

    def evidence(self, recording: Recording) -> Tensor:
        """What the pictures say of each state, at each tick. It is the costly step."""
        recording = recording.cpu()
        points = self._points(self._ticks(recording).pool(self.embedding.describe(recording)))
        return self._rebalanced([points], self.summed[0], self.workflow)[0]

    def predict(self, recording: Recording) -> Prediction:
        """The timeline of a whole recording without clicks."""
        return self.fill(recording, torch.full((len(recording),), -1))

    def fill(
        self, recording: Recording, clicks: Tensor, evidence: Tensor | None = None
    ) -> Prediction:
        """The timeline given (T,) clicks, which keep their classes."""
        times, clicks = recording.times.cpu(), clicks.cpu()
        probs = self._calibrated(self._posterior(recording, clicks, evidence))
        novelty = self.familiarity(Recording.of_vectors(recording.frames.cpu()))
        probs = doubt.discounted(self._ticks(recording).spread(probs), novelty)
        probs[clicks >= 0] = one_hot(clicks[clicks >= 0], self.config.classes).float()
        intervals = doubt.duration_intervals(probs, times, self.scale * self.step)
        device = recording.times.device
        return Prediction(probs.to(device), intervals.to(device), bool(novelty > 1))

    def suggest(
        self, recording: Recording, clicks: Tensor, count: int, evidence: Tensor | None = None
    ) -> list[int]:
        """The positions of the most useful further clicks. Each assumes the likeliest answers."""
        evidence = self.evidence(recording) if evidence is None else evidence
        clicks, ticks, positions = clicks.cpu().clone(), self._ticks(recording), []
        for _ in range(min(count, int((clicks < 0).sum()))):
            probs = ticks.spread(self._posterior(recording, clicks, evidence / 4))
            frames = self.scale * len(clicks) / len(ticks)
            positions.append(doubt.most_doubtful(probs, clicks < 0, frames))
            clicks[positions[-1]] = probs[positions[-1]].argmax()
        return positions

    def disputed(
        self, recording: Recording, clicks: Tensor, evidence: Tensor | None = None
    ) -> list[int]:
        """The positions of the clicks that the pictures and the other clicks contradict."""
        clicks = clicks.cpu()
        probs = self._ticks(recording).spread(self._posterior(recording, clicks, evidence))
        return ((clicks >= 0) & (probs.argmax(1) != clicks)).nonzero()[:, 0].tolist()

    def live(self, horizon: float) -> "LiveFilter":
        """A reader of one recording as it arrives, with countdowns of up to `horizon` seconds."""
        return LiveFilter(self, horizon)

    def predict_live(self, recording: Recording, horizon: float) -> tuple[Tensor, Tensor]:
        """(T, C) probabilities and countdowns in seconds, each row from no later frame."""
        return self.live(horizon).read(recording)

    def _ticks(self, recording: Recording) -> Ticks:
        return Ticks.of(recording.times.cpu(), self.step)

    def _prepare(
        self, recordings: list[Recording], labels: list[Tensor], patients: Sequence[str]
    ) -> list[_Video]:
        config, new = self.config, not self.counts.any()
        if new:
            times = [recording.times for recording in recordings]
            gaps = torch.cat([clock.diff() for clock in times])
            gap = float(gaps.median()) if len(gaps) else 1.0
            seconds = max(clicking.typical_seconds(times, labels), gap)
            step = gap * max(1, round(seconds / config.ticks / gap))
            self.clock = torch.tensor([step, seconds / step])
            self.embedding.fit_words(recordings)
        clocks = [self._ticks(recording) for recording in recordings]
        described = [
            ticks.pool(self.embedding.describe(recording))
            for ticks, recording in zip(clocks, recordings, strict=True)
        ]
        if new:
            self.embedding.fit_axes(described, config.prior * self.scale)
        videos = []
        for patient, known, ticks, video in zip(patients, labels, clocks, described, strict=True):
            dense, known = clicking.is_dense(known), clicking.on_ticks(known, ticks, config.classes)
            states = in_stages(known if dense else clicking.nearest_click(known), config.classes)
            videos.append(_Video(patient, video, self._points(video), known, dense, states))
        return videos

    def _points(self, described: Tensor) -> Tensor:
        points = self.embedding(described, self.config.prior * self.scale)
        return moving_average(points, round(self.config.smoothing * self.scale))

    def _moments(self, points: Tensor, states: Tensor) -> Tensor:
        """Of the labelled ticks, in units of eight typical segments."""
        return moments(points * states.any(1, keepdim=True), states) * len(points) / self.scale / 8

    def _discriminant(self, summed: Tensor, workflow: Workflow) -> Discriminant:
        sharing = torch.block_diag(torch.eye(Embedding.width), workflow.sharing)
        return Discriminant.of(sharing.T @ summed @ sharing, Embedding.width, self.config.shrinkage)

    def _evidence(self, points: Tensor, discriminant: Discriminant) -> Tensor:
        """In units of one look at a typical segment."""
        return discriminant.evidence(points, self.config.evidence_scale) / self.scale

    def _rebalanced(self, videos: list[Tensor], summed: Tensor, workflow: Workflow) -> list[Tensor]:
        """Centring a video on its mean takes away some of whichever class fills it. Put it back."""
        discriminant = self._discriminant(summed, workflow)
        evidence = [self._evidence(points, discriminant) for points in videos]
        for _ in range(2):
            posteriors = workflow.decode([self.config.looks * video for video in evidence])
            evidence = []
            for points, states in zip(videos, posteriors, strict=True):
                centred = len(points) / (len(points) + self.config.prior * self.scale)
                taken = self.config.rebalance * centred * discriminant.means @ states.mean(0)
                evidence.append(self._evidence(points + taken, discriminant))
        return evidence

    def _given_clicks(
        self, evidence: Tensor, clicks: Tensor, dense: bool, workflow: Workflow
    ) -> Tensor:
        if clicks.max() < 0:
            return clicking.with_onsets(
                self.config.looks * evidence,
                workflow.staged.lerp(torch.ones(1), 1 - self.config.new_onsets),
                self.scale,
            )
        seen = clicking.with_onsets(self.config.fill_looks * evidence, workflow.staged, self.scale)
        return seen + clicking.click_evidence(clicks, self.config.classes, self.scale, dense)

    def _posterior(self, recording: Recording, clicks: Tensor, evidence: Tensor | None) -> Tensor:
        evidence = self.evidence(recording) if evidence is None else evidence
        known = clicking.on_ticks(clicks, self._ticks(recording), self.config.classes)
        workflow = Workflow(self.counts + 0.01 * count(known, self.config.classes), self.scale)
        given = self._given_clicks(evidence, known, clicking.is_dense(clicks), workflow)
        return by_class(workflow.decode([given])[0])

    def _calibrated(self, probs: Tensor) -> Tensor:
        return doubt.tempered(probs, doubt.best_power(self.excess[0]))

    def _align(self, videos: list[_Video]) -> list[Tensor]:
        """Expectation-maximisation, in which each video's evidence comes from the other videos."""
        reach = round(self.config.drift * self.scale)
        quick = [video.points - moving_average(video.points, reach) for video in videos]
        rounds = 3 if self.config.quick else self.config.rounds
        clicked = [i for i, video in enumerate(videos) if not video.dense]
        views = [(quick, 0)] * (rounds if clicked else 0)
        for points, earlier in [*views, ([video.points for video in videos], self.summed[0])]:
            workflow = Workflow(self.counts + sum(video.counts for video in videos), self.scale)
            each = [self._moments(p, video.states) for p, video in zip(points, videos, strict=True)]
            total = sum(each) + earlier
            evidence = [
                self._evidence(p, self._discriminant(total - (1 - OWN) * mine, workflow))
                for p, mine in zip(points, each, strict=True)
            ]
            given = [
                self._given_clicks(evidence[i], videos[i].labels, False, workflow) for i in clicked
            ]
            for i, states in zip(clicked, workflow.decode(given) if given else [], strict=True):
                videos[i].states = states
        return evidence

    def _learn(self, videos: list[_Video]) -> list[Tensor]:
        """Add the videos to the model, and calibrate it on each patient from the others."""
        live_points = [LiveFilter.points(self, video.described)[0] for video in videos]
        each = [
            torch.stack([self._moments(points, video.states) for points in (video.points, live)])
            for video, live in zip(videos, live_points, strict=True)
        ]
        self.summed = self.summed + sum(each)
        self.counts = self.counts + sum(video.counts for video in videos)
        held_out: dict[int, Tensor] = {}
        for patient in dict.fromkeys(video.patient for video in videos):
            rows = [i for i, video in enumerate(videos) if video.patient == patient]
            counts = self.counts - sum(videos[i].counts for i in rows)
            summed, alone = self.summed - sum(each[i] for i in rows), not counts.any()
            if alone:
                counts, summed = self.counts, self.summed
            workflow = Workflow(counts, self.scale)
            evidence = self._rebalanced([videos[i].points for i in rows], summed[0], workflow)
            nothing = torch.tensor([-1])
            offline = workflow.decode(
                [self._given_clicks(e, nothing, False, workflow) for e in evidence]
            )
            held_out |= dict(zip(rows, map(by_class, offline), strict=True))
            if not alone:
                discriminant = self._discriminant(summed[1], workflow)
                looks = self.config.live_looks
                seen = [looks * self._evidence(live_points[i], discriminant) for i in rows]
                live = [filtered(video, workflow).float() for video in seen]
                truth = [by_class(videos[i].states) for i in rows]
                for way, states in enumerate((offline, live)):
                    self.excess[way] += doubt.score_powers(list(map(by_class, states)), truth)
        return [held_out[i] for i in range(len(videos))]


OWN = 0.01


class LiveFilter:
    """Reads one recording in pieces of any length, and gives the same however it is cut."""

    def __init__(self, model: PhaseRecogniser, horizon: float) -> None:
        self.model, self.workflow = model, model.workflow
        self.discriminant = model._discriminant(model.summed[1], self.workflow)
        self.countdown = Countdown(self.workflow, model.step, horizon)
        self.start: float | None = None
        self.tick, self.pending = -1, list[Tensor]()
        self.carried: tuple[Tensor, Tensor | None] = (torch.zeros(()), None)
        self.belief: Tensor | None = None
        self.novelty: Tensor | None = None

    @staticmethod
    def points(
        model: PhaseRecogniser,
        described: Tensor,
        carried: tuple[Tensor, Tensor | None] = (torch.zeros(()), None),
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        points, totals = model.embedding.so_far(
            described, carried[0], model.config.live_prior * model.scale
        )
        points = smooth_so_far(points, carried[1], model.config.smoothing * model.scale / 2)
        return points, (totals, points[-1])

    def read(self, recording: Recording) -> tuple[Tensor, Tensor]:
        """(T, C) probabilities and countdowns for the next frames."""
        device, recording, model = recording.times.device, recording.cpu(), self.model
        times = recording.times.double().numpy()
        self.start = times[0] if self.start is None else self.start
        passed, first = tick_of(times - self.start, model.step), self.tick
        ticks = []
        for tick, described in zip(passed, model.embedding.describe(recording), strict=True):
            self.pending.append(described)
            if tick > self.tick:
                ticks += [torch.stack(self.pending).mean(0)] * (tick - self.tick)
                self.tick, self.pending = tick, []
        beliefs = [
            torch.zeros(1, len(self.workflow.transitions))
            if self.belief is None
            else self.belief[None].float()
        ]
        if ticks:
            points, self.carried = self.points(model, torch.stack(ticks), self.carried)
            evidence = model.config.live_looks * model._evidence(points, self.discriminant)
            new = filtered(evidence, self.workflow, self.belief)
            self.belief = new[-1]
            beliefs.append(new.float())
        states, rows = torch.cat(beliefs), torch.from_numpy(passed - first)
        novelty = smooth_so_far(
            model.familiarity.novelty(recording.frames.float())[:, None], self.novelty, 100
        )
        self.novelty = novelty[-1]
        probs = doubt.tempered(by_class(states)[rows], doubt.best_power(model.excess[1]))
        return doubt.discounted(probs, novelty).to(device), self.countdown(states)[rows].to(device)
