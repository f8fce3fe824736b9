"""Tables of tool presence: a column for each tool, or a row for each use."""

import re
from collections.abc import Collection

import numpy as np

from sparsesurg.errors import InputError
from sparsesurg.study.sheets import CLOCKS, OUTSIDE
from sparsesurg.study.spans import UNLABELLED
from sparsesurg.study.tables import BLANK, TRUTH, Table, key, truth

TICKS = {"x", "×", "✓", "✔", "☑", "+"}
NOT_TOOLS = {*dict(CLOCKS), "notes", "note", "comment", "comments"}
FINE_STEP = 30  # seconds; tools come and go, so that even a few samples need not repeat


def lists_uses(table: Table, declared: Collection[str]) -> bool:
    """Whether the rows name their tools."""
    if "tool" not in table.header or not is_prose(table, "tool"):
        return False
    if any(key(tool) in table.header for tool in declared):
        return False
    marked = tool_columns(table, declared)
    if flags := table.header.keys() & {"present", "presence", "visible", "value", "inview"}:
        raise InputError(
            f"{table.path} has both a column of tools and '{table.header[flags.pop()]}'. "
            "Give each tool a column of 0 and 1, or list only the uses."
        )
    return (
        "behaviortype" in table.header
        or "status" in table.header
        or not any(
            table.words(column) and table.words(column) <= TRUTH.keys() | TICKS for column in marked
        )
    )


def uses(table: Table, declared: Collection[str]) -> list[list[str]]:
    """The tools that each row names."""
    whole = {key(tool) for tool in declared}

    def tools(cell: str) -> list[str]:
        names = [cell] if key(cell) in whole else re.split(r"[,;+|]", cell)
        return [name.strip() for name in names if key(name) not in {"none", "notool", *BLANK}]

    return table.column("tool", tools)


def tool_columns(table: Table, declared: Collection[str]) -> dict[str, str]:
    """The columns that are tools. One that holds only words is somebody's notes."""
    listed = {key(tool) for tool in declared}
    return {
        column: name
        for column, name in table.header.items()
        if key(name) in listed
        or not (column in NOT_TOOLS or re.fullmatch(OUTSIDE, column) or is_prose(table, column))
    }


def is_ticked(table: Table, columns: Collection[str]) -> bool:
    """Whether a mark means "in view" and an empty cell "not in view", as on a paper form."""
    words = set().union(*map(table.words, columns))
    if {"x", "×"} & words and (TICKS - {"x", "×"}) & words:
        raise InputError(f"{table.path} has both ticks and crosses. Write 1 and 0 instead.")
    return bool(words) and words <= TICKS


def read_marks(table: Table, column: str) -> np.ndarray:
    """A column as 1, 0 or UNLABELLED."""
    crosses_out = any(TRUTH.get(word) for word in table.words(column))  # x may then mean "no"

    def mark(cell: str) -> int:
        return 1 if cell.casefold() in TICKS and not crosses_out else int(truth(cell))

    return np.array(table.optional(column, mark, UNLABELLED), int)


def is_prose(table: Table, column: str) -> bool:
    """Whether a column holds only words, and no marks."""
    words = table.words(column)
    return bool(words) and all(w not in TRUTH and w not in TICKS and w[0].isalpha() for w in words)
