"""Recognition from past frames alone: the forward pass of the hidden Markov model."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from sparsesurg.methods.recognition.workflow import STATES, Workflow, by_class

INSIDE = 1.0  # the weight of an error inside the horizon, over that of one beyond it


def smooth_so_far(points: Tensor, last: Tensor | None, reach: float) -> Tensor:
    """An exponential moving average of (N, D) points over `reach` rows, going on from `last`."""
    rows, keep = points.numpy().copy(), reach / (1 + reach)
    previous = rows[0] if last is None else last.numpy()
    for row in rows:
        row += keep * (previous - row)
        previous = row
    return torch.from_numpy(rows)


def filtered(evidence: Tensor, workflow: Workflow, belief: Tensor | None = None) -> Tensor:
    """(N, K): the belief after each tick's log-likelihoods, going on from an earlier one."""
    steps = workflow.transitions.double().numpy()
    beliefs = evidence.double().softmax(1).numpy() + 1e-30
    expected = workflow.ends[0].numpy() if belief is None else belief.numpy() @ steps
    for row in beliefs:
        row *= expected
        row /= row.sum()
        expected = row @ steps
    return torch.from_numpy(beliefs)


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
        self.inside = INSIDE / (within - active).clamp(min=1e-3)
        self.beyond = 1 / (1 - within).clamp(min=1e-3)

    def __call__(self, beliefs: Tensor) -> Tensor:
        """(N, K) beliefs to (N, C) seconds. The likeliest class has 0."""
        within = beliefs @ self.arrivals  # (waits, N, C)
        below = (within - within[0]) * self.inside
        half = (below[-1] + (1 - within[-1]) * self.beyond) / 2
        seconds = self.waits[(below < half).sum(0).clamp(1, len(self.waits) - 1)]
        return seconds.scatter(1, by_class(normalize(beliefs, p=1)).argmax(1, keepdim=True), 0)
