"""Anticipation: first-passage times in the hidden Markov model."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sparsesurg.methods.recognition.workflow import STATES, Workflow, by_class

SOFTENING = 0.6  # the power to which beliefs are raised, since they are too sure
ACTIVE = 0.7  # the probability over which a class counts as having begun


class Countdown:
    """Seconds until each class is next active, at most `horizon`.

    The model gives a distribution of the wait. Errors inside the horizon and beyond it matter
    alike, however rare either case is, so the answer is a median that is weighted accordingly.
    """

    def __init__(self, workflow: Workflow, step: float, horizon: float) -> None:
        ticks = max(1, math.ceil(horizon / step))
        kept = np.unique(np.linspace(0, ticks, 65).round().astype(int))
        self.arrivals = workflow.arrivals(ticks)[kept]
        self.waits = torch.from_numpy(kept * step).float().clamp(max=horizon)
        shares = workflow.shares.repeat_interleave(STATES) / STATES
        active, within = shares @ self.arrivals[0], shares @ self.arrivals[-1]
        self.inside = 1 / (within - active)[workflow.known].mean().clamp(min=1e-3)
        self.beyond = 1 / (1 - within)[workflow.known].mean().clamp(min=1e-3)

    def __call__(self, beliefs: Tensor) -> Tensor:
        """(N, K) beliefs to (N, C) seconds."""
        beliefs = normalize(beliefs**SOFTENING, p=1, dim=1)
        within = beliefs @ self.arrivals  # (waits, N, C)
        below = (within - within[0]) * self.inside
        half = (below[-1] + (1 - within[-1]) * self.beyond) / 2
        seconds = self.waits[(below < half).sum(0).clamp(1, len(self.waits) - 1)]
        return seconds.where(by_class(beliefs) < ACTIVE, 0)
