"""Fetching pretrained weights: never a silent switch to random ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sparsesurg.errors import InputError


@contextmanager
def fetching(name: str, setting: str) -> Iterator[None]:
    """Turn a failure to load a model into an error that names the cure."""
    try:
        yield
    except Exception as error:  # each hub client has exceptions of its own
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The weights of '{name}' could not be loaded ({reason}). Check the name and the "
            f"network, accept the model's licence and set HF_TOKEN if it is gated, "
            f"or set `{setting}` to a local copy."
        ) from error


def local_folder(name: str) -> Path | None:
    """The folder of a model that is given as a local file or folder; None for a hub name."""
    path = Path(name).expanduser()
    if path.exists():
        return path if path.is_dir() else path.parent
    return None


def timm_model(name: str, setting: str, **options: Any) -> Any:
    """A pretrained timm model, by hub name or from safetensors with config.json beside them."""
    import timm

    folder = local_folder(name)
    source = f"local-dir:{folder}" if folder else f"hf-hub:{name}" if "/" in name else name
    with fetching(name, setting):
        return timm.create_model(source, pretrained=True, **options)
