"""model.safetensors, from format 1 to format 2."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from torch import Tensor

PAPERS = ("tasot", "timestamps", "active_masks", "surgmint")


def upgrade(
    about: Mapping[str, Any], tensors: dict[str, Tensor], record: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Format 1 kept its settings in run.json, except for a few facts that overrode them.

    Each paper's module then renames settings and tensors in place, and describes its methods.
    """
    facts = dict(about["facts"])
    upgraded = {
        "notebook": record["notebook"],
        "settings": record["settings"] | {"image_size": facts.pop("image_size"), "methods": "both"},
        "automatic": {},
        "facts": facts,
        "methods": {},
    }
    if record["notebook"] in PAPERS:
        import_module(f"sparsesurg.migrations.{record['notebook']}").upgrade(upgraded, tensors)
    return upgraded, tensors
