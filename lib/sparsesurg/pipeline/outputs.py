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
from sparsesurg.pipeline.staging import FINISHED, STAGING, clear, commit, publish, stage
from sparsesurg.pipeline.wording import TIMED

RECORD, MODEL = "run.json", "model.safetensors"
PENDING = ".run.json"  # the record of results that are not in OUT yet
FORMAT = 1  # of that file
LOCKED = "SPARSESURG_LOCKED"  # in which the runner tells its kernel which OUT it holds
SCORES = ("scores.csv", "per_video.csv", "metrics.json", "headline.csv", "budgets.csv")
RESULTS = (*SCORES, "losses.csv", MODEL, "predictions")
TIMELINES = (*RESULTS, "probabilities", "durations.csv", "review.csv")
TYPED_INTO = ("cluster_names.yaml",)  # which DVC leaves when it removes the rest, run.json too
OWNED = {  # what each notebook always leaves, even if it is empty
    "features": ("features",),
    "tasot": (*TIMELINES, "captions", "timelines", "cluster_names.yaml", "suggestions.csv"),
    "timestamps": (*TIMELINES, "timelines", "suggestions.csv"),
    "active_masks": (*RESULTS, "tracks", "motion", "effort"),
    "surgmint": (*TIMELINES, "tracks", "motion", "exports"),
    "report": ("pages", "index.html", "summary.txt"),
    "benchmarks": ("scores.csv",),
    "gpu": ("scores.csv",),
    "predict": ("predictions",),
    "experiments": ("scores.csv", "summary.csv"),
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
        if settings.get(name) and Path(settings[name]).expanduser().resolve() in (out, out / MODEL):
            raise InputError(f"The run would overwrite its {name}, {out}. Choose another out.")
    has_run = is_run_of(notebook, out)
    names = [*owned(notebook), f"{notebook}.py"]
    if not _being_executed(out / f"{notebook}.ipynb"):
        names.append(f"{notebook}.ipynb")
    taken = [out / name for name in names if (out / name).exists() and name not in TYPED_INTO]
    if taken and not has_run:
        raise InputError(
            f"{taken[0]} is not from a run, and must not be replaced. Choose another out."
        )
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out} can't be created: {error.strerror}.") from error
    return out


def is_run_of(notebook: str, out: Path) -> bool:
    """Whether OUT holds a run of this notebook. One of another notebook is an error."""
    owner = read_record(out).get("notebook")
    if owner not in (None, notebook):
        raise InputError(f"{out} holds a run of {owner}. Choose another folder for {notebook}.")
    return owner == notebook


def _being_executed(notebook: Path) -> bool:
    """Whether it is the output of a plain `papermill` command that has not ended."""
    return notebook.is_file() and b'"end_time": null' in notebook.read_bytes()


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
        recover(out)
    return held


@contextmanager
def writing(out: Path, command: str) -> Iterator[tuple[Path, dict[str, Any]]]:
    """For a command that runs no notebook: a folder to write in, and a record to fill in."""
    record = {"format": FORMAT, "notebook": command, "status": "finished", "note": ""}
    held = lock(out)
    try:
        yield stage(out), record
        conclude(out, record)
        record |= read_record(out)
    finally:
        shutil.rmtree(out / STAGING, ignore_errors=True)
        held.release(force=True)


def conclude(out: Path, record: dict[str, Any]) -> None:
    """Put the staged results and their record in place of the earlier ones."""
    save(out / STAGING / PENDING, json.dumps(record | {"replaces": finished_record(out)}))
    commit(out, owned(record["notebook"]))
    try:
        recover(out)
    except KeyboardInterrupt:
        recover(out)
        raise


def recover(out: Path) -> None:
    """Move complete results into OUT, even if an earlier attempt was cut short."""
    if not (out / FINISHED).is_dir():
        return
    record = json.loads((out / FINISHED / PENDING).read_text("utf-8"))
    replaced = record.pop("replaces")
    write_record(out, record | {"status": "unfinished", "note": ""})
    if aside := publish(out):
        moved = f"Files that these results would have replaced are in {aside}."
        record["note"] = f"{record['note']} {moved}".strip()
        if replaced and (aside / MODEL).is_file():  # format 1 can't be read without its record
            write_record(aside, replaced)
    write_record(out, record)
    clear(out)


def write_record(out: Path, record: Mapping[str, Any]) -> None:
    """Replace run.json."""
    save(out / RECORD, json.dumps(record, indent=2) + "\n")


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
        for (task, metric, timing), group in rows.groupby(["task", "metric", "timing"], sort=False):
            name = f"{task} {metric} ({timing})" if task in TIMED and timing else f"{task} {metric}"
            scores = "   ".join(f"{row.method} {row.value:.3f}" for row in group.itertuples())
            lines.append(f"  {name:<33}{scores}")
    return "\n".join(lines)


def whereabouts(out: Path) -> str:
    """A sentence that says where a run's results are."""
    filled = (path for path in sorted(out.glob("[!.]*")) if path.is_file() or any(path.glob("*")))
    names = [f"{path.name}/" if path.is_dir() else path.name for path in filled]
    return f"The results are in {out}: {', '.join(names)}."
