"""The plumbing of gradient descent, for notebooks that train several networks."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from sparsesurg.pipeline.progress import progress


def descend(
    network: nn.Module,
    loss: Callable[[float], Tensor],
    steps: int,
    rate: float,
    title: str,
    sgd: bool = False,
    hidden: bool = False,
) -> list[float]:
    """Minimise `loss(share of the steps done)`, and give the loss of each step.

    AdamW, or Nesterov SGD, with a short warm-up and then a cosine to a tenth of the rate.
    Gradients are clipped at norm 1. The network is left in evaluation mode.
    """
    weights = [weight for weight in network.train().parameters() if weight.requires_grad]
    optimiser = (
        torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=1e-4, nesterov=True)
        if sgd
        else torch.optim.AdamW(weights, rate, weight_decay=1e-2, fused=True)
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        rate,
        steps + 20,
        pct_start=0.1,
        div_factor=10,
        final_div_factor=1,
        cycle_momentum=False,
    )
    losses = []
    for step in progress(range(steps), title, hidden=hidden):
        value = loss(step / steps)
        optimiser.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(weights, 1, foreach=True)
        optimiser.step()
        schedule.step()
        losses.append(value.detach())
    network.eval()
    return torch.stack(losses).tolist()
