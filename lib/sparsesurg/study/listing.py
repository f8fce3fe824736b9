"""videos.csv: each video's patient, split and rate."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from sparsesurg.errors import InputError
from sparsesurg.study.filenames import VideoNames
from sparsesurg.study.layout import SPLITS, Layout, ending
from sparsesurg.study.tables import TABLES, Table, key, number, read_table, truth
from sparsesurg.study.video import Video

NUMBER = r"(id|no\.?|nr\.?|number|num|#)?"
VIDEO = (
    rf"video(name|file|filename|path|{NUMBER})",
    r"(media)?file(name|path)?|recording",
    rf"(case|operation|surgery|observation)(name|{NUMBER})",
)
SPLIT_FILE = re.compile(r"(data)?splits?|(test|val)(set|list|videos|cases)?")
SYNONYMS = (
    ("video", (*VIDEO, "name|id|clip")),
    ("patient", (rf"(patient|pat|subject|participant){NUMBER}|pid",)),
    ("split", (r"(data)?(split|subset|partition)s?",)),
    ("fps", (r"(frame|sample|sampling)?rate(\(.*\))?|framespersecond|.*fps\)?|hz",)),
)


def read_listing(path: Path) -> Table:
    """The table. A column that holds only the names of splits is the split, whatever its name."""
    table = read_table(path, ("video",), synonyms=SYNONYMS)
    if "split" not in table.header and (columns := split_columns(table)):
        if len(columns) > 1:
            first, second = (table.header[column] for column in columns[:2])
            raise InputError(f"{path}: rename either '{first}' or '{second}' to 'split'.")
        table = read_table(
            path, ("video",), synonyms=(*SYNONYMS, ("split", (re.escape(columns[0]),)))
        )
    others = table.header.keys() - {"video", "patient", "whole", "split", "fps"}
    for meant in sorted({"patient", "whole", "split"} - table.header.keys()):  # a slip could leak
        slips = get_close_matches(meant, others, cutoff=0.75)
        if meant == "split":
            slips += [name for name in others if re.sub("^is|set$|[?]", "", name) in SPLITS]
        if slips:
            values = ", with train, val or test in it" if meant == "split" else ""
            raise InputError(
                f"{path}: rename the column '{table.header[slips[0]]}' to '{meant}'{values}."
            )
    return table


def split_columns(table: Table) -> list[str]:
    """The columns that hold some videos out."""

    def holds_out(column: str) -> bool:
        splits = [SPLITS.get(key(word).removesuffix("set")) for word in table.words(column)]
        return splits.count(None) <= len(splits) / 2 and not {"val", "test"}.isdisjoint(splits)

    return [column for column in table.header if column != "video" and holds_out(column)]


def split_of(cell: str) -> str:
    """train, val or test, however it is spelt."""
    if (word := key(cell).removesuffix("set")) not in SPLITS:
        raise ValueError("should be train, val or test")
    return SPLITS[word]


def describe(videos: Sequence[Video], path: Path, problems: list[str]) -> list[Video]:
    """The videos, with what the table says of them."""
    table, by_name = read_listing(path), {video.name: video for video in videos}
    names, listed = VideoNames(by_name), dict[str, Video]()
    rows = zip(
        table.column("video", str),
        table.optional("patient", str, ""),
        table.optional("fps", number, 0.0),
        table.optional("whole", truth, True),
        table.optional("split", split_of, "train"),
        strict=True,
    )
    for row, (cell, patient, fps, whole, split) in enumerate(rows):
        try:
            name = names.find(cell)
        except ValueError as error:
            problems.append(str(table.fault(row, f"'{cell}' {error}")))
            continue
        cells = table.rows[row]
        columns = {key(written): cells[column] for column, written in table.header.items()} | cells
        video = replace(by_name[name], patient=patient or name, fps=fps or None, whole=whole)
        video = replace(video, split=split, columns=columns)
        if listed.setdefault(name, video) != video:
            raise table.fault(row, f"'{cell}' is listed twice, differently. Remove one row.")
    firsts: dict[str, Video] = {}
    described = []
    for video in (by_name | listed).values():
        first = firsts.setdefault(key(video.patient), video)
        if first.split != video.split:
            problems.append(
                f"{path}: patient '{video.patient}' is in both {first.split} ({first.name}) "
                f"and {video.split} ({video.name}). Give all of a patient's videos one split."
            )
        described.append(replace(video, patient=first.patient))
    return described


def check_unread(layout: Layout, videos: Sequence[Video]) -> None:
    """Refuse a split that is kept under another name, while every video would be trained on."""
    if any(video.split != "train" for video in videos):
        return
    for path in (path for path in layout.unread if ending(path) in TABLES):
        holds_split = bool(SPLIT_FILE.fullmatch(key(path.stem)))
        with suppress(InputError):
            holds_split = holds_split or bool(split_columns(read_listing(path)))
        if holds_split:
            raise InputError(
                f"{path} seems to give a split, but is not read. "
                f"Give it in {layout.file('videos.csv')}, in the columns 'video' and 'split'."
            )
