"""Labels in time: timelines, clicks and tool presence, joined to frames by number or time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from sparsesurg.errors import InputError, noting, refuse, suggestion
from sparsesurg.study.container import INSTANT
from sparsesurg.study.folder import Study
from sparsesurg.study.tables import TRUTH, Table, count, key, read_table, seconds, truth
from sparsesurg.study.video import Video

UNLABELLED = -1
OVERRUN = 30.0  # seconds that labels may outlast their video before the two count as mismatched
SHORTFALL = 120.0  # and that a label for every moment may fall short of it
SOURCES = {"phase": ("phases", "timestamps"), "step": ("steps",)}


@cache
def class_names(study: Study, task: str) -> list[str]:
    """The phases, steps or tools: as study.yaml lists them, or else as the files meet them."""
    if declared := study.declared[task + "s"]:
        return list(declared.values())
    met: dict[str, str] = {}
    for folder in SOURCES.get(task, ("tools",)):
        for path in study.labels[folder].values():
            table = _table(path, task)
            for name in (
                _tools(study, table).values() if task == "tool" else table.optional(task, str, "")
            ):
                met.setdefault(key(name), name)
    return [name for name in met.values() if name]


def timeline(study: Study, video: Video, task: str, frames: np.ndarray) -> np.ndarray:
    """The phase or step of each frame, as a position in `class_names`, or UNLABELLED."""
    if (path := study.labels[task + "s"].get(video)) is None:
        return np.full(len(frames), UNLABELLED)
    return _timeline(path, study, video, task, frames)


def _timeline(path: Path, study: Study, video: Video, task: str, frames: np.ndarray) -> np.ndarray:
    table = _table(path, task)
    with _with_its_times(table, video):
        labels = np.array(table.optional(task, _classifier(study, task), UNLABELLED), int)
    _check_reach(table, video, labels)
    return _join(table, video, labels[:, None], frames)[:, 0]


def timeline_in(path: Path, study: Study, video: Video, frames: np.ndarray) -> np.ndarray:
    """The phases in a table from outside the study, such as a draft or a run's export."""
    if video.images and not video.fps:  # a run counted their numbers as seconds
        video = replace(video, fps=1)
    return _timeline(path, study, video, "phase", frames)


def presence(study: Study, video: Video, frames: np.ndarray) -> np.ndarray:
    """(frames, tools): 1 where the tool is in view, 0 where it is not, or UNLABELLED."""
    tools = class_names(study, "tool")
    if (path := study.labels["tools"].get(video)) is None:
        return np.full((len(frames), len(tools)), UNLABELLED)
    table = _table(path, "tool")
    marks = np.full((len(table.rows), len(tools)), UNLABELLED)
    problems: list[str] = []
    for column, name in _tools(study, table).items():
        with noting(problems):
            try:
                tool = _classifier(study, "tool")(name)
            except ValueError as error:
                raise InputError(f"{path}: column '{name}' {error}") from error
            marks[:, tool] = table.optional(column, lambda cell: int(truth(cell)), UNLABELLED)
    with _with_its_times(table, video):
        refuse(problems)
    _check_reach(table, video, marks.max(1, initial=UNLABELLED), to_the_end=False)
    return _join(table, video, marks, frames)


def read_clicks(study: Study, video: Video) -> list[tuple[float, int]]:
    """The time and phase of each of a person's clicks."""
    if (path := study.labels["timestamps"].get(video)) is None:
        return []
    table = read_table(path, ("time", "phase"), ("frame", "phase"))
    with _with_its_times(table, video):
        phases = table.column("phase", _classifier(study, "phase"))
    times = _moments(table, video)
    _check_overrun(table, video, times)
    return list(zip(times.tolist(), phases, strict=True))


def clicks(study: Study, video: Video, frames: np.ndarray) -> np.ndarray:
    """A timeline that is UNLABELLED except on the frame nearest to each of a person's clicks."""
    clicked = np.full(len(frames), UNLABELLED)
    for time, phase in read_clicks(study, video):
        position = video.nearest(np.array([time]), frames)[0]
        if clicked[position] not in (UNLABELLED, phase):
            raise InputError(
                f"{study.labels['timestamps'][video]}: at {time:g} s, another phase is clicked on "
                "the same sampled frame. Move one, or raise sample_rate."
            )
        clicked[position] = phase
    return clicked


def out_of_body(study: Study) -> list[int]:
    """The position of that phase in `class_names`, if the study has one."""
    outside = [key(name) == key(study.out_of_body or "") for name in class_names(study, "phase")]
    if study.out_of_body and outside and not any(outside):
        known = suggestion(study.out_of_body, class_names(study, "phase"))
        raise InputError(f"{study.root / 'study.yaml'}: out_of_body is not a phase. {known}")
    return np.flatnonzero(outside).tolist()


def without(labels: np.ndarray, phase: int, dense: bool) -> np.ndarray:
    """Drop a phase, and close up the others' numbers.

    In a `dense` timeline its frames join the phase before them, or at the start the one after.

    >>> without(np.array([1, 2, 1, 0, -1]), 1, dense=True)
    array([ 1,  1,  1,  0, -1])
    """
    kept = np.flatnonzero(labels != phase)
    if dense and len(kept):
        labels = labels[kept[(kept.searchsorted(np.arange(len(labels)), "right") - 1).clip(0)]]
    return np.where(labels == phase, UNLABELLED, labels - (labels > phase))


def in_body(study: Study, video: Video, frames: np.ndarray) -> np.ndarray:
    """The frames that may be shown: those labelled out of the body can show faces."""
    outside = out_of_body(study)
    hidden = np.isin(timeline(study, video, "phase", frames), outside)
    if outside and (marks := sorted(read_clicks(study, video))):
        # With clicks alone, anything between such a click and its neighbours may be outside.
        times, phases = map(np.array, zip(*marks, strict=True))
        now, unknown = video.time_of(frames), timeline(study, video, "phase", frames) < 0
        for side in (times.searchsorted(now, "right") - 1, times.searchsorted(now)):
            hidden |= unknown & np.isin(phases[side.clip(0, len(times) - 1)], outside)
    if path := study.labels["out_of_body"].get(video):
        table = read_table(path, ("start", "end"))
        hidden |= _join(table, video, np.ones((len(table.rows), 1), int), frames)[:, 0] > 0
    return frames[~hidden]


def _table(path: Path, task: str) -> Table:
    label = () if task == "tool" else (task,)
    return read_table(path, ("frame", *label), ("time", *label), ("start", "end", *label))


def _tools(study: Study, table: Table) -> dict[str, str]:
    """The columns that are tools. One that holds only words is somebody's notes."""
    listed = {key(tool) for tool in study.declared["tools"].values()}

    def notes(column: str) -> bool:
        cells = {cell.casefold() for cell in set(table.optional(column, str, ""))} - {""}
        return bool(cells) and all(c not in TRUTH and c[0].isalpha() for c in cells)

    return {
        column: name
        for column, name in table.header.items()
        if column not in ("frame", "time", "start", "end", "video", "notes", "comment")
        if column in listed or not notes(column)
    }


def _classifier(study: Study, task: str) -> Callable[[str], int]:
    """From a cell, which holds a class's name or its id in study.yaml, to the class's position."""
    names = class_names(study, task)
    positions = {str(i): n for n, i in enumerate(study.declared[task + "s"]) if i >= 0}
    positions |= {key(name): n for n, name in enumerate(names)}

    @cache
    def classify(cell: str) -> int:
        if (cell.startswith("-") and key(cell).isdecimal()) or key(cell) not in positions:
            ids = " To use ids, write 'id: name' entries there." if cell.isdecimal() else ""
            raise ValueError(f"is not a {task} in study.yaml.{ids} {suggestion(cell, names)}")
        return positions[key(cell)]

    return classify


def _times(table: Table, video: Video, column: str) -> np.ndarray:
    if video.images and not video.fps:
        raise InputError(
            f"{table.path} gives times, but the images of '{video.name}' have only frame numbers. "
            "Add the source video's fps to videos.csv."
        )
    return np.array(table.column(column, seconds))


def _moments(table: Table, video: Video) -> np.ndarray:
    if "frame" in table.header:
        return video.time_of(np.array(table.column("frame", count), int))
    return _times(table, video, "time")


def _check_overrun(table: Table, video: Video, times: np.ndarray) -> None:
    excerpt = video.images and not video.whole  # its labels may cover the whole source video
    if not excerpt and len(times) and times.max() > video.times[-1] + OVERRUN:
        raise table.fault(
            int(times.argmax()),
            f"this label is at {times.max():.0f} s, but '{video.name}' ends at "
            f"{video.times[-1]:.0f} s. Check that both count frames at the same rate, "
            "and that the video is complete.",
        )


def _check_reach(table: Table, video: Video, labels: np.ndarray, to_the_end: bool = True) -> None:
    """Refuse a row for every frame or second that stops far short of the video's end."""
    if not video.whole or len(labels) < 30 or labels[-1] == UNLABELLED or "start" in table.header:
        return
    times, end = np.sort(_moments(table, video)), video.times[-1]
    regular = np.ptp(np.percentile(np.diff(times), (10, 90))) < np.median(np.diff(times)) / 4
    counts_seconds = "frame" in table.header and abs(len(times) - end) < 3 and times[-1] < end / 2
    if regular and (counts_seconds or (to_the_end and times[-1] < end - SHORTFALL)):
        raise table.fault(
            -1,
            f"the labels stop at {times[-1]:.0f} s, but '{video.name}' lasts {end:.0f} s. If the "
            "rows count seconds, name their column 'time'. If the rest is not annotated, end "
            "with a row whose label is empty.",
        )


@contextmanager
def _with_its_times(table: Table, video: Video) -> Iterator[None]:
    """A table with faulty labels has the faults of its times told too."""
    problems: list[str] = []
    with noting(problems):
        yield
    if problems:
        with noting(problems):
            _join(table, video, np.zeros((len(table.rows), 1), int), video.frames[:0])
    refuse(problems)


def _join(table: Table, video: Video, values: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """For each frame, the row of `values` that is in force at its time."""
    if not table.rows:
        return np.full((len(frames), values.shape[1]), UNLABELLED)
    intervals = {"start", "end"} <= table.header.keys()
    starts = _times(table, video, "start") if intervals else _moments(table, video)
    rows = np.argsort(starts, kind="stable")
    if intervals:
        ends = _times(table, video, "end")
        if (ends < starts).any():
            raise table.fault(int((ends < starts).argmax()), "it ends before it starts.")
        rows = rows[ends[rows] > starts[rows]]
        ends = ends[rows]
    else:
        ends = _ends(starts[rows], values[rows])
    _check_overrun(table, video, _times(table, video, "end") if intervals else starts)
    starts, values = starts[rows], values[rows]
    overlaps = (ends[:-1] > starts[1:] + INSTANT) | (starts[:-1] == starts[1:])
    for i in np.flatnonzero(overlaps):
        if (values[i] != values[i + 1]).any():
            raise table.fault(rows[i + 1], f"it contradicts line {table.lines[rows[i]]}.")
        ends[i + 1] = max(ends[i], ends[i + 1])
    times = video.time_of(frames) + INSTANT
    latest = np.searchsorted(starts, times, side="right") - 1
    covered = (latest >= 0) & (times < np.append(ends, 0)[latest])
    padded = np.pad(values, ((0, 1), (0, 0)), constant_values=UNLABELLED)
    return padded.take(np.where(covered, latest, -1), 0)


def _ends(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How long rows hold: until the next, unless a regular sampling has rows missing."""
    ends = np.append(starts[1:], np.inf)
    steps = np.diff(starts)
    repeats = (values[1:] == values[:-1]).all(1)[steps > 0]
    if not repeats.any():  # a list of changes
        return ends
    step = np.median(steps[steps > 0])
    if np.mean(np.abs(steps[steps > 0] - step) < step / 4) >= 0.8:
        return np.where(ends - starts > 1.5 * step, starts + step, ends)
    if repeats[-1]:  # the last row marks where the labels stop
        ends[-1] = starts[-1] + steps[steps > 0].min()
    return ends
