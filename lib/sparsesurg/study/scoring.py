"""A study's labels without its videos, and the predictions of any program beside them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from sparsesurg.errors import InputError, refuse
from sparsesurg.limits import MOST_FRAMES
from sparsesurg.study.clocks import unit_of
from sparsesurg.study.filenames import CONTENT, VideoNames, distinct
from sparsesurg.study.folder import Study, assemble
from sparsesurg.study.labelfiles import is_shared, label_entries
from sparsesurg.study.labels import label_table
from sparsesurg.study.layout import PAPERWORK, Layout, ending, stem, survey
from sparsesurg.study.listing import read_listing
from sparsesurg.study.sheets import TASKS, cases, read_labels
from sparsesurg.study.spans import clock_of, read_spans
from sparsesurg.study.tables import TABLES, Table, key
from sparsesurg.study.video import CONTAINERS, Video, numbered, opened_image, visible

ASSUMED_RATE = 25  # moments a second at which labels by time are compared, where no fps is given
TIMELINES = ("phases", "steps", "timestamps", "tools")


@dataclass(frozen=True)
class AbsentVideo(Video):
    """A video that is known only by its labels. It has frames and times, but no pictures."""

    length: int = field(default=1, compare=False)
    counted: str = field(default="", compare=False)  # how its labels count, if it has no fps
    first_mask: Path | None = field(default=None, compare=False)
    absent: ClassVar[bool] = True

    @cached_property
    def frames(self) -> np.ndarray:
        """Every frame up to the last labelled one."""
        return np.arange(self.length)

    @cached_property
    def times(self) -> np.ndarray:
        """When each of `frames` would be shown."""
        return self.time_of(self.frames)

    @cached_property
    def size(self) -> tuple[int, int]:
        """That of its first mask."""
        if self.first_mask is None:
            raise InputError(f"'{self.name}' has neither a video nor a mask to give its size.")
        with opened_image(self.first_mask) as image:
            return image.height, image.width

    @property
    def pixel_aspect(self) -> float:
        """Masks have square pixels."""
        return 1.0

    @property
    def rate(self) -> float | None:
        """As videos.csv gives it."""
        return self.fps

    @property
    def clock(self) -> str:
        """That of its labels, unless it has a rate."""
        return "" if self.fps else self.counted

    def time_of(self, frames: np.ndarray) -> np.ndarray:
        """The time of any frame number."""
        return np.asarray(frames) / (self.fps or (ASSUMED_RATE if self.counted == "time" else 1))


def open_labels(folder: str | Path, predictions: Path | None = None) -> Study:
    """A study whose video files may be missing.

    A list of changes doesn't say where an absent video ends, so its `predictions` may.
    """
    layout = survey(folder, [])
    videos = [Video(name, path, name) for name, path in layout.videos.items()]
    videos += [AbsentVideo(name, layout.folder("videos") / name, name) for name in _absent(layout)]
    study = assemble(layout, videos)
    refuse(layout.problems)
    if not videos:
        raise InputError(f"{layout.root} holds neither videos nor labels.")
    predicted = prediction_files(predictions, study.videos)[0] if predictions else {}
    return assemble(layout, [_measured(study, v, predicted.get(v)) for v in study.videos])


def prediction_files(folder: Path, videos: Sequence[Video]) -> tuple[dict[Video, Path], list[Path]]:
    """Each video's table or folder of masks, and the entries that belong to no video."""
    by_name = {video.name: video for video in videos}
    names, files, strays = VideoNames(by_name), dict[Video, Path](), []
    for path in distinct(visible(folder)):
        if PAPERWORK.fullmatch(path.name) or not (path.is_dir() or ending(path) in TABLES):
            continue
        try:
            video = by_name[names.find(stem(path))]
        except ValueError:
            strays.append(path)
            continue
        if files.setdefault(video, path) != path:
            raise InputError(f"{files[video]} and {path.name} are of the same video. Remove one.")
    return files, strays


def row_times(path: Path, video: Video, task: str = "phase") -> np.ndarray | None:
    """The rising times of a table's rows; None for intervals and for a list of changes."""
    table = read_labels(path, task + "s")
    if video.images and not video.fps:  # a run counted their numbers as seconds
        video = replace(video, fps=1)
    spans = read_spans(table, video, task)
    labels = np.array(table.column(task, key))[spans.rows]
    return spans.starts if spans.ends is None and (labels[1:] == labels[:-1]).any() else None


def _absent(layout: Layout) -> list[str]:
    """The names that videos.csv or the labels give, and that mean no video so far."""
    known = list(layout.videos)

    def add(names: Sequence[str]) -> None:
        videos, new = VideoNames(known), {}
        for name in names:
            try:
                videos.find(name)
            except ValueError:
                path = Path(name)
                new[key(name)] = path.stem if path.suffix.lower() in CONTAINERS else name
        known.extend(new.values())

    if "videos" in layout.files:
        add(read_listing(layout.files["videos"]).column("video", str))
    for folder in (*TIMELINES, "masks", "regions"):
        names, videos = [], VideoNames(known)
        for path in label_entries(replace(layout, problems=[], unread=[]), folder, videos):
            if is_shared(path, folder, videos):
                names += [case for case, _, _ in cases(path, folder)]
            else:
                names.append(CONTENT.sub("", stem(path)))
        add(names)
    return known[len(layout.videos) :]


def _measured(study: Study, video: Video, prediction: Path | None) -> Video:
    """An absent video with the clock, length and size of its labels."""
    if not isinstance(video, AbsentVideo):
        return video
    by_folder = {folder: label_table(study, video, folder) for folder in TIMELINES}
    tables = {folder: table for folder, table in by_folder.items() if table and table.rows}
    folder = study.labels["masks"].get(video)
    masks = numbered(folder, {".png"}) if folder else {}
    clocks = [unit_of(table, clock_of(table, video)) for table in tables.values()]
    counted = "time" if clocks and clocks[0] != "frames" else "frame"
    video = replace(video, counted=counted, first_mask=next(iter(masks.values()), None))
    lengths = [max(masks, default=0) + 1]
    for (name, table), clock in zip(tables.items(), clocks, strict=True):
        if video.fps or (clock == "frames") == (counted == "frame"):
            lengths.append(_length(table, video, TASKS[name]))
    if prediction and prediction.is_file():
        for name in list(tables.keys() & {"phases", "steps"}):
            with suppress(InputError):  # it may be of the other task; scoring will say
                lengths.append(_length(read_labels(prediction, name), video, TASKS[name]))
    if max(lengths) > MOST_FRAMES:
        raise InputError(f"The labels of '{video.name}' go on for {max(lengths):,} frames.")
    return replace(video, length=max(lengths))


def _length(table: Table, video: Video, label: str) -> int:
    spans, step = read_spans(table, video, label), float(video.time_of(np.array(1)))
    if spans.ends is None:
        return round(spans.starts.max(initial=0) / step) + 1
    return int(np.ceil(spans.ends.max(initial=0) / step - 1e-6))
