"""From the model's probabilities, which are too sure, to those that a person can rely on."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from sparsesurg.models.descriptor import moving_average

POWERS = torch.logspace(-1.3, 0.3, 49)  # that calibration tries
FLOOR = 1e-4  # of a probability, before it is raised to one
CAUTION = 0.25  # the share of the evidence that is believed when asking for clicks
SHARED = 0.9  # of the best power; a model shares errors with the filled clicks that judge it
SPREAD = 2.0  # times the seconds that a class is expected to lose, or to gain
SLACK = 0.25  # of a typical segment, by which even a sure class may be off


def tempered(probs: Tensor, power: Tensor | float) -> Tensor:
    """Temperature scaling of (..., C) probabilities. A power under 1 evens them out."""
    return normalize((probs + FLOOR) ** power, p=1, dim=-1)


def score_powers(probs: Sequence[Tensor], truth: Sequence[Tensor]) -> Tensor:
    """(POWERS,): by how many ticks' worth the confidence exceeds the accuracy, under each power.

    `truth` holds soft labels, which are all zero where nothing is known.
    """
    excess = torch.zeros(len(POWERS))
    for guess, real in zip(probs, truth, strict=True):
        right = real.gather(1, guess.argmax(1, keepdim=True)).sum()
        excess += tempered(guess, POWERS[:, None, None]).amax(-1) @ real.sum(1) - right
    return excess


def best_power(excess: Tensor) -> float:
    """The power at which confidence and accuracy agree. With nothing held out, a half."""
    return SHARED * float(POWERS[excess.abs().argmin()]) if excess.any() else 0.5


def discounted(probs: Tensor, novelty: Tensor) -> Tensor:
    """Mixed with an even guess, from not at all at a novelty of 1 to nine tenths at 1.18."""
    share = (5 * (novelty - 1)).clamp(0, 0.9)
    return probs.lerp(torch.full_like(probs, 1 / probs.shape[-1]), share)


def duration_intervals(probs: Tensor, times: Tensor, scale: float) -> Tensor:
    """(C, 2): a 90% interval of each class's seconds, from calibrated (T, C) probabilities."""
    gaps = times.diff()
    lasts = torch.cat([gaps, gaps[-1:] if len(gaps) else torch.ones(1)])
    chosen = probs.argmax(1, keepdim=True) == torch.arange(probs.shape[1])
    seconds = lasts @ chosen.float()
    at_risk = torch.stack([-lasts @ ((1 - probs) * chosen), lasts @ (probs * ~chosen)], 1)
    reach = SPREAD * at_risk + SLACK * scale * torch.tensor([-1, 1])
    return (seconds[:, None] + reach).clamp(0, float(lasts.sum()))


def most_doubtful(probs: Tensor, free: Tensor, scale: float) -> int:
    """Among the `free` ticks, the middle of the longest stretch of doubt."""
    doubt = 1 - probs.amax(1)
    around = moving_average(doubt[:, None], round(scale / 10))[:, 0] + doubt / 10
    return int(around.where(free, -1).argmax())
