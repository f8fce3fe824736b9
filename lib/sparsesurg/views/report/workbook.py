"""Tables of cases as an Excel workbook, which opens alike whatever the decimal mark."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Font


def write_workbook(path: Path, sheets: Mapping[str, pd.DataFrame]) -> None:
    """A sheet for each table, without its index."""
    book = Workbook()
    book.remove(book.active)
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        for row in [table.columns, *table.itertuples(index=False)]:
            sheet.append([_plain(value) for value in row])
        for column in sheet.columns:
            for cell in column:
                if isinstance(cell.value, str):
                    cell.data_type = "s"  # or a name that starts with = would be a formula
                elif isinstance(cell.value, float) and not cell.value.is_integer():
                    cell.number_format = "0.00"
            column[0].font = Font(bold=True)
            widest = max(len(cell.value) for cell in column if isinstance(cell.value, str))
            sheet.column_dimensions[column[0].column_letter].width = 3 + min(max(widest, 8), 50)
        sheet.freeze_panes = "B2"
    book.save(path)


def _plain(value: object) -> object:
    if isinstance(value, str):
        return ILLEGAL_CHARACTERS_RE.sub("", value)
    return None if pd.isna(value) else value
