"""A network in mid-training, with its optimiser, so that a later process can go on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from sparsesurg.files import atomic
from sparsesurg.migrations.active_masks import released_learner

FORMAT = "2"


@dataclass(frozen=True)
class SavedRounds:
    """One method's state after each round. Without `stems`, nothing is saved.

    These files only save time: a round whose file is missing or unusable is trained again.
    """

    method: str = ""
    stems: Sequence[Path] = ()  # for each round, named after all that goes into it

    def save(self, number: int, network: nn.Module, optimiser: Optimizer) -> None:
        """Write the state at the end of a round."""
        if not self.stems:
            return
        tensors = {f"network/{key}": value for key, value in network.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{key}": value for key, value in state.items()}
        tensors = {key: value.cpu().contiguous() for key, value in tensors.items()}
        with atomic(self._path(number)) as partial:
            save_file(tensors, partial, {"format": FORMAT})

    def resume(self, number: int, network: nn.Module, optimiser: Optimizer) -> bool:
        """Load the state at the end of a round, and say whether there was one."""
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in self._read(number).items():
            part, _, key = name.partition("/")
            parts.setdefault(part, {})[key] = tensor
        weights = parts.pop("network", {})
        if _shapes(weights) != _shapes(network.state_dict()):
            return False
        network.load_state_dict(weights)
        state = {int(index): tensors for index, tensors in parts.items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return True

    def _path(self, number: int) -> Path:
        return self.stems[number].with_suffix(f".{self.method}.safetensors")

    def _read(self, number: int) -> dict[str, Tensor]:
        if not self.stems:
            return {}
        try:
            if not self._path(number).is_file():
                return released_learner(self.stems[number], self.method)
            with safe_open(self._path(number), "pt") as file:
                current = file.metadata() == {"format": FORMAT}
            return load_file(self._path(number)) if current else {}
        except SafetensorError:
            return {}


def _shapes(tensors: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {key: tuple(tensor.shape) for key, tensor in tensors.items()}
