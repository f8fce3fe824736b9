"""A table's column of times, as seconds into its video."""

import re
from functools import partial

import numpy as np

from sparsesurg.errors import InputError
from sparsesurg.study.tables import GROUPED, Table, count, key, seconds
from sparsesurg.study.video import Video

OVERRUN = 30.0  # seconds that labels may outlast their video before the two count as mismatched
UNITS = {
    "frames": r"frames?|framenumber",
    "ms": r"ms|msecs?|millis(econds)?",
    "minutes": r"min(ute)?s?",
    "hours": r"h|hours?",
    "h:mm": r"h+:m+",
    "seconds": r"s|secs?|seconds|(h+:)?m+(in)?:s+(ec)?([.,:;]\w+)?|ss\.msec",
}
SCALES = {"ms": 1e-3, "minutes": 60, "hours": 3600}
UNIT = rf"((in)?({'|'.join(UNITS.values())})|[(\[].*[)\]])?"  # as it may end a column's key
TIMECODE = re.compile(r"(\d+):([0-5]\d):([0-5]\d)([:;])(\d\d)")
TIMECODE_RATES = (25, 30, 50, 60)
HOURS_AND_MINUTES = re.compile(r"(\d+):([0-5]\d):00")  # what a spreadsheet makes of mm:ss
EXCEL_CURE = "Excel takes 12:30 for hours and minutes, so type 0:12:30 there."


def unit_of(table: Table, column: str) -> str:
    """The unit that a column's name gives, if any."""
    name = key(table.header[column])
    if "frame" in name:
        return "frames"
    lead = r"((time|stamp|code|start|begin|from|end|stop|to|until|duration|length|in)*|.*\W)"
    units = (unit for unit, form in UNITS.items() if re.fullmatch(rf"{lead}({form})[)\]]?", name))
    return "seconds" if re.search(r"m:ss", name) else next(units, "")


def video_end(video: Video) -> float:
    """The time of the last frame. An excerpt's labels may cover the whole of its source."""
    return np.inf if video.absent or (video.images and not video.whole) else video.times[-1]


def read_times(table: Table, video: Video, *columns: str) -> np.ndarray:
    """(columns, rows) of seconds. Times past the video's end are refused."""
    times = np.array([_column_times(table, video, column) for column in columns])
    if not times.size or times.max() <= video_end(video) + OVERRUN:
        return times
    cells = np.array([table.column(column, str) for column in columns])
    typed = np.vectorize(lambda cell: bool(HOURS_AND_MINUTES.fullmatch(cell)))(cells)
    if typed.any() and (meant := _as_typed(times, typed, video_end(video))) is not None:
        return meant
    latest = np.unravel_index(times.argmax(), times.shape)
    cure = "Check that both count frames at the same rate, and that the video is complete."
    if unit_of(table, columns[latest[0]]) != "frames":
        cure = "Count times from the start of the video, and check that it is complete."
    if typed[latest]:
        cure = f"{EXCEL_CURE} {cure}"
    raise table.fault(
        int(latest[1]),
        f"this label is at {times.max():.0f} s, but '{video.name}' ends at "
        f"{video.times[-1]:.0f} s. {cure}",
    )


def _as_typed(times: np.ndarray, typed: np.ndarray, end: float) -> np.ndarray | None:
    """The times with h:mm:00 read as mm:ss, if they can mean nothing else."""
    meant = np.where(typed, times / 60, times)
    fits = end / 10 < meant.max() <= end + OVERRUN
    time_of_day = np.ptp(times) <= end + OVERRUN and times.max() < 24 * 3600
    # 1:05:00 may have been typed in full, if others were, or if 1:05 would be out of order.
    in_full = (~typed & (times >= 3600)).any() | (meant < np.maximum.accumulate(meant, axis=1))
    doubtful = (typed & (times > 0) & (times <= end) & in_full).any()
    return meant if fits and not time_of_day and not doubtful else None


def _column_times(table: Table, video: Video, column: str) -> np.ndarray:
    unit = unit_of(table, column)
    if unit == "frames":
        if video.clock == "time":
            raise InputError(
                f"{table.path} counts frames, but the labels of '{video.name}' give times. "
                "Add the video, or its fps to videos.csv."
            )
        return video.time_of(np.array(table.column(column, count), int))
    if video.clock == "frame":
        raise InputError(
            f"{table.path} gives times, but '{video.name}' has only frame numbers. "
            "Add the source video's fps to videos.csv."
        )
    cells = table.words(column)
    _check_commas(table, column, cells)
    frames = [int(code[5]) for cell in cells if (code := TIMECODE.fullmatch(cell))]
    if unit in ("", "seconds") and not frames and not any(cell.endswith("m") for cell in cells):
        return np.array(table.column(column, seconds))
    rate = _timecode_rate(video, max(frames, default=0))
    return np.array(table.column(column, partial(_time, unit=unit, rate=rate)))


def _check_commas(table: Table, column: str, cells: set[str]) -> None:
    """Among whole numbers, 1,800 may be either a fraction or a thousand times that."""
    commas = {cell for cell in cells if "," in cell}
    if commas and all(map(GROUPED.fullmatch, commas)) and any(map(str.isdecimal, cells - {"0"})):
        row = next(i for i, row in enumerate(table.rows) if row[column] in commas)
        raise table.fault(
            row, f"'{table.rows[row][column]}' may have a thousands separator. Write it without."
        )


def _timecode_rate(video: Video, highest: int) -> float:
    """The video's rate, unless it was thinned out from a source whose rate must be inferred."""
    rate = video.fps or video.rate or 1
    if rate >= 20 or highest < round(rate) > 1:
        return rate
    return next((usual for usual in TIMECODE_RATES if highest < usual), TIMECODE_RATES[-1])


def _time(cell: str, unit: str, rate: float) -> float:
    """Seconds, from a cell in this unit or from a timecode at this rate.

    >>> _time("00:04:09:05", "", 25), _time("1:15", "h:mm", 25), _time("2,5", "minutes", 25)
    (249.2, 4500.0, 150.0)
    """
    if code := TIMECODE.fullmatch(cell):
        minutes, nominal = 60 * int(code[1]) + int(code[2]), round(rate)
        if int(code[5]) >= nominal:
            raise ValueError(
                f"counts more than the video's {nominal} frames a second. "
                "Give the timecode's rate as fps in videos.csv"
            )
        frame = (60 * minutes + int(code[3])) * nominal + int(code[5])
        ntsc = abs(rate * 1.001 - nominal) < 0.005  # its timecodes run slow, or else skip numbers
        if ntsc and code[4] == ";":
            frame -= nominal // 15 * (minutes - minutes // 10)
        return frame / (rate if ntsc else nominal)
    if shown := re.fullmatch(
        r"(\d\d?)(:\d\d:\d\d) ?([ap])m", cell, re.I
    ):  # Excel's way with 0:12:30
        cell = f"{int(shown[1]) % 12 + 12 * (shown[3].lower() == 'p')}{shown[2]}"
    if ":" not in cell:
        return seconds(cell) * SCALES.get(unit, 1)
    return seconds(f"{cell}:00" if unit in ("h:mm", "hours") and cell.count(":") == 1 else cell)
