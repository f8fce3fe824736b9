"""Format 1 of `active_masks`: its checkpoints, and the networks saved between a person's rounds."""

import re
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import Tensor

RENAMED = {  # patterns of the start of a tensor's name, applied in this order
    r"(paper|weak_only)/(network/)?enter\.": r"\1/\2project.",
    r"(paper|weak_only)/(network/)?classify\.": r"\1/\2classifier.",
    r"(paper|weak_only)/(network/)?blocks\.(\d)\.0\.": r"\1/\2blocks.\3.conv.",
    r"(paper|weak_only)/(network/)?blocks\.(\d)\.1\.": r"\1/\2blocks.\3.norm.",
    r"instruments/(coarse|fine)\.": r"ours/\1_probe.",
    r"instruments/corrected": "ours/has_masks",
    r"instruments/outliner\.halved\.": "ours/foreground.downsample.",
    r"instruments/outliner\.both\.": "ours/foreground.fuse.",
    r"instruments/outliner\.last\.": "ours/foreground.head.",
    r"instruments/outliner\.": "ours/foreground.",
    r"instruments/namer\.enter\.": "ours/classifier.embed.",
    r"instruments/namer\.place\.": "ours/classifier.position.",
    r"instruments/namer\.ask\.": "ours/classifier.qkv.",
    r"instruments/namer\.hear\.": "ours/classifier.project.",
    r"instruments/namer\.think\.": "ours/classifier.mlp.",
    r"instruments/namer\.name\.": "ours/classifier.head.",
}


def upgrade(about: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Change both in place."""
    upgraded = _upgraded(tensors)
    tensors.clear()
    tensors |= upgraded
    tensors["ours/has_probes"] = tensors["ours/has_masks"].new_ones(())
    settings = about["settings"]
    config = {
        "feature_size": tensors["ours/coarse_probe.weight"].shape[1],
        "tool_count": len(about["facts"]["tools"]),
        "focus": settings["focus"],
    }
    about["methods"]["ours"] = {"class": "InstrumentSegmenter", "config": config}


def released_learner(stem: Path, method: str) -> dict[str, Tensor]:
    """One method's network and optimiser, if there is a round's file that holds all methods'."""
    path = stem.with_suffix(".safetensors")
    tensors = _upgraded(load_file(path)) if path.is_file() else {}
    prefix = f"{method}/"
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def _upgraded(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The 3D kernels, and Adam's moments of them, were stored as (outputs, 3 × inputs, 3, 3)."""
    upgraded = {}
    for name, tensor in tensors.items():
        if name.startswith(("paper/", "weak_only/")) and tensor.shape[2:] == (3, 3):
            tensor = tensor.unflatten(1, (3, -1)).transpose(1, 2).contiguous()
        for old, new in RENAMED.items():
            name = re.sub(f"^{old}", new, name)
        upgraded[name] = tensor
    return upgraded
