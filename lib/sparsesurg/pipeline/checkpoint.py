"""`run.model`: what a run takes from an earlier model, and what it saves of its own."""

import json
from typing import Any

from torch import nn

from sparsesurg.errors import InputError
from sparsesurg.pipeline.saved import SavedModel


class Checkpoint:
    """`earlier` is the model of `checkpoint` or `start_from`, if either is set."""

    def __init__(self, earlier: SavedModel | None, trains: bool) -> None:
        self._earlier, self._trains = earlier, trains
        self.facts: dict[str, Any] = dict(earlier.facts) if earlier else {}
        self.networks: dict[str, nn.Module] = {}

    def agree[T](self, name: str, value: T) -> T:
        """Settle a fact, such as a class list. An empty one gives way to the earlier model's."""
        if self._earlier is None or name not in self._earlier.facts:
            self.facts[name] = value
        elif value and json.loads(json.dumps(value)) != self.facts[name]:
            raise InputError(
                f"{self._earlier.source} was trained with {name} {self.facts[name]}, not {value}."
            )
        return self.facts[name]

    def restore[N: nn.Module](self, name: str, network: N) -> N:
        """The network, with the earlier model's weights. One that is trained may be new."""
        if self._earlier and (name in self._earlier or not self._trains):
            self._earlier.fill(name, network)
        return network

    def keep(self, **networks: nn.Module) -> None:
        """Choose the networks and methods to save."""
        self.networks |= networks
