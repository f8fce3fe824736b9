"""Writing files, so that none is ever partial and none runs in a spreadsheet."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

FORMULA = re.compile(r"^(?='*[=+\-@])")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary name that becomes `path` once it is completely written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save(path: Path, content: bytes | str) -> None:
    """Write something that can't be computed again, and wait until it is on the disk."""
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def csv_text(table: Any, sep: str = ",") -> str:
    """A DataFrame without its index. Text that looks like a formula gets a ' in front."""

    def inert(cell: object) -> object:
        return FORMULA.sub("'", cell) if isinstance(cell, str) else cell

    words = table.select_dtypes(exclude=["number", "bool"])
    changes = {
        cell: inert(cell)
        for name in words
        for cell in words[name].unique()
        if isinstance(cell, str)
    }
    changes = {cell: safe for cell, safe in changes.items() if cell != safe}
    return (
        (table.replace(changes) if changes else table)
        .rename(columns=inert)
        .to_csv(sep=sep, index=False)
    )
