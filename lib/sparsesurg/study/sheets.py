"""Tables of labels: their columns under any usual name, and one sheet for all the cases."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sparsesurg.errors import InputError, refuse
from sparsesurg.study.clocks import UNIT
from sparsesurg.study.filenames import VideoNames, same_case
from sparsesurg.study.listing import NUMBER, VIDEO
from sparsesurg.study.tables import BLANK, Columns, Synonyms, Table, read_table, read_tabs

START, END = "start|begin|from", "end|stop|to|until"
TIME = "time|timestamp|timecode|videotime|elapsed|elapsedtime"
CLOCKS = (
    ("frame", (rf"frame({NUMBER}|index|idx|s)",)),
    ("start", (rf"(time)?({START})({TIME})?{UNIT}", rf"frame({START})|firstframe")),
    ("end", (rf"(time)?({END})({TIME})?{UNIT}", rf"frame({END})|lastframe")),
    ("time", (rf"({TIME}){UNIT}", "t|secs?|seconds?|minutes?")),
    ("duration", (rf"(duration|length){UNIT}",)),
    ("video", (*VIDEO, rf"patient{NUMBER}")),
)
LABEL = ("label|prediction|predicted|pred", "behaviou?r|annotation|class|event|activity|gesture")
TASKS = {"phases": "phase", "timestamps": "phase", "steps": "step", "tools": "tool"}
NAMES = {
    "phase": (r"(surgical|predicted|pred)?phases?(name|label)?", "phaseid", *LABEL),
    "step": (r"(surgical|predicted|pred)?steps?(name|label)?", "stepid", *LABEL),
    "tool": (r"(tool|instrument)s?(name)?", "behaviou?r|label|annotation"),
}
OUTSIDE = r"(is)?(outof|outside(of)?)(the)?(body|patient)|outside|oob|extracorporeal|cameraout"
CLOCK_TIME = re.compile(r"\d+:\d\d")
NO_PHASE = re.compile(r"^(video|time|start|end)$|duration|length|total|date|note|comment")
MOMENTS = (("frame",), ("time",), ("start", "end"), ("start",))


def read_labels(path: Path, folder: str) -> Table:
    """One video's table, of the kind that this label folder holds."""
    layouts, synonyms = _columns(folder)
    return read_table(path, *layouts, synonyms=synonyms)


def is_sheet(path: Path, folder: str) -> bool:
    """Whether a table says whose its rows are: in a column, or by the names of its tabs."""
    tabs = _tabs(path, folder)
    return len(tabs) > 1 or "video" in tabs[0].header


def cases(path: Path, folder: str) -> list[tuple[str, Table, list[int]]]:
    """Each case as the sheet names it, its tab and its rows. An empty cell repeats the last."""
    listed = []
    for table in _tabs(path, folder):
        case = "" if "video" in table.header else table.tab
        for column in table.header.keys() & {"time", "start", "end"}:
            table.column(column, str)  # a thousands separator shows only beside the other rows
        rows: dict[str, list[int]] = {}
        for row, cells in enumerate(table.rows):
            if not (case := cells.get("video") or case):
                raise table.fault(row, "whose row is this? Name its video in a column 'video'.")
            if any(cell for column, cell in cells.items() if column != "video"):
                rows.setdefault(case, []).append(row)
        listed += [(case, table, numbers) for case, numbers in rows.items()]
    return listed


def split_sheet(path: Path, folder: str, videos: Iterable[str]) -> dict[str, Table]:
    """The rows of each video, by its name."""
    names, problems, spelt = VideoNames(videos), [], dict[str, str]()
    by_video: dict[str, tuple[Table, list[int]]] = {}
    for case, table, rows in cases(path, folder):
        try:
            first, earlier = by_video.setdefault(name := names.find(case), (table, []))
            if not same_case(spelt.setdefault(name, case), case):
                raise ValueError(f"and '{spelt[name]}' can't both be '{name}'. Name it in full.")
            if first is not table:
                raise ValueError(f"has rows in the tab '{first.tab}' too. Keep them in one.")
            earlier.extend(rows)
        except ValueError as error:
            problems.append(str(table.fault(rows[0], f"'{case}' {error}")))
    refuse(problems)
    return {name: table.select(sorted(rows)) for name, (table, rows) in by_video.items()}


def handover(rows: Table) -> str:
    """The comment by which a video's file says that it took over these rows of a sheet."""
    columns = [name for name in rows.header if name in (*dict(CLOCKS), *NAMES) and name != "video"]
    cells = sorted([row[name] for name in sorted(columns)] for row in rows.rows)
    digest = hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:12]
    return f"# Replaces this video's rows in the sheet for all cases ({digest})"


def outside_columns(table: Table) -> list[str]:
    """The columns that mark rows as out of the body."""
    return [column for column in table.header if re.fullmatch(OUTSIDE, column)]


def check_one_video(table: Table, video: str, videos: Iterable[str]) -> None:
    """Refuse a video's own table if it has rows of another video."""
    if len(named := table.words("video")) < 2:
        return
    names = VideoNames(videos)
    for case in sorted(named):
        try:
            other = names.find(case)
        except ValueError:
            continue
        if other != video:
            raise InputError(
                f"{table.path} has rows of '{other}' too. Remove them, or, if it is one sheet for "
                f"all cases, name it {table.path.parent.name}{table.path.suffix}."
            )


def _tabs(path: Path, folder: str) -> list[Table]:
    layouts, synonyms = _columns(folder)
    try:
        return read_tabs(path, *layouts, synonyms=synonyms)
    except InputError as error:
        if folder == "timestamps":
            with suppress(InputError):
                tabs = map(_unpivoted, read_tabs(path, ("video",), synonyms=CLOCKS))
                if filled := [table for table in tabs if table.rows]:
                    return filled
        raise error


def _unpivoted(table: Table) -> Table:
    """A row for each click, from a row for each case and a column of times for each phase."""
    clicks = Table(
        table.path, {name: name for name in ("video", "time", "phase")}, [], [], table.tab
    )
    phases = {
        column: name
        for column, name in table.header.items()
        if not NO_PHASE.search(column) and any(map(CLOCK_TIME.match, table.words(column)))
    }
    case = ""
    for cells, line in zip(table.rows, table.lines, strict=True):
        case = cells["video"] or case
        for column, name in phases.items():
            for time in re.split(r"\s*[;,]\s+|\s*\n\s*", cells[column]):
                if time.casefold() not in BLANK:
                    clicks.rows.append({"video": case, "time": time, "phase": name})
                    clicks.lines.append(line)
    return clicks if len(phases) > 1 else clicks.select([])


def _columns(folder: str) -> tuple[list[Columns], Synonyms]:
    if (task := TASKS.get(folder)) is None:
        return list(MOMENTS), (*CLOCKS, ("phase", NAMES["phase"]))
    label = () if task == "tool" else (task,)
    return [(*moment, *label) for moment in MOMENTS], (*CLOCKS, (task, NAMES[task]))
