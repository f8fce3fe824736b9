"""model.safetensors: a run's networks and methods, with their whole configuration."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from sparsesurg.errors import InputError
from sparsesurg.files import atomic
from sparsesurg.methods.base import Method
from sparsesurg.migrations.checkpoints import upgrade
from sparsesurg.pipeline.outputs import MODEL, finished_record

FORMAT = 2


@dataclass(frozen=True)
class SavedModel:
    """An earlier run's model. `"paper" in saved` says whether it has that network."""

    source: Path
    tensors: dict[str, Tensor]  # by <network>/<key of its state dict>
    notebook: str
    settings: dict[str, Any]  # as they were used
    automatic: dict[str, Any]  # some of those, as they were asked for
    facts: dict[str, Any]  # of the study, such as its classes
    methods: dict[str, dict[str, Any]]  # the class and configuration of each of our methods
    working_folder: str = ""  # where the relative paths among its settings start

    def __contains__(self, name: str) -> bool:
        return any(key.startswith(f"{name}/") for key in self.tensors)

    def model_name(self, setting: str) -> str:
        """A pretrained model's hub name, or its local path as seen from any working folder."""
        name = self.settings[setting]
        return name if not name or name == self.facts.get(setting) else self._locate(name)

    def holds_a(self, name: str, kind: type) -> bool:
        """Whether a method was saved under this name from this class."""
        return self.methods.get(name, {}).get("class") == kind.__name__

    def fill[N: nn.Module](self, name: str, network: N) -> N:
        """The network, with its saved weights."""
        if name not in self:
            raise InputError(f"{self.source} has no '{name}'. Train it with `methods=both`.")
        places = ((key.partition("/"), tensor) for key, tensor in self.tensors.items())
        try:
            network.load_state_dict({key: t for (owner, _, key), t in places if owner == name})
        except RuntimeError as error:
            raise InputError(
                f"The '{name}' network in {self.source} has another shape. Use the profile "
                "and the model settings that its run.json lists."
            ) from error
        return network

    def method[M: Method](self, name: str, *classes: type[M], **moved: str) -> M:
        """One of our methods, as whichever of these classes it was saved from.

        `moved` gives the present names of encoders in its configuration.
        """
        for kind in classes:
            if self.holds_a(name, kind):
                fields = dict(self.methods[name]["config"])
                for field, value in fields.items():
                    if field.endswith("encoder") and not Path(value).exists():
                        fields[field] = self._locate(value)
                fields |= moved
                config: Any = TypeAdapter(kind.Config).validate_python(fields)
                return self.fill(name, kind(config)).eval()
        raise InputError(f"{self.source} has no '{name}'. Train it with `methods=ours` or `both`.")

    def _locate(self, name: str) -> str:
        starts = (Path(self.working_folder), *self.source.absolute().parents)
        return next((str(start / name) for start in starts if (start / name).exists()), name)


def read_model(out: Path) -> SavedModel:
    """The model in a run's OUT, or the model file itself, of this release or an earlier one."""
    out, path = (out.parent, out) if out.is_file() else (out, out / MODEL)
    if not path.is_file():
        raise InputError(f"{out} is not the OUT of a finished run: it has no {MODEL}.")
    try:
        with safe_open(path, "pt") as file:
            about = json.loads(file.metadata()["sparsesurg"])
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} can't be read: {error}") from error
    stored_format = about.pop("format")
    if stored_format > FORMAT:
        raise InputError(f"{path} is from a newer sparsesurg. Upgrade to read it.")
    record = finished_record(out) if stored_format == 1 else {}
    if not tensors or (stored_format == 1 and not record):
        raise InputError(f"{out} is not the OUT of a finished run.")
    if stored_format == 1:
        about, tensors = upgrade(about, tensors, record)
    return SavedModel(out, tensors, **about)


def write_model(out: Path, networks: Mapping[str, nn.Module], **about: Any) -> None:
    """`about` has the fields of a `SavedModel` but for its source, tensors and methods."""
    tensors = {
        f"{name}/{key}": tensor.detach().cpu().contiguous().clone()
        for name, network in networks.items()
        for key, tensor in network.state_dict().items()
    }
    methods = {
        name: {"class": type(method).__name__, "config": asdict(method.config)}
        for name, method in networks.items()
        if isinstance(method, Method)
    }
    described = json.dumps({"format": FORMAT, "methods": methods, **about})
    with atomic(out / MODEL) as partial:
        save_file(tensors, partial, {"sparsesurg": described})
