"""How long people took, as the mask editor or another program logged it."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.files import csv_text, save
from sparsesurg.study.tables import count, key, number, read_table, seconds

FILE = "timings.csv"
COLUMNS = ["round", "clip", "workflow", "seconds"]


def read_timings(*paths: Path) -> pd.DataFrame:
    """The seconds spent on each clip. A clip's rows add up; a row that names none is a clip."""
    rows, spelt = list[tuple](), dict[str, str]()
    for path in paths:
        table = read_table(path, ("workflow", "seconds"), ("workflow", "minutes"))
        if "seconds" in table.header:
            spent = table.column("seconds", seconds)
        else:
            spent = table.column("minutes", lambda c: seconds(c) if ":" in c else 60 * number(c))
        workflows = [spelt.setdefault(key(name), name) for name in table.column("workflow", _named)]
        named = zip(table.optional("clip", str, ""), table.lines, strict=True)
        clips = [clip or f"{path.name}:{line}" for clip, line in named]
        rows += zip(table.optional("round", count, 0), clips, workflows, spent, strict=True)
    return (
        pd.DataFrame(rows, columns=COLUMNS).groupby(COLUMNS[:3], as_index=False, sort=False).sum()
    )


def log_time(state: Path, round_: int, clip: str, workflow: str, spent: float) -> float:
    """Add to a clip's time in the state's log, and give its total. Round 0 is none."""
    path = state / FILE
    log = read_timings(*[path] * path.is_file()).set_index(COLUMNS[:3]).seconds.to_dict()
    total = log[round_, clip, workflow] = log.get((round_, clip, workflow), 0) + spent
    if spent:
        rows = [(*name, round(value, 1)) for name, value in log.items()]
        save(path, csv_text(pd.DataFrame(rows, columns=COLUMNS)))
    return total


def compare_workflows(timings: pd.DataFrame) -> pd.DataFrame:
    """Minutes a clip for each pair of workflows, with Welch's t-test if each has two clips."""
    from scipy.stats import ttest_ind

    minutes = {name: own.seconds.to_numpy(float) / 60 for name, own in timings.groupby("workflow")}
    rows = []
    for (first, a), (second, b) in combinations(minutes.items(), 2):
        testable = min(len(a), len(b)) > 1 and np.ptp(a) + np.ptp(b) > 0
        t, p = ttest_ind(a, b, equal_var=False) if testable else (np.nan, np.nan)
        rows.append((first, len(a), a.mean(), second, len(b), b.mean(), t, p))
    sides = [f"{name}_{side}" for side in "ab" for name in ("workflow", "clips", "minutes")]
    return pd.DataFrame(rows, columns=[*sides, "t", "p"])


def _named(cell: str) -> str:
    if not cell:
        raise ValueError("is empty; name one, such as correcting, scratch or sam")
    return cell
