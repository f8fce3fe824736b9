"""Finding a backbone in a training checkpoint, and loading all of it."""

import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path, PosixPath
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from sparsesurg.errors import InputError

# Of a pair of networks, self-supervised methods publish the moving average.
AVERAGED = re.compile(r"(?<![a-z])(teacher|ema|target)(?![a-z])")
REGISTERS = {"reg_token", "register_tokens", "storage_tokens"}
NUMPY_SCALAR = np.float64(0).__reduce__()[0]
PLAIN_DATA: list[Any] = [  # in which training scripts keep their arguments and best score
    *(Namespace, PosixPath, NUMPY_SCALAR, (NUMPY_SCALAR, "numpy.core.multiarray.scalar"), np.dtype),
    *(np.dtypes.Float64DType, np.dtypes.Float32DType, np.dtypes.Int64DType),
]


def read_tensors(path: Path) -> Mapping[str, Any]:
    """A safetensors file, or a PyTorch file of tensors and plain data. No code in it is run."""
    if path.suffix == ".safetensors":
        return load_file(path)
    try:
        with torch.serialization.safe_globals(PLAIN_DATA):
            return torch.load(path, "cpu", weights_only=True)
    except UnpicklingError as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects, whose loading could run code. Save the "
            "network's state_dict() alone, with torch.save or safetensors."
        ) from error


def load_backbone(network: nn.Module, checkpoint: Mapping[str, Any], name: str) -> None:
    """Fill a timm network from under whichever wrappers and prefixes hold all of its tensors."""
    tensors, shapes = dict(_flattened(checkpoint)), _shapes(network.state_dict())
    counts = Counter(key[: dot.end()] for key in tensors for dot in re.finditer(r"^|\.", key))
    prefixes = [prefix for prefix, count in counts.items() if count >= len(shapes) / 2] or [""]
    attempts = []
    for prefix in sorted(prefixes, key=lambda prefix: not AVERAGED.search(prefix)):
        part = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
        part = _in_timms_names(part, network)
        attempts.append(_misfits(shapes, _shapes(part)))
        if not attempts[-1]:
            network.load_state_dict({key: part[key] for key in shapes}, strict=False)
            return
    fewest = min(attempts, key=len)
    raise InputError(
        f"'{name}' doesn't fit the network of its config.json in {len(fewest)} tensors: "
        f"{fewest[0]}. Correct the architecture or the model_args there, or name another file."
    )


def _flattened(value: Any, key: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield key.removeprefix("."), value
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _flattened(inner, f"{key}.{name}")


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    """Of the tensors on which features depend."""
    unused = re.compile(r"^head\.|num_batches_tracked$")
    return {key: tuple(value.shape) for key, value in tensors.items() if not unused.search(key)}


def _in_timms_names(tensors: dict[str, Tensor], network: nn.Module) -> dict[str, Tensor]:
    """timm converts the original authors' names, and resamples position embeddings."""
    if hasattr(network, "cls_token"):  # DINOv2 trains its blocks in groups
        tensors = {re.sub(r"^blocks\.\d+\.(?=\d)", "blocks.", k): v for k, v in tensors.items()}
    convert = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    try:
        return convert(dict(tensors), network) if convert else tensors
    except RuntimeError, LookupError, ValueError:  # not this network's, as `_misfits` will say
        return tensors


def _misfits(
    wanted: Mapping[str, tuple[int, ...]], offered: Mapping[str, tuple[int, ...]]
) -> list[str]:
    """Heads and decoders may be left over, but no further layer of the backbone itself."""
    parts = {key.partition(".")[0] for key in wanted} | REGISTERS
    return [
        *(f"{key} is missing" for key in wanted if key not in offered),
        *(
            f"{key} is {offered[key]}, not {shape}"
            for key, shape in wanted.items()
            if offered.get(key, shape) != shape
        ),
        *(f"{k} is left over" for k in offered if k not in wanted and k.partition(".")[0] in parts),
    ]
