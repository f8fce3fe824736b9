"""Recognition from past frames alone: the forward pass of the hidden Markov model."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from sparsesurg.features.recording import Recording
from sparsesurg.methods.recognition import doubt
from sparsesurg.methods.recognition.countdown import Countdown
from sparsesurg.methods.recognition.embedding import Embedding
from sparsesurg.methods.recognition.evidence import Reader
from sparsesurg.methods.recognition.network import memory
from sparsesurg.methods.recognition.ticks import tick_of
from sparsesurg.methods.recognition.workflow import Workflow, by_class
from sparsesurg.models.familiarity import Familiarity

LOOKS = 12.0  # of a typical segment; more than offline, or each change would be noticed late
PRIOR = 1.0  # typical segments, for which the study counts in a video's mean and variance
NOVELTY = 4  # typical segments, over which novelty is averaged


def filtered(evidence: Tensor, workflow: Workflow, belief: Tensor | None = None) -> Tensor:
    """(N, K): the belief after each tick's evidence, going on from an earlier one."""
    steps = workflow.transitions.double().numpy()
    beliefs = (LOOKS * evidence).double().softmax(1).numpy() + 1e-30
    expected = workflow.ends[0].numpy() if belief is None else belief.numpy() @ steps
    for row in beliefs:
        row *= expected
        row /= row.sum()
        expected = row @ steps
    return torch.from_numpy(beliefs)


@dataclass
class LiveFilter:
    """Reads one recording in pieces of any length, and gives the same however it is cut."""

    embedding: Embedding
    reader: Reader
    familiarity: Familiarity
    countdown: Countdown
    step: float  # seconds in a tick
    power: float  # of the calibration

    _start: float = field(default=0, init=False)
    _tick: int = field(default=-1, init=False)
    _pending: list[Tensor] = field(default_factory=list, init=False)  # frames of the next tick
    _totals: Tensor | float = field(default=0, init=False)
    _points: Tensor = field(default=torch.zeros(0), init=False)  # of the latest ticks
    _belief: Tensor | None = field(default=None, init=False)
    _novelties: list[float] = field(default_factory=list, init=False)

    @torch.no_grad()
    def read(self, recording: Recording) -> tuple[Tensor, Tensor]:
        """(T, C) probabilities, and countdowns in seconds, for the next frames."""
        device, recording = recording.times.device, recording.cpu()
        times = recording.times.double().numpy()
        if self._tick < 0:
            self._start = times[0]
        passed = tick_of(times - self._start, self.step)
        rows = torch.from_numpy(passed - passed[0])
        beliefs = self._advance(passed.tolist(), self.embedding.describe(recording))
        beliefs = beliefs[-1 - int(rows[-1]) :].float()
        probs = doubt.tempered(by_class(beliefs), self.power)[rows]
        probs = doubt.discounted(probs, self._novelty(recording))
        return probs.to(device), self.countdown(beliefs)[rows].to(device)

    def _advance(self, passed: list[int], frames: Tensor) -> Tensor:
        """The last belief, if there is one, and those after each tick that these frames close."""
        ticks, scale = [], self.reader.workflow.scale
        for tick, described in zip(passed, frames, strict=True):
            self._pending.append(described)
            if tick > self._tick:
                ticks += [torch.stack(self._pending).mean(0)] * (tick - self._tick)
                self._tick, self._pending = tick, []
        beliefs = [] if self._belief is None else [self._belief[None]]
        if ticks:
            new, self._totals = self.embedding.so_far(
                torch.stack(ticks), PRIOR * scale, self._totals
            )
            self._points = torch.cat([self._points[-memory(scale) :], new])
            evidence = self.reader(self._points)[-len(new) :]
            beliefs.append(filtered(evidence, self.reader.workflow, self._belief))
            self._belief = beliefs[-1][-1]
        return torch.cat(beliefs)

    def _novelty(self, recording: Recording) -> Tensor:
        """(T, 1): the mean novelty of the latest frames."""
        window, means = round(NOVELTY * self.reader.workflow.scale), []
        for novelty in self.familiarity.novelty(recording.frames.float()).tolist():
            self._novelties = [*self._novelties[-window:], novelty]
            means.append(sum(self._novelties) / len(self._novelties))
        return torch.tensor(means)[:, None]
