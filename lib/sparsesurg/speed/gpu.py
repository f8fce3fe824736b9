"""Keeping a GPU busy. With SPARSESURG_EAGER set, this is plain PyTorch."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from sparsesurg.speed.threads import thread_map

EAGER = "SPARSESURG_EAGER"


def tuned(device: torch.device) -> bool:
    """Whether the fast paths of this file apply."""
    return device.type == "cuda" and not os.environ.get(EAGER)


def send(values: Tensor | ArrayLike, device: torch.device) -> Tensor:
    """Host values on the device. From pinned memory, the copy doesn't wait for the GPU's queue."""
    tensor = torch.as_tensor(values)
    if tuned(device) and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def prefetched[A, B](
    load: Callable[[A], B], items: Iterable[A], device: torch.device, threads: int = 1
) -> Iterator[B]:
    """`map`, which runs ahead of the work on its results. One thread loads in order.

    A CPU has only one, on the core that training leaves free.
    """
    if os.environ.get(EAGER):
        return map(load, items)
    return thread_map(load, items, threads if tuned(device) else 1)


def replayed(step: Callable[..., Tensor], device: torch.device) -> Callable[..., Tensor]:
    """`step`, as CUDA graphs: its hundreds of small kernels then cost one launch.

    Each combination of tensor shapes and other arguments runs plainly once, and is then recorded.
    So `step` must do the same operations each time, and never wait for the host. If it adds to
    gradients, clear them with `forget_gradients`.
    """
    if not tuned(device):
        return step
    graphs: dict[tuple, Any] = {}
    stream, pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def warm_up(inputs: tuple) -> Tensor:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            result = step(*inputs)
        torch.cuda.current_stream().wait_stream(stream)
        return result

    def record(inputs: tuple) -> tuple:
        graph, slots = torch.cuda.CUDAGraph(), [_slot(one) for one in inputs]
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            return graph, slots, step(*slots)

    def replay(*inputs: Any) -> Tensor:
        kind = tuple(one.shape if isinstance(one, Tensor) else one for one in inputs)
        if kind not in graphs:
            graphs[kind] = None
            return warm_up(inputs)
        graph, slots, result = graphs[kind] = graphs[kind] or record(inputs)
        for slot, one in zip(slots, inputs, strict=True):
            if isinstance(one, Tensor):
                slot.copy_(one)
        graph.replay()
        return result.clone()  # the graphs share their memory

    def on_its_card(*inputs: Any) -> Tensor:
        with torch.cuda.device(device):
            return replay(*inputs)

    return on_its_card


def forget_gradients(optimiser: torch.optim.Optimizer, device: torch.device) -> None:
    """A replayed step adds to the same tensors each time. Elsewhere, dropping them is quicker."""
    optimiser.zero_grad(set_to_none=not tuned(device))


def _slot(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value
