"""Uncertainty-aware temporal diffusion (Ding et al., Less is More, 2023)."""

import torch
from torch import Tensor


def flanking(clicks: Tensor) -> tuple[Tensor, Tensor]:
    """For each frame, the position of the last click up to it, and of the first from it on.

    `clicks` is (T,), with a class on clicked frames and −1 elsewhere. Outside the outer clicks,
    both are the nearest click.

    >>> [side.tolist() for side in flanking(torch.tensor([-1, 3, -1, 5, -1]))]
    [[1, 1, 1, 3, 3], [1, 1, 3, 3, 3]]
    """
    time, clicked = torch.arange(len(clicks), device=clicks.device), clicks >= 0
    before = time.where(clicked, -1).cummax(0).values
    after = time.where(clicked, len(clicks)).flip(0).cummin(0).values.flip(0)
    return before.where(before >= 0, after), after.where(after < len(clicks), before)


def dropout_uncertainty(passes: Tensor) -> tuple[Tensor, Tensor]:
    """From (M, T, C) probabilities: each frame's likeliest class, and its deviation over passes."""
    guess = passes.mean(0).argmax(-1)
    return guess, passes.take_along_dim(guess[None, :, None], -1)[..., 0].std(0)


def diffuse(clicks: Tensor, guess: Tensor, uncertainty: Tensor, tau: float) -> Tensor:
    """Spread each click both ways until the first frame that disagrees or has uncertainty ≥ τ.

    All are (T,). Frames that no click reaches are −1.

    >>> clicks, guess = torch.tensor([-1, 0, -1, -1, -1, 1]), torch.tensor([0, 0, 0, 0, 1, 1])
    >>> diffuse(clicks, guess, torch.tensor([0, 0, 0.5, 0, 0, 0]), tau=0.1).tolist()
    [0, 0, -1, -1, 1, 1]
    """
    labels, time = clicks, torch.arange(len(clicks), device=clicks.device)
    for click in flanking(clicks):
        fails = (clicks < 0) & ((guess != clicks[click]) | (uncertainty >= tau))
        count = fails.cumsum(0)
        reached = torch.where(time > click, count, count - fails.long()) == count[click]
        labels = clicks[click].where(reached & ~fails, labels)
    return labels
