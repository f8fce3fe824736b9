"""Labels in time: timelines, clicks and tool presence, joined to frames by number or time."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from sparsesurg.errors import InputError, noting, refuse, suggestion
from sparsesurg.study import tooltables
from sparsesurg.study.folder import Study
from sparsesurg.study.sheets import OUTSIDE, TASKS, check_one_video, outside_columns, read_labels
from sparsesurg.study.spans import (
    UNLABELLED,
    Spans,
    check_reach,
    gives_ends,
    read_spans,
    without_points,
)
from sparsesurg.study.tables import Table, key
from sparsesurg.study.video import Video

SOURCES = {"phase": ("phases", "timestamps"), "step": ("steps",), "tool": ("tools",)}


def label_table(study: Study, video: Video, folder: str) -> Table | None:
    """A video's rows of one kind of label, from its own file or from the sheet for all cases."""
    if (path := study.labels[folder].get(video)) is None:
        return None
    shared = study.sheets.get(folder, {}).get(video)
    if shared and shared.path == path:
        return without_points(shared)
    table = read_labels(path, folder)
    check_one_video(table, video.name, (other.name for other in study.videos))
    return without_points(table)


@cache
def class_names(study: Study, task: str) -> list[str]:
    """The phases, steps or tools: as study.yaml lists them, or else as the files meet them."""
    if declared := study.declared[task + "s"]:
        return list(declared.values())
    met: dict[str, str] = {}
    for folder in SOURCES[task]:
        for video in study.labels[folder]:
            if table := label_table(study, video, folder):
                for name in dict.fromkeys(_names_in(table, task)):
                    met.setdefault(key(name), name)
    return [name for name in met.values() if name]


def classifier(study: Study, task: str) -> Callable[[str], int]:
    """From a cell, which holds a class's name or its id in study.yaml, to the class's position."""
    names = class_names(study, task)
    positions = {str(i): n for n, i in enumerate(study.declared[task + "s"]) if i >= 0}
    positions |= {f"{i}.0": n for i, n in positions.items()}
    positions |= {key(name): n for n, name in enumerate(names)}

    def classify(cell: str) -> int:
        if key(cell) not in positions:
            ids = " To use ids, write 'id: name' entries there." if cell.isdecimal() else ""
            raise ValueError(f"is not a {task} in study.yaml.{ids} {suggestion(cell, names)}")
        return positions[key(cell)]

    return classify


def timeline(study: Study, video: Video, task: str, frames: np.ndarray) -> np.ndarray:
    """The phase or step of each frame, as a position in `class_names`, or UNLABELLED."""
    if (table := label_table(study, video, task + "s")) is None:
        return np.full(len(frames), UNLABELLED)
    spans, labels = _labelled(study, video, table, task)
    check_reach(spans, video, labels)
    return spans.join(labels[:, None], video.time_of(frames))[:, 0]


def timeline_in(
    path: Path, study: Study, video: Video, frames: np.ndarray, task: str = "phase"
) -> np.ndarray:
    """The same from a table outside the study: a draft, or any program's predictions."""
    if video.images and not video.fps:  # a run counted their numbers as seconds
        video = replace(video, fps=1)
    spans, labels = _labelled(study, video, without_points(read_labels(path, task + "s")), task)
    return spans.join(labels[:, None], video.time_of(frames))[:, 0]


def presence(study: Study, video: Video, frames: np.ndarray) -> np.ndarray:
    """(frames, tools): 1 where the tool is in view, 0 where it is not, or UNLABELLED."""
    if (table := label_table(study, video, "tools")) is None or not table.rows:
        return np.full((len(frames), len(class_names(study, "tool"))), UNLABELLED)
    declared, times = study.declared["tools"].values(), video.time_of(frames)
    listed = tooltables.lists_uses(table, declared)
    with _with_its_times(table, video, "tool"):
        presence = _used(study, table) if listed else _marked(study, table)
    spans = read_spans(table, video, "tool" if listed else "")
    check_reach(spans, video, presence.max(1, initial=UNLABELLED), to_the_end=False)
    if not listed and not tooltables.is_ticked(table, tooltables.tool_columns(table, declared)):
        return spans.join(presence, times, tooltables.FINE_STEP)
    return _gathered(spans, presence, times, listed)


def read_clicks(study: Study, video: Video) -> list[tuple[float, int]]:
    """The time and phase of each of a person's clicks. An interval counts as one at its middle."""
    if (table := label_table(study, video, "timestamps")) is None:
        return []
    with _with_its_times(table, video, "phase"):
        phases = np.array(table.column("phase", classifier(study, "phase")), int)
    spans = read_spans(table, video, "phase")
    if "frame" not in table.header:
        check_reach(spans, video, phases, clicked=True)
    times = spans.starts if spans.ends is None else (spans.starts + spans.ends) / 2
    return list(zip(times.tolist(), phases[spans.rows].tolist(), strict=True))


def clicks(study: Study, video: Video, frames: np.ndarray) -> np.ndarray:
    """A timeline that is UNLABELLED except on the frame nearest to each of a person's clicks."""
    clicked = np.full(len(frames), UNLABELLED)
    if not (made := read_clicks(study, video)):
        return clicked
    positions = video.nearest(np.array([time for time, _ in made]), frames)
    for position, (time, phase) in zip(positions, made, strict=True):
        if clicked[position] not in (UNLABELLED, phase):
            raise InputError(
                f"{study.labels['timestamps'][video]}: at {time:g} s, another phase is clicked on "
                "the same sampled frame. Move one, or raise sample_rate."
            )
        clicked[position] = phase
    return clicked


def out_of_body(study: Study, task: str = "phase") -> list[int]:
    """The positions in `class_names` of the classes that are outside the body, last first."""
    named = {key(name) for name in study.out_of_body}
    if named:
        known = [name for kind in ("phase", "step") for name in class_names(study, kind)]
        for name in study.out_of_body:
            if known and key(name) not in map(key, known):
                raise InputError(
                    f"{study.layout.file('study.yaml')}: out_of_body is not a phase or step. "
                    f"{suggestion(name, known)}"
                )
    names = enumerate(map(key, class_names(study, task)))
    return [n for n, name in names if name in named or re.fullmatch(OUTSIDE, name)][::-1]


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
    times, hidden = video.time_of(frames), np.zeros(len(frames), bool)
    for folder in ("phases", "steps", "tools", "out_of_body"):
        if table := label_table(study, video, folder):
            outside = _rows_outside(study, table, folder)
            if outside.any():
                spans = read_spans(table, video, TASKS.get(folder, "phase"))
                if folder == "out_of_body" and spans.ends is not None:  # an instant is a second
                    instant = spans.ends == spans.starts
                    spans = replace(spans, ends=spans.ends + instant)
                hidden |= spans.covering(outside, times)
    if (phases_outside := out_of_body(study)) and (clicks := sorted(read_clicks(study, video))):
        # With clicks alone, anything between such a click and its neighbours may be outside.
        clicked, phases = map(np.array, zip(*clicks, strict=True))
        unknown = timeline(study, video, "phase", frames) == UNLABELLED
        for side in (clicked.searchsorted(times, "right") - 1, clicked.searchsorted(times)):
            hidden |= unknown & np.isin(phases[side.clip(0, len(clicked) - 1)], phases_outside)
    return frames[~hidden]


def _rows_outside(study: Study, table: Table, folder: str) -> np.ndarray:
    """The rows that are outside the body: by their class, their folder, or a column of marks."""
    outside = np.zeros(len(table.rows), bool)
    flags = outside_columns(table)
    for column in flags:
        outside |= tooltables.read_marks(table, column) == 1
    if folder in ("phases", "steps") and (classes := out_of_body(study, task := TASKS[folder])):
        outside |= np.isin(table.optional(task, classifier(study, task), UNLABELLED), classes)
    if folder == "out_of_body" and not flags:
        outside[:] = True
        if not gives_ends(table, "phase"):
            raise InputError(f"{table.path} should have the columns 'start,end'. Add the ends.")
    return outside


def _names_in(table: Table, task: str) -> list[str]:
    if task != "tool":
        return table.optional(task, str, "")
    if tooltables.lists_uses(table, ()):
        return [name for names in tooltables.uses(table, ()) for name in names]
    return list(tooltables.tool_columns(table, ()).values())


def _labelled(study: Study, video: Video, table: Table, task: str) -> tuple[Spans, np.ndarray]:
    with _with_its_times(table, video, task):
        labels = np.array(table.optional(task, classifier(study, task), UNLABELLED), int)
    return read_spans(table, video, task), labels


def _marked(study: Study, table: Table) -> np.ndarray:
    """(rows, tools), from a column for each tool."""
    presence = np.full((len(table.rows), len(class_names(study, "tool"))), UNLABELLED)
    columns = tooltables.tool_columns(table, study.declared["tools"].values())
    if not columns and not outside_columns(table):
        raise InputError(
            f"{table.path} names no tool. Give each tool a column of 0 and 1, "
            "or name the tools in a column 'tool'."
        )
    ticked, problems = tooltables.is_ticked(table, columns), list[str]()
    for column, name in columns.items():
        with noting(problems):
            try:
                tool = classifier(study, "tool")(name)
            except ValueError as error:
                raise InputError(f"{table.path}: column '{name}' {error}") from error
            presence[:, tool] = tooltables.read_marks(table, column).clip(
                0 if ticked else UNLABELLED
            )
    refuse(problems)
    return presence


def _used(study: Study, table: Table) -> np.ndarray:
    """(rows, tools), from rows that name their tools."""
    presence = np.zeros((len(table.rows), len(class_names(study, "tool"))), int)
    classify = classifier(study, "tool")
    for row, names in enumerate(tooltables.uses(table, study.declared["tools"].values())):
        for name in names:
            try:
                presence[row, classify(name)] = 1
            except ValueError as error:
                raise table.fault(row, f"'{name}' {error}") from error
    return presence


def _gathered(spans: Spans, presence: np.ndarray, times: np.ndarray, listed: bool) -> np.ndarray:
    """Presence from rows that say only what is in view, and so add up where they overlap."""
    if spans.ends is None:
        moments, moment = np.unique(spans.starts, return_inverse=True)
        together = np.full((len(moments), presence.shape[1]), UNLABELLED)
        np.maximum.at(together, moment, presence[spans.rows])
        merged = replace(spans, rows=np.arange(len(moments)), starts=moments)
        return merged.join(together, times, tooltables.FINE_STEP)
    seen = np.zeros((len(times), presence.shape[1]), int)
    for tool, column in enumerate(presence.T):
        seen[:, tool] = spans.covering(column == 1, times)
    annotated = spans.covering(np.ones(len(presence), bool), times)
    if listed:  # a log of uses also speaks of the time between them
        annotated = times < spans.ends.max()
    return np.where(annotated[:, None] & (presence >= 0).any(0), seen, UNLABELLED)


@contextmanager
def _with_its_times(table: Table, video: Video, label: str) -> Iterator[None]:
    """A table with faulty labels has the faults of its times told too."""
    problems: list[str] = []
    with noting(problems):
        yield
    if problems:
        with noting(problems):
            read_spans(table, video, label)
    refuse(problems)
