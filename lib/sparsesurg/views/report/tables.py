"""The tables for a clinical paper: a row for each case, then medians and quartiles."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from sparsesurg.files import csv_text, save
from sparsesurg.views.report.durations import Durations, quartiles
from sparsesurg.views.report.tools import MEASURES
from sparsesurg.views.report.workbook import write_workbook

Groups = Mapping[str, list[str]]  # the names of each group's videos


def with_total(durations: Durations) -> pd.DataFrame:
    """The seconds of each class, and of the whole recording."""
    lengths = {case.video.name: case.length for case in durations.used}
    return pd.concat([durations.seconds, pd.Series(lengths, name="whole recording")], axis=1)


def by_tool(usage: pd.DataFrame, measure: str) -> pd.DataFrame:
    """One of MEASURES, with a row for each case and a column for each tool."""
    return usage.pivot(index="video", columns="tool", values=measure)


def write_durations(out: Path, durations: Durations, groups: Groups) -> list[str]:
    """Write the workbook, in minutes, and the long table, in seconds. Gives their names."""
    name = "durations" if durations.kind == "phase" else f"{durations.kind}_durations"
    minutes = with_total(durations) / 60
    about = {
        "patient": [case.video.patient for case in durations.used],
        "timeline": [ribbon.source for ribbon in durations.used.values()],
        "to review": [case.reason for case in durations.used],
    }
    sheets = {
        "Minutes by case": _cases(minutes, groups, about),
        "Medians and quartiles, minutes": _summary(minutes, groups),
        "Seconds, with intervals": durations.table,
    }
    write_workbook(out / f"{name}.xlsx", sheets)
    save(out / f"{name}.csv", csv_text(durations.table))
    return [f"{name}.xlsx", f"{name}.csv"]


def write_tools(out: Path, usage: pd.DataFrame, groups: Groups) -> list[str]:
    """The same for each measure of the tools."""
    sheets = {}
    for measure in MEASURES:
        sheets[measure] = _cases(by_tool(usage, measure), groups, {})
        sheets[f"{measure} quartiles"] = _summary(by_tool(usage, measure), groups)
    write_workbook(out / "tools.xlsx", sheets)
    save(out / "tools.csv", csv_text(usage))
    return ["tools.xlsx", "tools.csv"]


def _cases(values: pd.DataFrame, groups: Groups, about: Mapping[str, list[str]]) -> pd.DataFrame:
    front = pd.DataFrame({"video": values.index, **about}, values.index)
    if groups:
        group_of = {video: name for name, videos in groups.items() for video in videos}
        front.insert(1, "group", values.index.map(group_of))
    return pd.concat([front, values], axis=1)


def _summary(values: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    table = pd.concat(quartiles(values, groups), names=["group", "statistic"])
    return table.reset_index(allow_duplicates=True)
