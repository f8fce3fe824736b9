"""Fetching pretrained weights: exactly those that were named, and never random ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sparsesurg.errors import InputError

ENDINGS = {".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar", ".torch"}
STANDARD = (  # names that libraries give to a folder's weights, the preferred first
    *("model.safetensors", "pytorch_model.bin", "pytorch_model.pth", "model.pth"),
    *("open_clip_model.safetensors", "open_clip_pytorch_model.bin"),
)


@contextmanager
def fetching(name: str, setting: str) -> Iterator[None]:
    """Turn a failure to load a model into an error that names the cure."""
    try:
        yield
    except InputError:
        raise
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


def weights_file(name: str) -> Path:
    """The file that a local model's name means: itself, or its folder's usual or only one."""
    path = Path(name).expanduser()
    if path.is_file() and path.suffix != ".json":
        return path
    folder = path if path.is_dir() else path.parent
    files = _standard_files(folder)[:1] or [
        file for file in sorted(folder.glob("[!.]*")) if file.suffix in ENDINGS
    ]
    if len(files) != 1:
        listed = ", ".join(file.name for file in files) or "no weights"
        raise FileNotFoundError(f"{folder} holds {listed}; name one file")
    return files[0]


def is_spare(path: Path, name: str) -> bool:
    """Whether a file in a local model's folder holds other weights than those of `name`."""
    try:
        chosen = weights_file(name)
    except FileNotFoundError:  # they may be the shards of one model
        return False
    standard = _standard_files(chosen.parent)  # the same weights, in several formats
    return path.suffix in ENDINGS and path not in (standard if chosen in standard[:1] else [chosen])


def timm_model(name: str, setting: str, **options: Any) -> Any:
    """A pretrained timm backbone: by its name, or from a weights file beside a config.json."""
    import timm

    from sparsesurg.models.state_dicts import load_backbone, read_tensors

    folder = local_folder(name)
    if not folder and Path(name).suffix in ENDINGS:
        raise InputError(f"{setting}={name}: there is no such file.")
    source = f"local-dir:{folder}" if folder else f"hf-hub:{name}" if "/" in name else name
    with fetching(name, setting):
        if not folder and (name.startswith("timm/") or "/" not in name):  # timm's own weights
            return timm.create_model(source, pretrained=True, **options)
        tensors = (
            read_tensors(weights_file(name))
            if folder
            else timm.models.load_state_dict_from_hf(name, weights_only=True)
        )
        if folder and not (folder / "config.json").is_file():
            raise InputError(
                f"{folder} has no config.json to say which network '{name}' is. Write one such as "
                '{"architecture": "vit_small_patch14_dinov2"}, with one of timm\'s names.'
            )
        backbone = timm.create_model(source, num_classes=0)
        load_backbone(backbone, tensors, name)
        options["num_classes"] = 0
        if len(options) == 1:
            return backbone
        checked = {"source": "", "state_dict": backbone.state_dict()}
        return timm.create_model(source, True, pretrained_cfg_overlay=checked, **options)


def transformers_model(kind: Any, name: str, setting: str, **options: Any) -> Any:
    """A pretrained transformers model of some class, in float32."""
    with fetching(name, setting):
        model, report = kind.from_pretrained(
            name, dtype="float32", output_loading_info=True, **options
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"'{name}' lacks {missing[0]}. Set `{setting}` to a complete model.")
    return model


def _standard_files(folder: Path) -> list[Path]:
    return [folder / name for name in STANDARD if (folder / name).is_file()]
