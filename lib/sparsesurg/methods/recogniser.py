"""Timelines from clicks or dense labels: a hidden Markov model over learned evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from sparsesurg.errors import InputError
from sparsesurg.features.recording import Recording
from sparsesurg.methods.base import Method
from sparsesurg.methods.recognition import clicks as clicking
from sparsesurg.methods.recognition import doubt, live
from sparsesurg.methods.recognition.alignment import TrainingVideo, align
from sparsesurg.methods.recognition.countdown import Countdown
from sparsesurg.methods.recognition.embedding import Embedding
from sparsesurg.methods.recognition.evidence import SMOOTHING, Reader, smoothed
from sparsesurg.methods.recognition.network import TemporalNetwork
from sparsesurg.methods.recognition.ticks import Ticks
from sparsesurg.methods.recognition.workflow import (
    STATES,
    TALLIES,
    Workflow,
    by_class,
    count,
    in_stages,
)
from sparsesurg.models.familiarity import Familiarity

OFFLINE, LIVE = 0, 1  # the model has a reader for each
TICKS = 40  # in a typical segment, unless it has fewer frames
PRIOR = 0.5  # typical segments, for which the study counts in a video's mean and variance
ROUNDS, QUICK_ROUNDS = 8, 4
FOLDS = 3  # of the patients; each network is trained without one
SEGMENTS = 150  # the fewest with which networks are trained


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


class PhaseRecogniser(Method):
    """Every span of time in it is a multiple of the study's typical segment."""

    @dataclass(frozen=True)
    class Config:
        classes: int
        quick: bool = False  # fewer rounds and no networks, for refitting after each click

    config: Config
    clock: Tensor  # seconds in a tick, and ticks in a typical segment
    summed: Tensor  # the moments of each reader's discriminant
    blended: Tensor  # whether each reader uses its networks
    excess: Tensor  # of each reader's confidence, on held-out patients
    counts: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.embedding, self.familiarity = Embedding(), Familiarity()
        width, states = Embedding.width, config.classes * STATES
        self.networks = nn.ModuleList(
            TemporalNetwork(width, states, causal).eval()
            for causal in (False, True)
            for _ in range(FOLDS)
        )
        self.register_buffer("clock", torch.zeros(2))
        self.register_buffer("summed", torch.zeros(2, width + states, width + states))
        self.register_buffer("blended", torch.zeros(2, dtype=torch.bool))
        self.register_buffer("excess", torch.zeros(2, len(doubt.POWERS)))
        self.register_buffer("counts", torch.zeros(config.classes + TALLIES, config.classes))

    def to(self, *args: Any, **kwargs: Any) -> PhaseRecogniser:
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
        rounds = QUICK_ROUNDS if self.config.quick else ROUNDS
        evidence = align(videos, self.workflow, self.summed[OFFLINE], rounds)
        self.counts = self.counts + sum(video.counts for video in videos)
        posteriors = self._learn(videos, OFFLINE)
        self._learn(videos, LIVE)
        filled, held_out, right = [], [], []
        for i, (recording, known) in enumerate(zip(recordings, labels, strict=True)):
            filled.append(self.fill(recording, known, evidence[i]).probs.to(device))
            probs = doubt.tempered(
                self._ticks(recording).spread(posteriors[i]), self._power(OFFLINE)
            )
            held_out.append(probs.to(device))
            right.append((probs.argmax(1) == known)[known >= 0].float().mean())
        accuracy = float(np.mean(right)) if len(set(patients)) > 1 else np.nan
        return Fit(filled, held_out, evidence, accuracy)

    @torch.no_grad()
    def evidence(self, recording: Recording) -> Tensor:
        """What the pictures say of each state, at each tick. It is the costly step."""
        prior = PRIOR * self.scale
        points = self.embedding(self._describe(recording.cpu()), prior)
        return self._reader(OFFLINE).rebalanced([points], clicking.LOOKS, prior)[0]

    def predict(self, recording: Recording) -> Prediction:
        """The timeline of a whole recording without clicks."""
        return self.fill(recording, torch.full((len(recording),), -1))

    def fill(
        self, recording: Recording, clicks: Tensor, evidence: Tensor | None = None
    ) -> Prediction:
        """The timeline given (T,) clicks, which keep their classes."""
        device, clicks = recording.times.device, clicks.cpu()
        probs = self._ticks(recording).spread(self._posterior(recording, clicks, evidence))
        probs = doubt.tempered(probs, self._power(OFFLINE))
        novelty = self.familiarity(Recording.of_vectors(recording.frames.cpu()))
        probs = doubt.discounted(probs, novelty)
        probs[clicks >= 0] = one_hot(clicks[clicks >= 0], self.config.classes).float()
        intervals = doubt.duration_intervals(probs, recording.times.cpu(), self.scale * self.step)
        return Prediction(probs.to(device), intervals.to(device), bool(novelty > 1))

    def suggest(
        self, recording: Recording, clicks: Tensor, count: int, evidence: Tensor | None = None
    ) -> list[int]:
        """The positions of the most useful further clicks. Each assumes the likeliest answers."""
        evidence = self.evidence(recording) if evidence is None else evidence
        clicks, ticks, positions = clicks.cpu().clone(), self._ticks(recording), []
        frames = self.scale * len(clicks) / len(ticks)  # in a typical segment
        for _ in range(min(count, int((clicks < 0).sum()))):
            probs = ticks.spread(self._posterior(recording, clicks, evidence, doubt.CAUTION))
            positions.append(doubt.most_doubtful(probs, clicks < 0, frames))
            clicks[positions[-1]] = probs[positions[-1]].argmax()
        return positions

    def disputed(
        self, recording: Recording, clicks: Tensor, evidence: Tensor | None = None
    ) -> list[int]:
        """The positions of the clicks that the pictures and the other clicks contradict."""
        clicks = clicks.cpu()
        likeliest = self._posterior(recording, clicks, evidence).argmax(1)
        likeliest = likeliest[self._ticks(recording).nearest]
        return ((clicks >= 0) & (likeliest != clicks)).nonzero()[:, 0].tolist()

    def live(self, horizon: float) -> live.LiveFilter:
        """A reader of one recording as it arrives, with countdowns of up to `horizon` seconds."""
        reader, countdown = self._reader(LIVE), Countdown(self.workflow, self.step, horizon)
        return live.LiveFilter(
            self.embedding, reader, self.familiarity, countdown, self.step, self._power(LIVE)
        )

    def predict_live(self, recording: Recording, horizon: float) -> tuple[Tensor, Tensor]:
        """(T, C) probabilities and countdowns in seconds, each row from no later frame."""
        return self.live(horizon).read(recording)

    def _ticks(self, recording: Recording) -> Ticks:
        return Ticks.of(recording.times.cpu(), self.step)

    def _describe(self, recording: Recording) -> Tensor:
        return self._ticks(recording).pool(self.embedding.describe(recording))

    def _networks(self, way: int) -> list[TemporalNetwork]:
        return cast(list[TemporalNetwork], list(self.networks)[way * FOLDS : (way + 1) * FOLDS])

    def _reader(self, way: int) -> Reader:
        reader = Reader.of(self.summed[way], self.workflow, way == LIVE)
        return reader.helped_by(self._networks(way)) if self.blended[way] else reader

    def _power(self, way: int) -> float:
        return doubt.best_power(self.excess[way])

    def _posterior(
        self, recording: Recording, clicks: Tensor, evidence: Tensor | None, caution: float = 1
    ) -> Tensor:
        """(N, C), before calibration. A click may name a class that training never saw."""
        evidence = self.evidence(recording) if evidence is None else evidence
        ticks, classes = self._ticks(recording), self.config.classes
        known = clicking.on_ticks(clicks, ticks, classes)
        workflow = Workflow(self.counts + 0.01 * count(known, classes), self.scale)
        given = clicking.given_clicks(evidence, known, workflow, clicking.is_dense(clicks), caution)
        return by_class(workflow.decode([given])[0])

    def _prepare(
        self, recordings: list[Recording], labels: list[Tensor], patients: Sequence[str]
    ) -> list[TrainingVideo]:
        classes, new = self.config.classes, not self.counts.any()
        if new:
            self.clock = clicking.time_scale([r.times for r in recordings], labels, TICKS)
            self.embedding.fit_words(recordings)
        described = [self._describe(recording) for recording in recordings]
        if new:
            self.embedding.fit_axes(described, PRIOR * self.scale, round(SMOOTHING * self.scale))
        videos = []
        for i, video in enumerate(described):
            dense = clicking.is_dense(labels[i])
            known = clicking.on_ticks(labels[i], self._ticks(recordings[i]), classes)
            states = in_stages(known if dense else clicking.nearest_click(known), classes)
            points = self.embedding(video, PRIOR * self.scale)
            so_far, _ = self.embedding.so_far(video, live.PRIOR * self.scale)
            videos.append(
                TrainingVideo(patients[i], points, so_far, known, dense, self.scale, states)
            )
        return videos

    def _learn(self, videos: list[TrainingVideo], way: int) -> list[Tensor]:
        """Add the videos to a reader, and calibrate it on each patient from the others.

        Gives each video's (N, C) held-out probabilities.
        """
        points = [video.live_points if way == LIVE else video.points for video in videos]
        smooth = [smoothed(video, self.scale, way == LIVE) for video in points]
        each = [video.moments(rows) for video, rows in zip(videos, smooth, strict=True)]
        self.summed[way] += sum(each)
        patients = list(dict.fromkeys(video.patient for video in videos))
        folds = [patients.index(video.patient) % FOLDS for video in videos]
        enough = len(patients) >= FOLDS and self.counts[-1].sum() >= SEGMENTS
        if enough and not self.config.quick:
            self.blended[way] = True
            for fold, network in enumerate(self._networks(way)):
                rows = [i for i in range(len(videos)) if folds[i] != fold]
                network.fit([points[i] for i in rows], [videos[i].states for i in rows], self.scale)
        held_out: dict[int, Tensor] = {}
        for patient in patients:
            rows = [i for i, video in enumerate(videos) if video.patient == patient]
            others = Workflow(self.counts - sum(videos[i].counts for i in rows), self.scale)
            reader = self._reader(way)  # a lone patient has only itself
            if others.known.any():
                reader = Reader.of(
                    self.summed[way] - sum(each[i] for i in rows), others, way == LIVE
                )
                if self.blended[way]:
                    reader = reader.helped_by([self._networks(way)[folds[rows[0]]]])
            probs = self._recognise(reader, [points[i] for i in rows])
            held_out |= dict(zip(rows, probs, strict=True))
            if others.known.any():
                self.excess[way] += doubt.score_powers(
                    probs, [by_class(videos[i].states) for i in rows]
                )
        return [held_out[i] for i in range(len(videos))]

    def _recognise(self, reader: Reader, videos: list[Tensor]) -> list[Tensor]:
        workflow = reader.workflow
        if reader.live:
            return [by_class(live.filtered(reader(video), workflow).float()) for video in videos]
        evidence = reader.rebalanced(videos, clicking.LOOKS, PRIOR * self.scale)
        given = [clicking.with_onsets(clicking.LOOKS * video, workflow) for video in evidence]
        return [by_class(states) for states in workflow.decode(given)]
