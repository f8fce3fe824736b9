"""The one reader of tables, however they were saved or typed."""

import csv
import hashlib
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

from sparsesurg.errors import InputError, refuse
from sparsesurg.files import FORMULA
from sparsesurg.limits import weigh

T = TypeVar("T")
TABLES = {".csv", ".tsv", ".txt", ".xlsx"}
BLANK = {"", "-", "na", "n/a", "nan", "null", "#n/a"}
GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
DECIMAL = re.compile(r"\d+([.,])(\d\d?|\d{4,})")  # which can't be that
MOST_FAULTS = 20  # that are listed for one column
TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def key(name: str) -> str:
    """A name without the case, spacing and Unicode form that people vary."""
    return re.sub(r"[\s_\-]+", "", unicodedata.normalize("NFKC", name).casefold())


def read_text(path: Path) -> str:
    """A user's text file."""
    with _readable(path):
        return path.read_text(encoding="utf-8-sig")


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        weigh(path)
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from error


def number(cell: str) -> float:
    """A number from 0 upwards, with a decimal point or comma."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError("is not a number from 0 upwards")
    return value


def count(cell: str) -> int:
    """A frame number. Digits may be grouped where that can't be a fraction."""
    if cell.isdecimal() and len(cell) < 16:
        return int(cell)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]000", cell):
        raise ValueError("may have a thousands separator or decimals; write the digits alone")
    if re.fullmatch(r"[1-9]\d{0,2}([.,'\s]\d{3})+", cell):
        cell = re.sub(r"\D", "", cell)
    if not number(cell).is_integer() or number(cell) > 1e15:
        raise ValueError("is not a whole frame number")
    return int(number(cell))


def seconds(cell: str) -> float:
    """A time written as seconds, `mm:ss` or `hh:mm:ss`."""
    if cell.isdecimal() and len(cell) < 16:
        return float(cell)
    if not re.fullmatch(r"(\d+:){1,2}[0-5]?\d([.,]\d+)?|\+?[\d.,]+(e[+-]?\d+)?", cell, re.I):
        raise ValueError("is not a time: write seconds, mm:ss or hh:mm:ss")
    return sum(number(part) * 60**i for i, part in enumerate(reversed(cell.split(":"))))


def truth(cell: str) -> bool:
    """1 or 0, true or false, yes or no."""
    word = re.sub(r"[.,]0+$", "", cell.casefold())
    if word not in TRUTH:
        raise ValueError("should be 1 or 0 (or true or false)")
    return TRUTH[word]


@dataclass(frozen=True)
class Table:
    """The cells below a header. Columns go by `key`; rows remember their line in the file."""

    path: Path
    header: dict[str, str]  # each column's key, and its name as written
    rows: list[dict[str, str]]
    lines: list[int]
    _parsed: dict[tuple[str, Callable], list] = field(default_factory=dict, repr=False)

    def column(self, name: str, parse: Callable[[str], T]) -> list[T]:
        """A column in which every cell must parse."""
        if parse not in (count, seconds):  # times are slow to parse, and are often asked for again
            return self._parse(name, parse)
        if (name, parse) not in self._parsed:
            self._parsed[name, parse] = self._parse(name, parse)
        return self._parsed[name, parse]

    def optional(self, name: str, parse: Callable[[str], T], blank: T) -> list[T]:
        """A column whose cells may be blank, and which may itself be missing."""
        return self._parse(name, lambda cell: blank if cell.casefold() in BLANK else parse(cell))

    def fault(self, row: int, problem: str) -> InputError:
        """An error that points at a row."""
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")

    def _parse(self, name: str, parse: Callable[[str], T]) -> list[T]:
        """Each different cell is parsed once, and each faulty one is told once."""
        cells, values, faults = [row.get(name, "") for row in self.rows], {}, list[str]()
        marks = {found[1] for cell in set(cells) if (found := DECIMAL.fullmatch(cell))}
        for cell in dict.fromkeys(cells):
            try:
                if marks and (found := GROUPED.fullmatch(cell)) and found[1] not in marks:
                    raise ValueError("may have a thousands separator; write the digits alone")
                values[cell] = parse(cell)
            except ValueError as error:
                if len(faults) == MOST_FAULTS:
                    faults.append(f"{self.path}: more rows have faults like these.")
                    break
                said = f"{self.header[name]} '{' '.join(cell.split())}' {error}"
                faults.append(str(self.fault(cells.index(cell), said)))
        refuse(faults)
        return [values[cell] for cell in cells]


def read_table(path: Path, *layouts: tuple[str, ...]) -> Table:
    """Read from the first row that has all the columns of one of `layouts`."""
    with _readable(path):
        return _read_table(path, layouts, hashlib.sha256(path.read_bytes()).digest())


@lru_cache(8)
def _read_table(path: Path, layouts: tuple[tuple[str, ...], ...], _content: bytes) -> Table:
    for grid in _grids(path):
        lines = enumerate(map(_plain, grid), start=1)
        try:
            for _, cells in islice(lines, 1000):
                if any({_column(cell) for cell in cells} >= set(layout) for layout in layouts):
                    return _table(path, cells, lines)
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}). Look for an open quote.") from error
    wanted = " or ".join(f"'{','.join(layout)}'" for layout in layouts)
    raise InputError(f"{path} has no header row with the columns {wanted}. Add one.")


def _plain(row: list[str]) -> list[str]:
    """Without stray spaces, or the ' that keeps a spreadsheet from seeing a formula."""
    cells = list(map(str.strip, row))
    if "'" not in "".join(cells):
        return cells
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]


def _column(name: str) -> str:
    return key(re.sub(r"[(\[](s|sec|seconds)[)\]]$", "", name, flags=re.I))


def _grids(path: Path) -> Iterator[Iterable[list[str]]]:
    """The ways to see a file as rows of cells: each sheet, or each delimiter."""
    if path.suffix.lower() == ".xlsx":
        from zipfile import BadZipFile, ZipFile

        import openpyxl

        try:
            with ZipFile(path) as archive:
                weigh(path, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(path, data_only=True)
        except (BadZipFile, KeyError) as error:
            raise InputError(f"{path} is not a readable workbook. Save it again.") from error
        for sheet in book:
            yield (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
    else:
        text = read_text(path)
        for delimiter in ",;\t|":
            yield csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _table(path: Path, names: list[str], lines: Iterator[tuple[int, list[str]]]) -> Table:
    columns = [_column(name) for name in names]
    if twice := [n for n, c in zip(names, columns, strict=True) if c and columns.count(c) > 1]:
        raise InputError(f"{path} has two columns named '{twice[0]}'. Remove one.")
    table = Table(path, {c: n for c, n in zip(columns, names, strict=True) if c}, [], [])
    for line, cells in lines:
        if not any(cells) or cells == names or cells[0].startswith("# "):
            continue
        table.lines.append(line)
        table.rows.append(dict(zip(columns, cells + [""] * len(columns), strict=False)))
        if any(cells[len(columns) :]):
            raise table.fault(-1, "more cells than the header has. Quote cells with a comma.")
    return table
