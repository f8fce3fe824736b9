"""A run's output folder: where it may be, who is using it, and what a finished one says."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from sparsesurg.errors import InputError
from sparsesurg.files import save
from sparsesurg.pipeline.scoreboard import headline, read_scores
from sparsesurg.pipeline.staging import publish, stage
from sparsesurg.pipeline.wording import TIMED

RECORD = "run.json"
FORMAT = 1  # of that file
LOCKED = "SPARSESURG_LOCKED"  # in which the runner tells its kernel which OUT it holds
SCORES = ("scores.csv", "per_video.csv", "metrics.json", "headline.csv", "budgets.csv")
RESULTS = (*SCORES, "losses.csv", "model.safetensors", "predictions")
TIMELINES = (*RESULTS, "probabilities", "durations.csv", "review.csv")
TYPED_INTO = ("cluster_names.yaml",)  # which DVC leaves when it removes the rest, run.json too
OWNED = {  # what each notebook always leaves, even if it is empty
    "features": ("features",),
    "tasot": (*TIMELINES, "captions", "timelines", "cluster_names.yaml", "suggestions.csv"),
    "timestamps": (*TIMELINES, "timelines", "suggestions.csv"),
    "active_masks": (*RESULTS, "effort"),
    "surgmint": (*TIMELINES, "exports"),
    "report": ("pages", "index.html", "summary.txt"),
    "benchmarks": ("scores.csv",),
    "gpu": ("scores.csv",),
    "predict": ("predictions",),
    "score": ("scores.csv", "per_video.csv"),
}


def owned(notebook: str) -> tuple[str, ...]:
    """The names in OUT that are certainly a notebook's."""
    return OWNED.get(notebook, RESULTS)


def claim(notebook: str, settings: Mapping[str, Any]) -> Path:
    """Create OUT, unless writing there could harm a study, another run or somebody's files."""
    out = Path(settings["out"]).expanduser().resolve()
    if "study" in settings and out.is_relative_to(Path(settings["study"]).expanduser().resolve()):
        raise InputError(f"{out} is inside the study, where a run never writes. Choose another.")
    for name in ("checkpoint", "start_from"):
        if settings.get(name) and Path(settings[name]).expanduser().resolve() == out:
            raise InputError(f"The run would overwrite its {name}, {out}. Choose another out.")
    owner = read_record(out).get("notebook")
    if owner not in (None, notebook):
        raise InputError(f"{out} holds a run of {owner}. Choose another folder for {notebook}.")
    names = (*owned(notebook), f"{notebook}.py", f"{notebook}.ipynb")
    taken = [out / name for name in names if (out / name).exists() and name not in TYPED_INTO]
    if taken and owner is None:
        raise InputError(
            f"{taken[0]} is not from a run, and must not be replaced. Choose another out."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} can't be created: {error.strerror}.") from error
    return out


def lock(out: Path) -> BaseFileLock:
    """Keep other processes out of OUT, until the lock is released or this process ends."""
    held = FileLock(out / ".lock", thread_local=False, is_singleton=True)
    if not held.is_locked and os.environ.get(LOCKED) != str(out):
        try:
            held.acquire(blocking=False)
        except Timeout as error:
            raise InputError(
                f"Another run is writing to {out}. Wait for it, or choose another out."
            ) from error
    return held


@contextmanager
def writing(out: Path, command: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """For a command that runs no notebook: a folder to write in, and a record to fill in."""
    record = {"format": FORMAT, "notebook": command, "status": "finished", "note": ""}
    held, staging = lock(out), stage(out)
    try:
        yield staging, record
        if aside := publish(out, owned(command)):
            record["note"] = f"{record['note']} {moved_aside(aside)}".strip()
        save(out / RECORD, json.dumps(record, indent=2) + "\n")
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        held.release(force=True)


def moved_aside(folder: Path) -> str:
    """A sentence that says where a person's files went."""
    return f"Files that these results would have replaced are in {folder}."


def read_record(out: Path) -> dict[str, Any]:
    """A run's run.json; empty where there is no run."""
    if not (out / RECORD).is_file():
        return {}
    try:
        record = json.loads((out / RECORD).read_text("utf-8"))
        return record | {"notebook": record["notebook"]}
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{out / RECORD} is not from a run. Choose another folder.") from error


def finished_record(out: Path) -> dict[str, Any]:
    """The record of the finished run whose results are in OUT, even while a later one waits."""
    record = read_record(out)
    return record if record.get("status") == "finished" else record.get("earlier", {})


def summary(out: Path) -> str:
    """A finished run in a few lines of text: its headline scores, or why it was skipped."""
    record = read_record(out)
    title = f"{record['notebook']} on {record['data']}"
    if record["status"] != "finished":
        stopped = f"{title}: {record['status']}. {record['note']}"
        return "\n".join([stopped, *record.get("remarks", [])])
    lines = [f"{title}, {record['seconds']:.0f} s. {record['note']}".strip()]
    lines += record.get("remarks", [])
    if (out / "metrics.json").is_file():
        rows = headline(read_scores(out))
        for (task, metric, timing), own in rows.groupby(["task", "metric", "timing"], sort=False):
            name = f"{task} {metric} ({timing})" if task in TIMED and timing else f"{task} {metric}"
            scores = "   ".join(f"{row.method} {row.value:.3f}" for row in own.itertuples())
            lines.append(f"  {name:<33}{scores}")
    return "\n".join(lines)


def whereabouts(out: Path) -> str:
    """A sentence that says where a run's results are."""
    filled = (p for p in sorted(out.iterdir()) if p.is_file() or any(p.iterdir()))
    names = [p.name + "/" * p.is_dir() for p in filled if not p.name.startswith(".")]
    return f"The results are in {out}: {', '.join(names)}."
