"""What one notebook hands to the next: places to click, and filled timelines."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.errors import InputError
from sparsesurg.files import csv_text, save
from sparsesurg.pipeline.outputs import read_record
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import timeline_in
from sparsesurg.study.tables import count, read_table, truth
from sparsesurg.study.video import Video

SUGGESTIONS, ORIGINS = "suggestions.csv", "timelines/videos.csv"
Advice = tuple[Video, int, str]  # a frame, and `click` or `check`


def write_suggestions(out: Path, advice: Sequence[Advice]) -> pd.DataFrame:
    """Save the places that a person should look at."""
    rows = [(video.name, n, float(video.time_of(np.array(n))), what) for video, n, what in advice]
    table = pd.DataFrame(rows, columns=["video", "frame", "time", "advice"]).round(3)
    save(out / SUGGESTIONS, csv_text(table))
    return table


def read_suggestions(out: Path, video: Video, frames: np.ndarray) -> list[tuple[int, str]]:
    """A run's advice for one video, as positions in `frames`."""
    if not (path := out / SUGGESTIONS).is_file() or not path.stat().st_size:
        return []
    table = read_table(path, ("video", "frame", "advice"))
    places = video.nearest(video.time_of(np.array(table.column("frame", count), int)), frames)
    pairs = zip(places.tolist(), table.rows, strict=True)
    return sorted((place, row["advice"]) for place, row in pairs if row["video"] == video.name)


def write_origins(
    out: Path, videos: Sequence[Video], clicked: Collection[Video], taught: Collection[Video]
) -> None:
    """Say which exported timelines were filled in, and whose clicks the model learned from."""
    rows = [(video.name, video in clicked, video in taught) for video in videos]
    save(out / ORIGINS, csv_text(pd.DataFrame(rows, columns=["video", "filled", "taught"])))


def filled_timelines(
    out: Path, study: Study, frames: Mapping[Video, np.ndarray]
) -> tuple[dict[Video, np.ndarray], set[str]]:
    """The phases that a `timestamps` run filled in, and the patients whose clicks shaped them."""
    if not (out / ORIGINS).is_file():
        return {}, set()
    table, videos = read_table(out / ORIGINS, ("video", "filled", "taught")), study.videos
    names = np.array(table.column("video", str))
    filled, taught = (set(names[table.column(name, truth)]) for name in ("filled", "taught"))
    folder = out / "timelines/phases"
    timelines = {
        video: timeline_in(folder / f"{video.name}.csv", study, video, frames[video])
        for video in frames
        if video.name in filled
    }
    return timelines, {video.patient for video in videos if video.name in taught}


def earlier_run(folder: str, notebook: str, needs: str) -> Path:
    """The OUT of a run that this one builds on. A skipped one will do, and gives nothing."""
    record = read_record(out := Path(folder).expanduser())
    if record.get("notebook") != notebook:
        raise InputError(f"{out} is not the OUT of a {notebook} run.")
    if record["status"] == "finished" and not (out / needs).is_file():
        raise InputError(f"{out} has no {needs}. Run {notebook} there again.")
    return out
