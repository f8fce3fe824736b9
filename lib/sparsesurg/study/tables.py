"""The one reader of tables, however they were saved or typed."""

import csv
import hashlib
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from sparsesurg.errors import MISREAD, InputError, refuse
from sparsesurg.files import FORMULA
from sparsesurg.limits import weigh

TABLES = {".csv", ".tsv", ".txt", ".xlsx"}
OTHER_TABLES = {".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".gsheet", ".parquet"}  # not read
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
BLANK = {"", "-", "na", "n/a", "nan", "null", "#n/a"}
GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
DECIMAL = re.compile(r"\d+([.,])(\d\d?|\d{4,})")  # which can't be that
SMALL = 2**16  # bytes of a table that takes up about a megabyte once it is read
MOST_FAULTS = 20  # that are listed for one column
YES = ("1", "true", "yes", "y", "present", "wahr", "vrai", "verdadero", "ja", "oui", "sí")
NO = ("0", "false", "no", "n", "absent", "falsch", "faux", "falso", "nein", "non")
TRUTH = dict.fromkeys(YES, True) | dict.fromkeys(NO, False)

Columns = tuple[str, ...]  # the columns that a header must have
Synonyms = tuple[tuple[str, Columns], ...]  # a column, and patterns for its other names, best first


@lru_cache(4096)
def key(name: str) -> str:
    """A name without the case, spacing, full stop and Unicode form that people vary.

    A separator counts where it parts two numbers, and a hyphen where it is a sign.

    >>> key("Specimen_Bag"), key("Step 1_1"), key("Step 11"), key("-1")
    ('specimenbag', 'step1-1', 'step11', '-1')
    """
    plain = re.sub(r"[\u2010-\u2015]", "-", unicodedata.normalize("NFKC", name).casefold().strip())
    parted = re.sub(r"(?<=\d)[\s_-]+(?=\d)|^-|-$", "\0", plain)
    return re.sub(r"[\s_-]+|(?<=\w)\.$", "", parted).replace("\0", "-")


def read_text(path: Path) -> str:
    """A user's text file, in UTF-8 or as Windows programs save it."""
    with _readable(path):
        readings = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS, threshold=math.inf)
    if not readings:
        raise InputError(f"{path} is not text in a known encoding. Save it again as UTF-8.")
    return min(map(str, readings), key=len)  # UTF-8 taken for cp1252 has more letters


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        weigh(path)
        yield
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
        raise ValueError("should be 1 or 0 (or yes or no, true or false)")
    return TRUTH[word]


@dataclass(frozen=True)
class Table:
    """The cells below a header. Columns go by `key`; rows remember their line in the file."""

    path: Path
    header: dict[str, str]  # each column's key, and its name as written
    rows: list[dict[str, str]]
    lines: list[int]
    tab: str = ""  # of a workbook
    _parsed: dict[tuple[str, Callable], list] = field(default_factory=dict, repr=False)

    def column[T](self, name: str, parse: Callable[[str], T]) -> list[T]:
        """A column in which every cell must parse."""
        if parse not in (count, seconds):  # times are slow to parse, and are often asked for again
            return self._parse(name, parse)
        if (name, parse) not in self._parsed:
            self._parsed[name, parse] = self._parse(name, parse)
        return self._parsed[name, parse]

    def words(self, name: str) -> set[str]:
        """The different things that a column says, in lower case."""
        if (name, str.casefold) not in self._parsed:
            cells = {row.get(name, "") for row in self.rows}
            self._parsed[name, str.casefold] = list(map(str.casefold, cells))
        return set(self._parsed[name, str.casefold]) - BLANK

    def select(self, rows: Sequence[int]) -> Table:
        """A table of some of the rows."""
        lines = [self.lines[i] for i in rows]
        return replace(self, rows=[self.rows[i] for i in rows], lines=lines, _parsed={})

    def optional[T](self, name: str, parse: Callable[[str], T], blank: T) -> list[T]:
        """A column whose cells may be blank, and which may itself be missing."""
        return self._parse(name, lambda cell: blank if cell.casefold() in BLANK else parse(cell))

    def fault(self, row: int, problem: str) -> InputError:
        """An error that points at a row."""
        tab = f", tab '{self.tab}'" if self.tab else ""
        return InputError(f"{self.path}{tab}, line {self.lines[row]}: {problem}")

    def _parse[T](self, name: str, parse: Callable[[str], T]) -> list[T]:
        """Each different cell is parsed once, and each faulty one is told once."""
        cells, values, faults = [row.get(name, "") for row in self.rows], {}, list[str]()
        separators = {match[1] for match in filter(None, map(DECIMAL.fullmatch, set(cells)))}
        for cell in dict.fromkeys(cells):
            try:
                if separators and (match := GROUPED.fullmatch(cell)) and match[1] not in separators:
                    raise ValueError("may have a thousands separator; write the digits alone")
                values[cell] = parse(cell)
            except ValueError as error:
                if len(faults) == MOST_FAULTS:
                    faults.append(f"{self.path}: more rows have faults like these.")
                    break
                problem = f"{self.header[name]} '{' '.join(cell.split())}' {error}"
                faults.append(str(self.fault(cells.index(cell), problem)))
        refuse(faults)
        return [values[cell] for cell in cells]


def read_table(path: Path, *layouts: Columns, synonyms: Synonyms = ()) -> Table:
    """Read from the first row that has all the columns of one of `layouts`."""
    tables = read_tabs(path, *layouts, synonyms=synonyms)
    first, *others = [table for table in tables if table.rows] or tables[:1]
    if different := [table.tab for table in others if table.rows != first.rows]:
        raise InputError(
            f"{path} has a table in both '{first.tab}' and '{different[0]}'. Keep one of the tabs."
        )
    return first


def read_tabs(path: Path, *layouts: Columns, synonyms: Synonyms = ()) -> list[Table]:
    """The table in each tab of a workbook that has one, or the one table of a text file."""
    with _readable(path):
        content = path.read_bytes()
        read = _read_small if len(content) < SMALL and path.suffix != ".xlsx" else _read_large
        return read(path, layouts, synonyms, hashlib.sha256(content).digest())


def _read_tabs(
    path: Path, layouts: tuple[Columns, ...], synonyms: Synonyms, _content: bytes
) -> list[Table]:
    tables = []
    for tab, grid in _grids(path):
        lines = enumerate(map(_plain, grid), start=1)
        try:
            for _, cells in islice(lines, 1000):
                if all(cell[:1].isdecimal() for cell in cells):
                    continue
                columns = _columns(cells, dict(synonyms))
                if any(set(columns) >= set(layout) for layout in layouts):
                    tables.append(_table(path, tab, cells, columns, lines))
                    break
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}). Look for an open quote.") from error
        if tables and not tab:
            break
    if not tables:
        wanted = " or ".join(f"'{','.join(layout)}'" for layout in layouts[:3])
        raise InputError(f"{path} has no header row with the columns {wanted}. Add one.")
    return tables


# Checking a study goes through all its tables four times.
_read_small, _read_large = lru_cache(200)(_read_tabs), lru_cache(8)(_read_tabs)


def _plain(row: list[str]) -> list[str]:
    """Without stray spaces, or the ' that keeps a spreadsheet from seeing a formula."""
    cells = list(map(str.strip, row))
    if "'" not in "".join(cells):
        return cells
    return [cell[1:] if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells]


def _columns(names: list[str], synonyms: Mapping[str, Columns]) -> list[str]:
    """The keys of a header's names. A missing column is taken by its best synonym, if just one."""
    columns = [key(re.sub(r"[(\[](s|sec|seconds)[)\]]$", "", name, flags=re.I)) for name in names]
    for wanted, patterns in synonyms.items():
        for pattern in patterns:
            places = [i for i, column in enumerate(columns) if re.fullmatch(pattern, column)]
            if wanted not in columns and len(places) == 1:
                columns[places[0]] = wanted
    return columns


def _grids(path: Path) -> Iterator[tuple[str, Iterable[list[str]]]]:
    """The ways to see a file as rows of cells: each named tab, or each delimiter."""
    if path.suffix.lower() == ".xlsx":
        from zipfile import BadZipFile, ZipFile

        import openpyxl

        try:
            with ZipFile(path) as archive:
                weigh(path, sum(member.file_size for member in archive.infolist()))
            book = openpyxl.load_workbook(path, data_only=True)
        except (BadZipFile, *MISREAD, SyntaxError) as error:
            raise InputError(f"{path} is not a readable workbook. Save it again.") from error
        for sheet in book.worksheets:
            yield sheet.title, (list(map(_cell_text, row)) for row in sheet.values)
    else:
        text = read_text(path)
        for delimiter in ",;\t|":
            file = io.StringIO(text, newline=None)
            yield "", csv.reader(file, delimiter=delimiter, skipinitialspace=True)


def _cell_text(cell: object) -> str:
    if isinstance(cell, datetime) and cell.year == 1900:  # a time of more than a day
        cell = cell - datetime(1899, 12, 31)
    if isinstance(cell, timedelta):  # which would be written in days
        minutes, rest = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:06.3f}".removesuffix(".000")
    return "" if cell is None else str(cell)


def _table(
    path: Path,
    tab: str,
    names: list[str],
    columns: list[str],
    lines: Iterator[tuple[int, list[str]]],
) -> Table:
    if twice := [n for n, c in zip(names, columns, strict=True) if c and columns.count(c) > 1]:
        raise InputError(f"{path} has two columns named '{twice[0]}'. Remove one.")
    table = Table(path, {c: n for c, n in zip(columns, names, strict=True) if c}, [], [], tab)
    for line, cells in lines:
        if not any(cells) or cells == names or cells[0].startswith("# "):
            continue
        table.lines.append(line)
        table.rows.append(dict(zip(columns, cells + [""] * len(columns), strict=False)))
        if any(cells[len(columns) :]):
            raise table.fault(-1, "more cells than the header has. Quote cells with a comma.")
    return table
