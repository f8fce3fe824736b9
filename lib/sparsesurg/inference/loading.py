"""From a run's OUT to its model."""

from importlib import import_module
from pathlib import Path

from sparsesurg.errors import InputError
from sparsesurg.inference.model import Model
from sparsesurg.pipeline.saved import read_model
from sparsesurg.speed.device import pick_device

MODELS = {  # by notebook; only the module that is needed is imported
    "tasot": "TasotModel",
    "timestamps": "TimestampsModel",
    "active_masks": "ActiveMasksModel",
    "surgmint": "SurgmintModel",
}


def load_model(out: Path, device: str, encoder: str) -> Model:
    """See `sparsesurg.load`."""
    saved = read_model(out)
    if saved.notebook not in MODELS:
        raise InputError(f"A {saved.notebook} model predicts in its notebook: set `checkpoint`.")
    if saved.settings["methods"] == "paper":
        raise InputError(
            f"{out} has only the paper's method, which predicts in its notebook: set `checkpoint`."
        )
    kind = getattr(import_module(f"sparsesurg.inference.{saved.notebook}"), MODELS[saved.notebook])
    return kind(saved, pick_device(device), encoder or saved.model_name("encoder"))
