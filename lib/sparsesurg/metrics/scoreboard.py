"""A run's scores, with intervals from resampling its patients."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.study.video import Video

# A metric, or a (metric, class) pair, with its value. NaN is "undefined".
Scores = dict[str | tuple[str, str], float]
COLUMNS = ["task", "method", "variant", "seed", "class", "metric", "value", "low", "high"]
HEADLINE = ("accuracy", "jaccard", "tool_iou", "map", "wmae")
RESAMPLES = 2000


def bootstrap(totals: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of Σ totals / Σ counts, with one entry per patient.

    The draws depend only on the number of patients, so methods are compared on the same ones.

    >>> bootstrap(np.array([0.0, 1.0]), np.ones(2))
    (0.0, 1.0)
    """
    if len(totals) < 2:
        return np.nan, np.nan
    draws = np.random.default_rng(0).integers(len(totals), size=(RESAMPLES, len(totals)))
    low, high = np.percentile(totals[draws].sum(1) / counts[draws].sum(1), (2.5, 97.5))
    return float(low), float(high)


def read_scores(out: Path) -> pd.DataFrame:
    """A run's scores.csv."""
    blanks = {"low": [""], "high": [""]}
    return pd.read_csv(out / "scores.csv", keep_default_na=False, na_values=blanks)


def headline(scores: pd.DataFrame) -> pd.DataFrame:
    """The main overall scores of scores.csv, each in its first variant."""
    main = scores[(scores["class"] == "") & scores.metric.isin(HEADLINE)]
    return main.drop_duplicates(["task", "method", "metric"])


class Scoreboard:
    """Collects the rows of scores.csv."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rows: dict[tuple[str, ...], tuple[float, float, float]] = {}

    def add(
        self, task: str, method: str, units: Iterable[tuple[Video, Scores]], variant: str = ""
    ) -> None:
        """Average each score over the videos, or the frames of videos, that have it."""
        sums: dict[str | tuple[str, str], dict[str, np.ndarray]] = defaultdict(dict)
        for video, scores in units:
            for name, value in scores.items():
                if np.isfinite(value):
                    earlier = sums[name].get(video.patient, 0)
                    sums[name][video.patient] = earlier + np.array([value, 1])
        for name, patients in sums.items():
            totals, counts = np.array([patients[patient] for patient in sorted(patients)]).T
            value = totals.sum() / counts.sum()
            self.rows[_row(task, method, variant, name)] = (value, *bootstrap(totals, counts))

    def add_pooled(self, task: str, method: str, scores: Scores, variant: str = "") -> None:
        """Scores of all the videos together, such as mAP, which have no interval."""
        for name, value in scores.items():
            if np.isfinite(value):
                self.rows[_row(task, method, variant, name)] = (value, np.nan, np.nan)

    def table(self) -> pd.DataFrame:
        """Every row."""
        rows = [(*name[:3], self.seed, *name[3:], *values) for name, values in self.rows.items()]
        return pd.DataFrame(rows, columns=COLUMNS).round(6)

    def headline(self) -> pd.DataFrame:
        """The main rows."""
        return headline(self.table())

    def overview(self, *tasks: str, variants: Sequence[str] = ()) -> pd.DataFrame:
        """The overall scores of some tasks, a row for each method."""
        table = self.table()
        table = table[(table["class"] == "") & table.task.isin(tasks)]
        table = table[~table.metric.isin(("precision", "recall"))]  # F1 speaks for them here
        table = table[table.variant.isin(variants or table.variant)]
        index = ["task", "variant", "method"] if table.variant.any() else ["task", "method"]
        wide = table.pivot_table("value", index, "metric", sort=False)
        return wide.round(3).rename_axis(columns=None)

    def verdict(self) -> str:
        """For each task, the methods from best to worst, as a Markdown list."""
        lines = []
        for task, rows in self.headline().groupby("task", sort=False):
            metric = rows.metric.iloc[0]
            ranked = rows[rows.metric == metric].sort_values("value", ascending=metric == "wmae")
            order = ", ".join(f"`{row.method}` {row.value:.3f}" for row in ranked.itertuples())
            lines.append(f"- **{task}** by {metric}, best first: {order}.")
        return "\n".join(lines)


def _row(task: str, method: str, variant: str, name: str | tuple[str, str]) -> tuple[str, ...]:
    metric, label = (name, "") if isinstance(name, str) else name
    return task, method, variant, label, metric
