"""model.safetensors: a run's networks, with what is needed to use them safely again."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from sparsesurg.errors import InputError
from sparsesurg.files import atomic
from sparsesurg.pipeline.outputs import read_record

FORMAT = 1
FILE = "model.safetensors"
M = TypeVar("M", bound=nn.Module)
T = TypeVar("T")


class Checkpoint:
    """Reads the model of `checkpoint` or `start_from`, if either is set, and writes this run's."""

    def __init__(self, notebook: str, settings: Mapping[str, Any], encoder: str) -> None:
        if settings["checkpoint"] and settings["start_from"]:
            raise InputError("Set checkpoint (to predict) or start_from (to fine-tune), not both.")
        self.source = settings["checkpoint"] or settings["start_from"]
        self._networks: dict[str, nn.Module] = {}
        self._weights: dict[str, Tensor] = {}
        self._facts: dict[str, Any] = {}
        if self.source:
            self._read(notebook, Path(self.source).expanduser())
        self.agree("encoder", encoder)
        self.agree("image_size", settings["image_size"])

    def recall(self, name: str, value: T) -> T:
        """The earlier model's value of something that shaped it, or else this one."""
        return self._facts.setdefault(name, value)

    def shaped_by(self, name: str, value: Any, unrecorded: Any = False) -> Any:
        """A setting as the earlier model had it: `unrecorded`, if it was saved without one."""
        return self.recall(name, unrecorded if self.source else value)

    def tally(self, name: str, more: Iterable[str]) -> list[str]:
        """The earlier model's list, which the saved one extends by `more`."""
        earlier = self._facts.get(name, [])
        self._facts[name] = sorted({*earlier, *more})
        return earlier

    def agree(self, name: str, value: T) -> T:
        """Settle a fact, such as a class list. An empty one gives way to the earlier model's."""
        earlier = self.recall(name, value)
        if value and earlier != value:
            raise InputError(f"{self.source} was trained with {name} {earlier}, not {value}.")
        return earlier

    def restore(self, name: str, network: M, optional: bool = False) -> M:
        """The network, with the earlier model's weights if there is one."""
        if self.source and (self.holds(name) or not optional):
            own = [key for key in self._weights if key.startswith(f"{name}/")]
            try:
                network.load_state_dict({k.partition("/")[2]: self._weights[k] for k in own})
            except RuntimeError as error:
                raise InputError(
                    f"The '{name}' network in {self.source} has another shape. Use the profile "
                    "and the model settings that its run.json lists."
                ) from error
        return network

    def holds(self, name: str) -> bool:
        """Whether the earlier model has this network."""
        return any(key.startswith(f"{name}/") for key in self._weights)

    def keep(self, **networks: nn.Module) -> None:
        """Choose the networks to save."""
        self._networks |= networks

    def save(self, out: Path) -> None:
        """Write the kept networks and the facts."""
        tensors = {
            f"{name}/{key}": tensor.detach().cpu().contiguous().clone()
            for name, network in self._networks.items()
            for key, tensor in network.state_dict().items()
        }
        about = {"format": FORMAT, "facts": self._facts}
        with atomic(out / FILE) as partial:
            save_file(tensors, partial, {"sparsesurg": json.dumps(about)})

    def _read(self, notebook: str, source: Path) -> None:
        record = read_record(source)
        if (record.get("notebook"), record.get("status")) != (notebook, "finished"):
            raise InputError(f"{source} is not the OUT of a finished {notebook} run.")
        try:
            with safe_open(source / FILE, "pt") as file:
                about = json.loads(file.metadata()["sparsesurg"])
                self._weights = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError) as error:
            raise InputError(f"{source / FILE} can't be read: {error}") from error
        if about["format"] > FORMAT:
            raise InputError(f"{source / FILE} is from a newer sparsesurg. Upgrade to read it.")
        self._facts = about["facts"]
