"""A run's scores, with intervals from resampling its patients."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.metrics.scores import Scores, bootstrap
from sparsesurg.study.video import Video

COLUMNS = ["task", "method", "variant", "seed", "class", "metric", "value", "low", "high"]
HEADLINE = ("accuracy", "jaccard", "tool_iou", "map", "wmae")


def read_scores(out: Path) -> pd.DataFrame:
    """A run's scores.csv."""
    blanks = {"low": [""], "high": [""]}
    return pd.read_csv(out / "scores.csv", keep_default_na=False, na_values=blanks)


def headline(scores: pd.DataFrame) -> pd.DataFrame:
    """The main overall scores of scores.csv, each in its first variant."""
    main = scores[(scores["class"] == "") & scores.metric.isin(HEADLINE)]
    return main.drop_duplicates(["task", "method", "metric"])


def printed(wide: pd.DataFrame) -> pd.DataFrame:
    """Scores as text with three decimals, and nothing where there is none."""
    return wide.map(lambda x: "" if np.isnan(x) else f"{x:.3f}").rename_axis(columns=None)


class Scoreboard:
    """Collects the rows of scores.csv."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rows: dict[tuple[str, ...], tuple[float, float, float]] = {}
        self._videos: dict[tuple[str, str, str], list[tuple]] = {}

    def add(
        self, task: str, method: str, units: Iterable[tuple[Video, Scores]], variant: str = ""
    ) -> None:
        """Average each score over the videos, or the frames of videos, that have it.

        A metric that is given only for classes also gets the mean of their averages.
        """
        units = list(units)
        names = list(dict.fromkeys(name for _, scores in units for name in scores))
        if not names:
            return
        self._videos[task, method, variant] = [
            (video.name, video.patient, metric, value)
            for video, scores in units
            for metric, value in scores.items()
            if isinstance(metric, str)
        ]
        values = np.array([[scores.get(name, np.nan) for name in names] for _, scores in units])
        patients, owners = np.unique([video.patient for video, _ in units], return_inverse=True)
        totals, counts = np.zeros((2, len(patients), len(names)))
        np.add.at(totals, owners, np.nan_to_num(values))
        np.add.at(counts, owners, np.isfinite(values))
        drawn = dict(zip(names, bootstrap(totals, counts).T, strict=True))
        judges = dict(zip(names, (counts > 0).sum(0), strict=True))
        for metric in dict.fromkeys(n[0] for n in names if not isinstance(n, str)):
            if metric not in drawn:
                classes = [drawn[n] for n in names if not isinstance(n, str) and n[0] == metric]
                drawn[metric] = np.ma.masked_invalid(classes).mean(0).filled(np.nan)
        for name, (value, resamples) in ((n, (d[0], d[1:])) for n, d in drawn.items()):
            if np.isfinite(value):
                wide = judges.get(name, len(patients)) > 1
                ends = np.percentile(resamples[np.isfinite(resamples)], (2.5, 97.5))
                self.rows[_row(task, method, variant, name)] = (
                    value,
                    *np.where(wide, ends, np.nan),
                )

    def add_pooled(self, task: str, method: str, scores: Scores, variant: str = "") -> None:
        """Scores of all the videos together, such as mAP, which have no interval."""
        for name, value in scores.items():
            if np.isfinite(value):
                self.rows[_row(task, method, variant, name)] = (value, np.nan, np.nan)

    def forget(self, task: str) -> None:
        """Drop a task's rows."""
        self.rows = {name: row for name, row in self.rows.items() if name[0] != task}
        self._videos = {name: rows for name, rows in self._videos.items() if name[0] != task}

    def per_video(self) -> pd.DataFrame:
        """Each video's overall scores, each in its first variant."""
        rows = [(*name, *row) for name, own in self._videos.items() for row in own]
        names = ["task", "method", "video", "patient", "metric"]
        table = pd.DataFrame(rows, columns=[*names[:2], "variant", *names[2:], "value"]).dropna()
        first = table.groupby(["task", "method", "metric"]).variant.transform("first")
        means = table[table.variant == first].groupby(names, sort=False).value.mean()
        return means.round(6).reset_index()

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
        return printed(table.pivot_table("value", index, "metric", sort=False))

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
