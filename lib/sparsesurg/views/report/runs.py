"""The runs that a report is about, and the files that they left."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from sparsesurg.errors import InputError
from sparsesurg.pipeline.outputs import RECORD, read_record
from sparsesurg.pipeline.scoreboard import PER_VIDEO, headline, read_scores, with_patients
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video, visible

NUMBERS = {"frame", "time", "start", "end", "confidence", "seconds", "low", "high", "value"}
NUMBERS |= {"x", "y", "loss"}
PREFERENCE = {"timestamps": 0, "predict": 1}  # for a case's timeline. Clusters come last.


def read_result(path: Path, *columns: str) -> pd.DataFrame:
    """Some columns of a table that a run wrote. One that it didn't write has no rows."""
    if not path.is_file() or not path.stat().st_size:
        table = pd.DataFrame(columns=columns, dtype=str)
    else:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    try:
        return pd.DataFrame(
            {
                name: table[name].replace("", "nan").astype(float)
                if name in NUMBERS
                else table[name].str.replace(r"^'(?='*[=+\-@])", "", regex=True)
                for name in columns
            }
        )
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not as its run wrote it. Run that again.") from error


def link(target: Path, page_folder: Path) -> str:
    """A file's address, as seen from a page."""
    return quote(Path(os.path.relpath(target, page_folder)).as_posix())


@dataclass(frozen=True, eq=False)
class Outputs:
    """One run's OUT. Any of its files may be missing."""

    folder: Path
    record: dict[str, Any]

    @property
    def notebook(self) -> str:
        """Or `predict`."""
        return self.record["notebook"]

    @property
    def discovers(self) -> bool:
        """Whether its classes are clusters."""
        return self.record.get("model", self.notebook) == "tasot"

    @property
    def files(self) -> list[Path]:
        """Its tables, record and notebook."""
        shown = (
            p for p in visible(self.folder) if p.suffix in (".csv", ".yaml", ".json", ".ipynb")
        )
        return [path for path in shown if path.stat().st_size]

    @cached_property
    def per_video(self) -> pd.DataFrame:
        """per_video.csv."""
        return read_result(self.folder / "per_video.csv", *PER_VIDEO)

    @cached_property
    def scores(self) -> pd.DataFrame | None:
        """The headline scores, with their numbers of patients."""
        if self.folder / "scores.csv" not in self.files:
            return None
        main = headline(read_scores(self.folder))
        return with_patients(main, self.per_video) if len(main) else None

    @cached_property
    def durations(self) -> pd.DataFrame:
        """durations.csv."""
        columns = ("video", "phase", "seconds", "low", "high")
        return read_result(self.folder / "durations.csv", *columns)

    @cached_property
    def review(self) -> pd.DataFrame:
        """review.csv."""
        return read_result(self.folder / "review.csv", "video", "reason")

    @cached_property
    def suggestions(self) -> pd.DataFrame:
        """suggestions.csv."""
        return read_result(self.folder / "suggestions.csv", "video", "frame", "time", "advice")

    def prediction(self, task: str, video: Video, ending: str = "") -> Path | None:
        """A video's file or folder from `ours` or, in a run without it, from `paper`."""
        root = self.folder / "predictions" / task
        path = root / ("ours" if (root / "ours").is_dir() else "paper") / f"{video.name}{ending}"
        return path if path.exists() else None


def find_runs(root: Path, study: Study, data: str, notebooks: Collection[str]) -> list[Outputs]:
    """The runs in `root`, or `root` itself, that are of this study, in PREFERENCE's order.

    Of several runs of a notebook, the one whose folder is named after it wins, or else the newest.
    """
    records = sorted([*root.glob(f"*/{RECORD}"), *root.glob(RECORD)], key=os.path.getmtime)
    runs = [Outputs(path.parent.resolve(), read_record(path.parent)) for path in records]
    runs = [run for run in runs if run.record.get("status") != "unfinished"]
    latest = {
        run.notebook: run
        for run in sorted(runs, key=lambda run: run.folder.name == run.notebook)
        if run.notebook in notebooks and run.record["data"] == data
    }
    chosen = [*latest.values(), *(run for run in reversed(runs) if _predicts(run, study))]
    if not chosen:
        raise InputError(f"{root} holds no run on {data}. Run a notebook there, or set `runs`.")
    return sorted(chosen, key=lambda run: (run.discovers, PREFERENCE.get(run.notebook, 2)))


def _predicts(run: Outputs, study: Study) -> bool:
    if run.notebook != "predict":
        return False
    paths = run.folder.glob("predictions/*/ours/*")
    names = {path.name if path.is_dir() else path.stem for path in paths}
    return any(video.name in names for video in study.videos)
