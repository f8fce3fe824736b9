"""What labels say of the ticks, and how that enters the hidden Markov model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from sparsesurg.kernels.diffusion import flanking
from sparsesurg.methods.recognition.ticks import Ticks
from sparsesurg.methods.recognition.workflow import STATES, Workflow, by_class
from sparsesurg.models.descriptor import standardise

LOOKS = 4.0  # independent ones, that the pictures of a typical segment are worth
CLICK = 7.0  # the log-odds of a click being right
BETWEEN = 4.0  # and, over a typical segment, of the stretch between two clicks being theirs
UNCLICKED = 0.1  # the share of that which counts against a class with no click
ONSET = 3.0  # the weight of a sudden rise in evidence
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


def time_scale(times: Sequence[Tensor], labels: Sequence[Tensor], ticks: int) -> Tensor:
    """Seconds in a tick, and ticks in the median segment, with boundaries midway between clicks.

    A tick is as many frames as make that about `ticks`, and at least one.
    """
    lengths = []
    for clock, clicks in zip(times, labels, strict=True):
        changes = clock[1:][nearest_click(clicks).diff() != 0]
        lengths += torch.cat([clock[:1], changes, clock[-1:]]).diff().tolist()
    gaps = torch.cat([clock.diff() for clock in times])
    gap = float(gaps.median()) if len(gaps) else 1.0
    seconds = max(float(np.median(lengths)), gap)
    step = gap * max(1, round(seconds / ticks / gap))
    return torch.tensor([step, seconds / step])


def on_ticks(labels: Tensor, ticks: Ticks, classes: int) -> Tensor:
    """(T,) labels of frames to (N,). A click holds one tick; a timeline goes by the majority."""
    if is_dense(labels):
        return ticks.pool(one_hot(labels + 1, classes + 1).float()).argmax(1) - 1
    clicks = torch.full((len(ticks),), -1)
    clicks[ticks.nearest[labels >= 0]] = labels[labels >= 0]
    return clicks


def given_clicks(
    evidence: Tensor, clicks: Tensor, workflow: Workflow, dense: bool = False, caution: float = 1
) -> Tensor:
    """(N, K) log-likelihoods of the pictures and of (N,) clicks. People slip, so none is certain.

    Between two clicks, their classes are favoured over the others that have a click elsewhere in
    the video. A class that nobody clicked may appear wherever the pictures ask for it. What the
    pictures say is multiplied by `caution`.
    """
    clicked = one_hot(clicks + 1, len(workflow.known) + 1)[:, 1:].float()
    from_clicks = CLICK * clicked
    if clicked.any() and not dense:
        before, after = flanking(clicks)
        penalty = clicked.amax(0).clamp(min=UNCLICKED) * (
            1 - clicked[before].maximum(clicked[after])
        )
        from_clicks -= BETWEEN / workflow.scale * penalty
    from_pictures = caution * with_onsets(LOOKS * evidence, workflow)
    return from_pictures + from_clicks.repeat_interleave(STATES, 1)


def with_onsets(evidence: Tensor, workflow: Workflow) -> Tensor:
    """Favour starting a class where its evidence rises, as when a new instrument appears.

    That stands in for knowing what its start looks like, so it fades as its stages are learned.
    """
    reach = max(1, round(RISE * workflow.scale))
    ahead = pad(by_class(evidence), (0, 0, reach, reach)).unfold(0, reach, 1).sum(-1)
    rise = ONSET * (1 - workflow.staged) * standardise(ahead[reach:-1] - ahead[: -reach - 1])
    evidence = evidence.clone()
    evidence[:, ::STATES] += rise.log_softmax(0) + np.log(len(rise))
    return evidence
