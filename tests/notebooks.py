"""Notebooks at tiny settings, run in this process, which spares each test the imports."""

import json
import tempfile
from pathlib import Path

from imports import ROOT

from sparsesurg import defaults
from sparsesurg.commands import cells
from sparsesurg.pipeline.settings import declared

TINY = {
    "tasot": {"epochs": 2, "starts": 1, "bins_per_cluster": 4, "sample_rate": 1},
    "timestamps": {
        "sample_rate": 1,
        "epochs": 2,
        "rounds": 1,
        "layers": 2,
        "width": 8,
        "cnn_size": 32,
        "cnn_epochs": 1,
    },
    "active_masks": {
        "first_epochs": 1,
        "round_epochs": 1,
        "repeats": 2,
        "frames_per_epoch": 16,
        "rounds": 2,
        "our_steps": 3,
        "our_size": 64,
        "crf_size": 16,
    },
    "surgmint": {"sample_rate": 1, "fpn_steps": 2, "proposer_steps": 2, "steps": 2, "mask_size": 64}
    | {"fill_height": 48, "detail_steps": 2, "patient_steps": 1, "frames_per_key": 1}
    | {"our_size": 64, "our_steps": 2, "box_steps": 2},
}
SCORED = {
    "tasot": dict.fromkeys(("phase", "step"), "equal_split paper ours"),
    "timestamps": {"phase_fill": "midpoint paper ours", "phase": "position paper ours"},
    "active_masks": {"mask": "weak_only paper ours"},
    "surgmint": {
        "mask_fill": "copy paper ours",
        **dict.fromkeys(("phase", "step"), "position paper ours"),
        **dict.fromkeys(("phase_live", "step_live"), "clock paper ours"),
        "anticipation": "constant paper ours",
        **dict.fromkeys(("instrument", "action"), "commonest paper ours"),
    },
}


def run_cells(name, shared, until="", **settings):
    """The notebook's variables, once it has finished, stopped or been skipped."""
    given = {k: v for k, v in shared.items() if k in declared(name)} | TINY.get(name, {}) | settings
    if "state" in declared(name) and Path.cwd().is_relative_to(ROOT):  # keep out of the checkout
        given.setdefault("state", tempfile.mkdtemp(dir=defaults.cache()))
    return cells.run_cells(name, given, until)


def read_run(out):
    return json.loads((out / "run.json").read_text())


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
