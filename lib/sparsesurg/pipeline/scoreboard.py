"""A run's scores, with intervals from resampling its patients."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.metrics.scores import FEWEST_PATIENTS, Scores, bootstrap
from sparsesurg.pipeline.wording import (
    LOWER_IS_BETTER,
    TASKS,
    TIMED,
    counted,
    method_words,
    metric_words,
    task_words,
)
from sparsesurg.study.video import Video

COLUMNS = ["task", "method", "variant", "seed", "class", "metric", "value", "low", "high"]
PER_VIDEO = ["task", "method", "video", "patient", "metric", "value"]
HEADLINE = ("accuracy", "jaccard", "tool_iou", "map", "wmae")
Units = Iterable[tuple[Video, Scores]]  # the scores of videos, or of frames of videos


def read_scores(out: Path) -> pd.DataFrame:
    """A run's scores.csv."""
    blanks = {"low": [""], "high": [""]}
    scores = pd.read_csv(out / "scores.csv", keep_default_na=False, na_values=blanks)
    return scores if "timing" in scores else scores.assign(timing="")  # which is unknown


def headline(scores: pd.DataFrame) -> pd.DataFrame:
    """The main overall scores of scores.csv, each in its first variant.

    Held-out clicks stand in for a task that has no dense labels.
    """
    overall = scores[scores["class"] == ""]
    dense = overall.task.isin(overall.task[overall.metric == "accuracy"])
    main = overall.metric.isin(HEADLINE) | (~dense & (overall.metric == "click_accuracy"))
    return overall[main].drop_duplicates(["task", "method", "metric"])


def with_patients(main: pd.DataFrame, per_video: pd.DataFrame) -> pd.DataFrame:
    """In TASKS' order, with each score's `patients` (0 if unknown). Few have no interval."""
    counts = per_video.groupby(["task", "method", "metric"]).patient.nunique()
    names = zip(main.task, main.method, main.metric, strict=True)
    main = main.assign(patients=[counts.get(name, 0) for name in names])
    order = {task: place for place, task in enumerate(TASKS)}
    main = main.sort_values("task", key=lambda tasks: tasks.map(order), kind="stable")
    return without_narrow_intervals(main, main.patients)


def without_narrow_intervals(rows: pd.DataFrame, patients: pd.Series) -> pd.DataFrame:
    """Blank `low` and `high` where they come from too few patients."""
    enough = patients >= FEWEST_PATIENTS
    return rows.assign(low=rows.low.where(enough), high=rows.high.where(enough))


def heading(rows: pd.DataFrame) -> str:
    """What one task's rows of `with_patients` are about: 'Phases, live: accuracy, 8 patients'."""
    task, timings = rows.task.iloc[0], rows.timing.unique()
    timing = f", {timings[0]}" if task in TIMED and len(timings) == 1 and timings[0] else ""
    patients = f", {counted(rows.patients.max(), 'patient')}" if rows.patients.any() else ""
    return f"{task_words(task)}{timing}: {metric_words(rows.metric.iloc[0])}{patients}"


def method_labels(rows: pd.DataFrame) -> list[str]:
    """Each row's method, with whatever sets it apart from the `heading`."""
    labels = []
    for row in rows.itertuples():
        remarks = [row.timing] if rows.timing.nunique() > 1 else []
        if 0 < row.patients < rows.patients.max():
            remarks.append(f"only {counted(row.patients, 'patient')}")
        labels.append(", ".join([method_words(row.method), *remarks]))
    return labels


def verdict(main: pd.DataFrame) -> str:
    """For each task of `with_patients`, the methods from best to worst, as a Markdown list."""
    lines = []
    rivals = main[~main.method.astype(str).str.endswith("_dense")]  # those had more labels
    for _, rows in rivals.groupby("task", sort=False):
        metric = rows.metric.iloc[0]
        ranked = rows[rows.metric == metric].sort_values(
            "value", ascending=metric in LOWER_IS_BETTER
        )
        scores = zip(method_labels(ranked), ranked.value, strict=True)
        order = "; ".join(f"{method}: {value:.3f}" for method, value in scores)
        lines.append(f"- **{heading(ranked)}.** {order[0].upper()}{order[1:]}.")
    return "\n".join(lines)


def printed(wide: pd.DataFrame) -> pd.DataFrame:
    """Scores as text with three decimals, and nothing where there is none."""
    return wide.map(lambda x: "" if np.isnan(x) else f"{x:.3f}").rename_axis(columns=None)


class Scoreboard:
    """Collects the rows of scores.csv."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.rows: dict[tuple[str, ...], tuple[float, float, float]] = {}
        self._videos: dict[tuple[str, str, str], list[tuple]] = {}
        self._live: set[tuple[str, str]] = set()

    def add(self, task: str, method: str, units: Units, variant: str = "") -> None:
        """Average each score over the videos, or the frames of videos, that have it.

        A metric that is given only for classes also gets the mean of their averages. A score of
        fewer than FEWEST_PATIENTS has no interval.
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
        draws = dict(zip(names, bootstrap(totals, counts).T, strict=True))
        has_score = dict(zip(names, (counts > 0).T, strict=True))
        for metric in dict.fromkeys(name[0] for name in names if not isinstance(name, str)):
            if metric not in draws:
                classes = [n for n in names if not isinstance(n, str) and n[0] == metric]
                by_class = np.ma.masked_invalid([draws[name] for name in classes])
                draws[metric] = by_class.mean(0).filled(np.nan)
                has_score[metric] = np.any([has_score[name] for name in classes], axis=0)
        for name, drawn in draws.items():
            value, low, high = drawn[0], np.nan, np.nan
            if has_score[name].sum() >= FEWEST_PATIENTS:
                low, high = np.nanpercentile(drawn[1:], (2.5, 97.5))
            if np.isfinite(value):
                self.rows[_row(task, method, variant, name)] = (value, low, high)

    def add_pooled(self, task: str, method: str, scores: Scores, variant: str = "") -> None:
        """Scores of all the videos together, such as mAP, which have no interval."""
        for name, value in scores.items():
            if np.isfinite(value):
                self.rows[_row(task, method, variant, name)] = (value, np.nan, np.nan)

    def mark_live(self, task: str, *methods: str) -> None:
        """These methods saw no later frame. Any other is offline."""
        self._live |= {(task, method) for method in methods}

    def forget(self, task: str) -> None:
        """Drop a task's rows."""
        self.rows = {name: row for name, row in self.rows.items() if name[0] != task}
        self._videos = {name: rows for name, rows in self._videos.items() if name[0] != task}
        self._live = {name for name in self._live if name[0] != task}

    def per_video(self) -> pd.DataFrame:
        """Each video's overall scores, each in its first variant."""
        rows = [(*name, *row) for name, videos in self._videos.items() for row in videos]
        table = pd.DataFrame(rows, columns=[*PER_VIDEO[:2], "variant", *PER_VIDEO[2:]]).dropna()
        first = table.groupby(["task", "method", "metric"]).variant.transform("first")
        means = table[table.variant == first].groupby(PER_VIDEO[:-1], sort=False).value.mean()
        return means.round(6).reset_index()

    def table(self) -> pd.DataFrame:
        """Every row."""
        rows = [(*name[:3], self.seed, *name[3:], *values) for name, values in self.rows.items()]
        timing = ["live" if name[:2] in self._live else "offline" for name in self.rows]
        return pd.DataFrame(rows, columns=COLUMNS).round(6).assign(timing=timing)

    def headline(self) -> pd.DataFrame:
        """The main rows, with their numbers of patients."""
        return with_patients(headline(self.table()), self.per_video())

    def overview(self, *tasks: str, variants: Sequence[str] = ()) -> pd.DataFrame:
        """The overall scores of some tasks, a row for each method."""
        table = self.table()
        table = table[(table["class"] == "") & table.task.isin(tasks)]
        table = table[~table.metric.isin(("precision", "recall"))]  # F1 speaks for them here
        table = table[table.variant.isin(variants or table.variant)]
        index = ["task", "variant", "method"] if table.variant.any() else ["task", "method"]
        if table.task.isin(TIMED).any():
            index.append("timing")
        return printed(table.pivot_table("value", index, "metric", sort=False))

    def verdict(self) -> str:
        """For each task, the methods from best to worst, as a Markdown list."""
        return verdict(self.headline())


def _row(task: str, method: str, variant: str, name: str | tuple[str, str]) -> tuple[str, ...]:
    metric, label = (name, "") if isinstance(name, str) else name
    return task, method, variant, label, metric
