"""What all our methods share: one frozen configuration, and being saved whole."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from torch import nn


class Method(nn.Module):
    """`Config`, a frozen dataclass, is all that builds one. What it learns is its state dict."""

    Config: ClassVar[type]

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def frozen(self) -> Self:
        """The quickest form for predicting, which may be a copy that can't be trained or saved."""
        return self

    def load_state_dict(self, state: Mapping[str, Any], *options: Any, **named: Any) -> Any:  # type: ignore[override]
        """A buffer takes the stored size, since that may depend on the training data."""
        for name, buffer in self.named_buffers():
            if name in state and buffer.shape != state[name].shape:
                owner, _, own_name = name.rpartition(".")
                setattr(self.get_submodule(owner), own_name, buffer.new_empty(state[name].shape))
        return super().load_state_dict(state, *options, **named)
