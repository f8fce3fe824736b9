"""Networks in mid-training, with their optimisers, so that a later process can go on."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import nn

from sparsesurg.files import atomic

Training = Mapping[str, tuple[nn.Module, torch.optim.Optimizer]]


def suspend(path: Path, learners: Training) -> None:
    """Write each named network and the state of its optimiser."""
    tensors: dict[str, torch.Tensor] = {}
    for name, (network, optimiser) in learners.items():
        tensors |= {f"{name}/network/{key}": value for key, value in network.state_dict().items()}
        for number, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{name}/{number}/{key}": value for key, value in state.items()}
    with atomic(path) as partial:
        save_file({key: value.cpu().contiguous() for key, value in tensors.items()}, partial)


def resume(path: Path, learners: Training) -> bool:
    """Load what `suspend` wrote, if it is there."""
    if not path.is_file():
        return False
    stored: dict[str, dict] = {name: {} for name in learners}
    for place, value in load_file(path).items():
        name, part, key = place.split("/")
        stored[name].setdefault(int(part) if part.isdecimal() else part, {})[key] = value
    for name, (network, optimiser) in learners.items():
        network.load_state_dict(stored[name].pop("network"))
        optimiser.load_state_dict(optimiser.state_dict() | {"state": stored[name]})
    return True
