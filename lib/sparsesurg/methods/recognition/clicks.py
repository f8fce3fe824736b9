"""What labels say of the ticks, and how that enters the hidden Markov model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from sparsesurg.kernels.diffusion import flanking
from sparsesurg.methods.recognition.ticks import Ticks
from sparsesurg.methods.recognition.workflow import STATES, by_class
from sparsesurg.models.descriptor import standardise

CLICK = 15.0  # the log-odds of a click being right
BETWEEN = 6.0  # and, over a typical segment, of the stretch between two clicks being theirs
ONSET = 2.0  # the weight of a sudden rise in evidence
RISE = 1 / 7  # of a typical segment, over which that is measured


def is_dense(labels: Tensor) -> bool:
    """Whether (T,) labels are stretches of a timeline, and not clicks."""
    known = pad(labels >= 0, (1, 1))
    return bool((known[1:-1] & (known[:-2] | known[2:])).sum() > 0.9 * known.sum())


def nearest_click(clicks: Tensor) -> Tensor:
    """Each row of (N,) labels takes the nearest one that is not −1."""
    before, after = flanking(clicks)
    time = torch.arange(len(clicks))
    return clicks[before.where(time - before <= after - time, after)]


def typical_seconds(times: Sequence[Tensor], labels: Sequence[Tensor]) -> float:
    """The study's time scale: the median length of a segment, with boundaries midway."""
    lengths = []
    for clock, clicks in zip(times, labels, strict=True):
        changes = clock[1:][nearest_click(clicks).diff() != 0]
        lengths += torch.cat([clock[:1], changes, clock[-1:]]).diff().tolist()
    return float(np.median(lengths))


def on_ticks(labels: Tensor, ticks: Ticks, classes: int) -> Tensor:
    """(T,) labels of frames to (N,). A click holds one tick; a timeline goes by the majority."""
    if is_dense(labels):
        return ticks.pool(one_hot(labels + 1, classes + 1).float()).argmax(1) - 1
    clicks = torch.full((len(ticks),), -1)
    clicks[ticks.place[labels >= 0].round().long()] = labels[labels >= 0]
    return clicks


def with_onsets(evidence: Tensor, staged: Tensor, scale: float) -> Tensor:
    """Favour starting a class where its evidence rises, as when a new instrument appears.

    That stands in for knowing what its start looks like, so it fades as the class is `staged`.
    """
    reach = max(1, round(RISE * scale))
    ahead = pad(by_class(evidence), (0, 0, reach, reach)).unfold(0, reach, 1).sum(-1)
    rise = ONSET * (1 - staged) * standardise(ahead[reach:-1] - ahead[: -reach - 1])
    evidence = evidence.clone()
    evidence[:, ::STATES] += rise.log_softmax(0) + np.log(len(rise))
    return evidence


def click_evidence(clicks: Tensor, classes: int, scale: float, dense: bool = False) -> Tensor:
    """(N, K) log-likelihoods of (N,) clicks. People slip, so nothing is certain.

    Between two clicks, their classes are favoured over the others that have a click elsewhere in
    the video. A class that nobody clicked may appear wherever the pictures ask for it.
    """
    clicked = one_hot(clicks + 1, classes + 1)[:, 1:].float()
    evidence = CLICK * clicked
    if clicked.any() and not dense:
        before, after = flanking(clicks)
        elsewhere = clicked.amax(0) - clicked[before].maximum(clicked[after])
        evidence -= BETWEEN / scale * (elsewhere + MISSED * (1 - clicked.amax(0)))
    return evidence.repeat_interleave(STATES, 1)


MISSED = 0.1
