"""A timeline in the formats that other programs read."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.files import csv_text, save
from sparsesurg.limits import MOST_FRAMES
from sparsesurg.metrics.timelines import segments
from sparsesurg.study.video import Video

Segment = tuple[float, float, str]  # start and end in seconds, and the class's name


def named_segments(
    video: Video, frames: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> list[Segment]:
    """The runs of the sampled frames' labels. The last one lasts until the video ends."""
    last = video.times[-2:]
    edges = np.append(video.time_of(frames), last[-1] + np.diff(last, prepend=last[-1] - 1)[-1])
    return [(edges[start], edges[end], names[k]) for start, end, k in segments(labels) if k >= 0]


def segment_csv(runs: Sequence[Segment], task: str) -> str:
    """`start,end,phase`, as a study holds it."""
    return csv_text(pd.DataFrame(runs, columns=["start", "end", task]).round(3))


def change_list(frames: np.ndarray, cells: np.ndarray, columns: Sequence[str]) -> pd.DataFrame:
    """A row wherever any of the frames' cells changes. Empty cells start an unlabelled stretch."""
    rows = np.flatnonzero(np.append(True, (cells[1:] != cells[:-1]).any(1)))
    table = pd.DataFrame(cells[rows], columns=list(columns))
    table.insert(0, "frame", frames[rows])
    return table


def chapters(runs: Sequence[Segment]) -> str:
    """WebVTT chapters, which video players show."""

    def clock(seconds: float) -> str:
        minutes, rest = divmod(round(1000 * seconds), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"

    cues = (
        f"\n{n}\n{clock(start)} --> {clock(end)}\n{escape(' '.join(name.split()), quote=False)}\n"
        for n, (start, end, name) in enumerate(runs, start=1)
    )
    return "WEBVTT\n" + "".join(cues)


def cholec80(video: Video, frames: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> str:
    """A row for every frame of the source video, with the label of the last sampled one."""
    every = np.arange(video.frames[-1] + 1) if video.frames[-1] < MOST_FRAMES else frames
    held = labels[(frames.searchsorted(every, "right") - 1).clip(0)]
    table = pd.DataFrame({"Frame": every, "Phase": np.array(names, object)[held]})
    return csv_text(table, "\t")


def export_timeline(
    folder: Path, video: Video, frames: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> None:
    """Write a phase timeline in all three formats."""
    runs = named_segments(video, frames, labels, names)
    save(folder / "phases" / f"{video.name}.csv", segment_csv(runs, "phase"))
    save(folder / "chapters" / f"{video.name}.vtt", chapters(runs))
    save(folder / "cholec80" / f"{video.name}-phase.txt", cholec80(video, frames, labels, names))
