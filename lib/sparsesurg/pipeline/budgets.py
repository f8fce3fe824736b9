"""budgets.csv: what each method reaches from each amount of annotation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from sparsesurg.metrics.scores import Scores
from sparsesurg.pipeline.scoreboard import (
    HEADLINE,
    Scoreboard,
    Units,
    printed,
    without_narrow_intervals,
)
from sparsesurg.study.video import Video

FILE = "budgets.csv"
COLUMNS = ["task", "labels", "amount", "method", "metric", "value", "low", "high", "patients"]


@dataclass
class Budgets:
    """An amount counts the clicks in an average operation, or all of the masks."""

    rows: dict[tuple[str, ...], tuple] = field(default_factory=dict)

    def add(
        self,
        task: str,
        labels: str,
        amount: float,
        method: str,
        units: Units,
    ) -> None:
        """A point, if anything was scored. `labels` says in words what was annotated."""
        kept: list[tuple[Video, Scores]]
        kept = [(v, {m: scores[m] for m in scores if m in HEADLINE}) for v, scores in units]
        board = Scoreboard(0)
        board.add(task, method, kept)
        patients = "; ".join(sorted({video.patient for video, scores in kept if scores}))
        for (*_, metric), interval in board.rows.items():
            row = (task, labels, round(amount, 1), method, metric, *interval, patients)
            self.rows[task, labels, method, metric] = row

    def forget(self, task: str) -> None:
        """Drop a task's rows."""
        self.rows = {name: row for name, row in self.rows.items() if name[0] != task}

    def table(self) -> pd.DataFrame:
        """Every row."""
        return pd.DataFrame(list(self.rows.values()), columns=COLUMNS).round(6)

    def overview(self) -> pd.DataFrame | None:
        """A row for each budget, and a column for each method."""
        if not self.rows:
            return None
        table = self.table().sort_values(["metric", "amount"])
        index = ["metric", "labels", "amount"]
        return printed(table.pivot_table("value", index, "method", sort=False))


def read_budgets(folders: Sequence[Path]) -> pd.DataFrame:
    """The rows of those runs that have any."""
    options = {"keep_default_na": False, "na_values": {"low": [""], "high": [""]}}
    paths = [folder / FILE for folder in folders if (folder / FILE).is_file()]
    tables = [pd.read_csv(path, dtype={"patients": str}, **options) for path in paths]
    rows = pd.concat([t for t in tables if len(t)] or [Budgets().table()], ignore_index=True)
    return without_narrow_intervals(rows, rows.patients.str.count(";") + 1)
