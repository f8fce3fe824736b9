"""A format 1 checkpoint of `active_masks`."""

from typing import Any

from torch import Tensor


def upgrade(about: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Change both in place."""
