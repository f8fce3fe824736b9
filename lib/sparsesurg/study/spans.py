"""How long each row of a table holds, and which row is in force at a time."""

from dataclasses import dataclass

import numpy as np

from sparsesurg.study.clocks import read_times, unit_of, video_end
from sparsesurg.study.container import INSTANT
from sparsesurg.study.tables import Table, count, key
from sparsesurg.study.video import Video

UNLABELLED = -1
SHORTFALL = 120.0  # seconds by which a label for every moment may fall short of its video
MANY = 30  # rows at regular steps that nobody typed as a list of changes
OPENS, CLOSES = {"start", "begin", "on", "in"}, {"stop", "end", "off", "out"}
USUAL_RATES = (24, 25, 30, 50, 60)


@dataclass(frozen=True)
class Spans:
    """A table's rows in order of time. Rows that only give a moment have no `ends`."""

    table: Table
    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray | None
    clock: str  # the column that `starts` come from

    def covering(self, chosen: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Whether each time lies in any chosen row. A moment always holds until the next."""
        ends = self.ends
        if ends is None:
            ends = np.append(self.starts, np.inf)[self.starts.searchsorted(self.starts, "right")]
        kept, now = chosen[self.rows], times + INSTANT
        begun, over = (
            np.sort(edge[kept]).searchsorted(now, "right") for edge in (self.starts, ends)
        )
        return begun > over

    def join(self, values: np.ndarray, times: np.ndarray, fine_step: float = 5) -> np.ndarray:
        """For each time, the row of `values` that is in force. Rows that overlap must agree.

        A moment holds until the next, unless a regular sampling has rows missing.
        """
        rows, starts = self.rows, self.starts
        if self.ends is None:
            ends = _ends(starts, values[rows], fine_step)
        else:
            rows, starts, ends = (
                array[self.ends > self.starts] for array in (rows, self.starts, self.ends)
            )
        if not len(rows):
            return np.full((len(times), values.shape[1]), UNLABELLED)
        values, reach = values[rows], np.maximum.accumulate(ends)
        longest = np.maximum.accumulate(np.where(ends == reach, np.arange(len(rows)), 0))[:-1]
        overlaps = (reach[:-1] > starts[1:] + INSTANT) | (starts[:-1] == starts[1:])
        for i in np.flatnonzero(overlaps & (values[longest] != values[1:]).any(1))[:1]:
            line = self.table.lines[rows[longest[i]]]
            raise self.table.fault(rows[i + 1], f"it contradicts line {line}.")
        latest = starts.searchsorted(times + INSTANT, "right") - 1
        covered = (latest >= 0) & (times + INSTANT < reach[latest])
        return np.where(covered[:, None], values[latest], UNLABELLED)


def read_spans(table: Table, video: Video, label: str) -> Spans:
    """The times of a table's rows. `label` is the column that pairs a START with its STOP."""
    clock, ends = clock_of(table, video), None
    if "end" in table.header:
        starts, ends = read_times(table, video, clock, "end")
        if unit_of(table, "end") == "frames":  # a last frame counts, unless it starts another row
            last = np.array(table.column("end", count), int)
            ends = video.time_of(last + ~np.isin(ends, starts[ends > starts]))
    elif clock == "start" and "duration" in table.header:
        starts, lengths = read_times(table, video, "start", "duration")
        ends = starts + lengths
    else:
        (starts,) = read_times(table, video, clock)
    if ends is not None and (ends < starts).any():
        raise table.fault(int((ends < starts).argmax()), "it ends before it starts.")
    rows = np.argsort(starts, kind="stable")
    if ends is None and (status := status_column(table, label)):
        rows, stops = _paired(table, status, label, starts)
        return Spans(table, rows, starts[rows], starts[stops], clock)
    return Spans(table, rows, starts[rows], None if ends is None else ends[rows], clock)


def clock_of(table: Table, video: Video) -> str:
    """The column that says when a row starts."""
    if {"start", "end"} <= table.header.keys():
        return "start"
    order = ("time", "frame", "start") if video.clock == "time" else ("frame", "time", "start")
    return next(column for column in order if column in table.header)


def status_column(table: Table, label: str) -> str | None:
    """The column that says START or STOP, in a table with a row for each, as BORIS writes."""
    for column in table.header.keys() - {label, "frame", "time", "start", "end"}:
        words = table.words(column) - {"point"}
        plain = not words.isdisjoint({"start", "stop"})  # on and off might be a tool's marks
        paired = label in table.header and words & OPENS
        if words <= OPENS | CLOSES and words & CLOSES and (plain or paired):
            return column
    return None


def gives_ends(table: Table, label: str) -> bool:
    """Whether the rows are intervals, rather than moments."""
    closed = "end" in table.header or {"start", "duration"} <= table.header.keys()
    return closed or not table.rows or status_column(table, label) is not None


def without_points(table: Table) -> Table:
    """Without BORIS's point events, where they stand among lasting ones."""
    for column in table.header.keys() & {"status", "behaviortype"}:
        if table.words(column) > {"point"}:
            return table.select([i for i, r in enumerate(table.rows) if key(r[column]) != "point"])
    return table


def check_reach(
    spans: Spans, video: Video, labels: np.ndarray, to_the_end: bool = True, clicked: bool = False
) -> None:
    """Refuse labels that stop far short of the video's end, as those on another clock do."""
    end, table = video_end(video), spans.table
    if not video.whole or end == np.inf or not len(spans.rows):
        return
    if labels[spans.rows[-1]] == UNLABELLED:
        return
    times, by_frame = spans.starts, unit_of(table, spans.clock) == "frames"
    reach = times[-1] if spans.ends is None else spans.ends.max()
    cure = ""
    if spans.ends is None and len(times) >= MANY and not clicked:
        regular = np.ptp(np.percentile(np.diff(times), (10, 90))) < np.median(np.diff(times)) / 4
        counts_seconds = by_frame and abs(len(times) - end) < 3 and reach < end / 2
        if regular and (counts_seconds or (to_the_end and reach < end - SHORTFALL)):
            cure = "If the rows count seconds, name their column 'time'."
    if to_the_end and end > 5 * SHORTFALL and not by_frame:
        least, classes = (0.4, 3) if spans.ends is None else (0.8, 2)
        if len(np.unique(labels)) >= classes:
            cure = _other_clock(spans, video, least * end / max(reach, INSTANT), least) or cure
    if cure:
        rest = "If the rest is not annotated, end with a row whose label is empty."
        if clicked:
            rest = f"If they are right, name their column '{spans.clock} (s)'."
        problem = f"the labels stop at {reach:.0f} s, but '{video.name}' lasts {end:.0f} s."
        raise table.fault(spans.rows[-1], f"{problem} {cure} {rest}")


def _other_clock(spans: Spans, video: Video, slowest: float, least: float) -> str:
    """The cure, if a usual factor would stretch the labels over `least` to all of the video."""

    def fits(factor: float) -> bool:
        return slowest <= factor <= 1.02 * slowest / least

    cures = []
    if spans.starts[-1] < 1 and spans.starts.any():
        cures.append("If they are a spreadsheet's fractions of a day, format them as h:mm:ss.")
    if fits(60) and not unit_of(spans.table, spans.clock):
        cures.append("If they are h:mm or minutes, end their columns' names in (h:mm) or (min).")
    if video.rate is None and any(map(fits, USUAL_RATES)):
        cures.append("Give its fps in videos.csv: without that, it counts as 1.")
    return " ".join(cures)


def _paired(
    table: Table, status: str, label: str, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that start something, in order of time, and the rows that stop it."""
    opens = np.array([row[status].casefold() in OPENS for row in table.rows])
    running: dict[tuple[str, str], int] = {}
    stops: dict[int, int] = {}
    for row in np.lexsort((opens, times)).tolist():
        cells = table.rows[row]
        what = key(cells.get(label, "")), cells.get("subject", "")
        if cells[status].casefold() not in OPENS | CLOSES:
            raise table.fault(row, f"{table.header[status]} should be START or STOP.")
        if opens[row] and what in running:
            raise table.fault(running[what], "this starts again before it stops. Add its STOP.")
        if opens[row]:
            running[what] = row
        elif what in running:
            stops[running.pop(what)] = row
        else:
            raise table.fault(row, "this stops what has not started. Add its START.")
    for row in running.values():
        raise table.fault(row, "this never stops. Add its STOP.")
    rows = sorted(stops, key=lambda row: times[row])
    return np.array(rows, int), np.array([stops[row] for row in rows], int)


def _ends(starts: np.ndarray, values: np.ndarray, fine_step: float) -> np.ndarray:
    """Even rows are a sampling if they are many, mostly repeat, or lie within `fine_step`."""
    ends, steps = np.append(starts[1:], np.inf)[: len(starts)], np.diff(starts)
    repeats, steps = (values[1:] == values[:-1]).all(1)[steps > 0], steps[steps > 0]
    if not repeats.any():  # a list of changes
        return ends
    step = np.median(steps)
    sampled = len(starts) >= MANY or step <= fine_step or repeats.sum() > max(2, len(steps) / 2)
    if sampled and np.mean(np.abs(steps - step) < step / 4) >= 0.8:
        return np.where(ends - starts > 1.5 * step, starts + step, ends)
    if repeats[-1]:  # the last row marks where the labels stop
        ends[-1] = starts[-1] + steps.min()
    return ends
