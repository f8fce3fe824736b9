"""The training loop that our networks share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sparsesurg.progress import progress
from sparsesurg.speed.gpu import forget_gradients, prefetched, replayed


def optimiser_and_schedule(
    weights: Iterable[Any], learning_rate: float, steps: int, sgd: bool = False
) -> tuple[torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler]:
    """AdamW, or Nesterov SGD, with a short warm-up and then a cosine to a tenth of the rate."""
    optimiser = (
        torch.optim.SGD(weights, learning_rate, momentum=0.9, weight_decay=1e-4, nesterov=True)
        if sgd
        else torch.optim.AdamW(weights, learning_rate, weight_decay=1e-2, fused=True)
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        [group["lr"] for group in optimiser.param_groups],
        steps + 20,
        pct_start=0.1,
        div_factor=10,
        final_div_factor=1,
        cycle_momentum=False,
    )
    return optimiser, schedule


def train(
    network: nn.Module,
    batch: Callable[[float], Sequence[Any]],
    loss: Callable[..., Tensor],
    steps: int,
    learning_rate: float,
    title: str,
    same_shapes: bool = True,
    pretrained: tuple[nn.Module, float] | None = None,
) -> list[float]:
    """Minimise `loss(*batch(share of the steps done))`, and give the loss of each step.

    Gradients are clipped at norm 1. The network is left in evaluation mode. A `pretrained` part
    of it comes with a learning rate of its own.

    `batch` runs ahead in a thread, so it must not draw from torch's own generator. On a GPU,
    batches that are tensors of the `same_shapes` each time replay a CUDA graph.
    """
    weights = [weight for weight in network.train().parameters() if weight.requires_grad]
    part, its_rate = pretrained or (nn.Module(), 0)
    slow = set(part.parameters())
    groups = [
        {"params": [weight for weight in weights if weight not in slow]},
        {"params": [weight for weight in weights if weight in slow], "lr": its_rate},
    ]
    optimiser, schedule = optimiser_and_schedule(groups, learning_rate, steps)

    def learn(*inputs: Any) -> Tensor:
        (value := loss(*inputs)).backward()
        return value.detach()

    device, shares = weights[0].device, (n / steps for n in range(steps))
    losses = torch.zeros(steps, device=device)  # a small tensor for each would fragment the heap
    step = replayed(learn, device) if same_shapes else learn
    batches = prefetched(batch, shares, device)
    for number, inputs in enumerate(progress(batches, title, steps, hidden=steps < 100)):
        forget_gradients(optimiser, device)
        losses[number] = step(*inputs)
        nn.utils.clip_grad_norm_(weights, 1)
        optimiser.step()
        schedule.step()
    optimiser.zero_grad()
    network.eval()
    return losses.tolist()
