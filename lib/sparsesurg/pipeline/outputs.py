"""A run's output folder: where it may be, and what a finished one says."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sparsesurg.errors import InputError

RECORD = "run.json"
STAGING = ".unfinished"
SCORES = ("scores.csv", "metrics.json", "headline.csv", "budgets.csv")
RESULTS = (*SCORES, "model.safetensors", "predictions")
OWNED = {
    "features": ("features",),
    "tasot": (*RESULTS, "captions", "timelines", "cluster_names.yaml", "suggestions.csv"),
    "timestamps": (*RESULTS, "timelines", "suggestions.csv"),
    "active_masks": (*RESULTS, "effort"),
    "surgmint": (*RESULTS, "exports"),
    "report": ("pages", "index.html", "summary.txt"),
    "benchmarks": ("scores.csv",),
    "gpu": ("scores.csv",),
}


def claim(notebook: str, settings: Mapping[str, Any]) -> Path:
    """Create OUT, unless writing there could harm a study, another run or somebody's files."""
    out = Path(settings["out"]).expanduser().resolve()
    if out.is_relative_to(Path(settings["study"]).expanduser().resolve()):
        raise InputError(f"{out} is inside the study, where a run never writes. Choose another.")
    for name in ("checkpoint", "start_from"):
        if settings.get(name) and Path(settings[name]).expanduser().resolve() == out:
            raise InputError(f"The run would overwrite its {name}, {out}. Choose another out.")
    owner = read_record(out).get("notebook")
    if owner not in (None, notebook):
        raise InputError(f"{out} holds a run of {owner}. Choose another folder for {notebook}.")
    taken = [path for path in _owned(notebook, out) if path.exists()]
    taken += out.glob(f"{notebook}.py")  # the executed notebook would replace its paired source
    if owner is None and taken:
        raise InputError(
            f"{taken[0]} is not from a run, and must not be replaced. Choose another out."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} can't be created: {error.strerror}.") from error
    return out


def stage(out: Path) -> Path:
    """An empty folder in OUT for a run's work, so that a failed run costs no earlier result."""
    _remove(out / STAGING)
    (out / STAGING).mkdir()
    return out / STAGING


def publish(notebook: str, out: Path) -> None:
    """Replace an earlier run's results, and nothing else, with the staged ones.

    What the run had no cause to write is left empty, because DVC expects every output.
    """
    for path in _owned(notebook, out):
        _remove(path)
        if (out / STAGING / path.name).exists():
            (out / STAGING / path.name).rename(path)
        elif path.suffix:
            path.touch()
        else:
            path.mkdir()
    _remove(out / STAGING)


def read_record(out: Path) -> dict[str, Any]:
    """A run's run.json; empty where there is no run."""
    if not (out / RECORD).is_file():
        return {}
    try:
        record = json.loads((out / RECORD).read_text("utf-8"))
        return record | {"notebook": record["notebook"]}
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{out / RECORD} is not from a run. Choose another folder.") from error


def summary(out: Path) -> str:
    """A finished run in a few lines of text: its headline scores, or why it was skipped."""
    record = read_record(out)
    title = f"{record['notebook']} on {record['data']}"
    if record["status"] != "finished":
        return f"{title}: {record['status']}. {record['note']}"
    lines = [f"{title}, {record['seconds']:.0f} s. {record['note']}".strip()]
    if (out / "metrics.json").is_file():
        for task, methods in json.loads((out / "metrics.json").read_text("utf-8")).items():
            for metric in next(iter(methods.values())):
                scores = (f"{m} {s[metric]:.3f}" for m, s in methods.items() if metric in s)
                lines.append(f"  {task + ' ' + metric:<22}{'   '.join(scores)}")
    return "\n".join(lines)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _owned(notebook: str, out: Path) -> list[Path]:
    return [out / name for name in OWNED.get(notebook, RESULTS)]
