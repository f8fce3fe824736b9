"""Files of settings: the profiles, and params.yaml."""

import os
import subprocess
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from sparsesurg.errors import InputError
from sparsesurg.pipeline.settings import declared


def settings_in(path: Path, notebook: str, study: str = "") -> dict[str, Any]:
    """What a file sets for a notebook on a study. `null` sets nothing, and `by_study` wins."""
    try:
        file = yaml.safe_load(path.read_text("utf-8-sig")) or {}
        general = _section(file, notebook)
        specific = _section((file.get("by_study") or {}).get(Path(study).name) or {}, notebook)
    except (OSError, ValueError, AttributeError, TypeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not a readable file of settings: {error}") from error
    for name, value in _tried(path, notebook, general).items():
        if specific.get(name, value) != value:
            winner = f"by_study.{Path(study).name}.{notebook}.{name}"
            raise InputError(
                f"This experiment sets {name} to {value}, but {winner} would override it with "
                f"{specific[name]}. Set that one instead."
            )
    return general | specific


def _section(part: dict[str, Any], notebook: str) -> dict[str, Any]:
    known = declared(notebook)
    for section in {notebook, "all", "by_study"} - part.keys():
        if slips := get_close_matches(section, map(str, part), cutoff=0.85):
            raise ValueError(f"rename the section '{slips[0]}' to '{section}'.")
    shared = {name: value for name, value in (part.get("all") or {}).items() if name in known}
    layers = (shared, part.get(notebook) or {})
    return {name: value for layer in layers for name, value in layer.items() if value is not None}


def _tried(path: Path, notebook: str, general: dict[str, Any]) -> dict[str, Any]:
    """Under `dvc exp run`, the settings that differ from the commit that it started from."""
    if not (baseline := os.environ.get("DVC_EXP_BASELINE_REV")):
        return {}
    command = ["git", "show", f"{baseline}:./{path.name}"]
    committed = subprocess.run(command, cwd=path.parent, capture_output=True).stdout
    before = _section(yaml.safe_load(committed) or {}, notebook)
    return {name: value for name, value in general.items() if value != before.get(name)}
