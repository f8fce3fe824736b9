"""What each amount of annotation bought, from the runs' budgets.csv."""

from dataclasses import dataclass

import pandas as pd

from sparsesurg.metrics.scores import FEWEST_PATIENTS
from sparsesurg.pipeline.wording import counted, method_words, metric_words
from sparsesurg.views.bars import Bars

CLOSE = 0.05  # scores that differ by less are taken to be as good
CHARTS = {  # for each task: its title, metric, unit of effort, and what a reader must know
    "phase": (
        "Phases of new patients",
        "accuracy",
        "clicks an operation",
        "The scored patients gave no click.",
    ),
    "mask_fill": (
        "Masks of the videos that you have",
        "tool_iou",
        "masks",
        "The key frames are in the scored videos, and the scores are of the masks between them.",
    ),
    "mask": (
        "Masks of new patients",
        "tool_iou",
        "masks",
        "Every mask that was drawn is in another patient's video. Tool presence is not counted.",
    ),
}

REMARKS = {  # on a budget, where it is in a chart
    "no labels": "With no labels, the clusters are matched to the phases afterwards, so somebody "
    "must still name them.",
    "every frame": "A dense timeline counts as a click on every sampled frame.",
}


@dataclass(frozen=True)
class Effort:
    """One task's chart, on one set of patients."""

    task: str
    title: str
    finding: str
    caveat: str
    bars: Bars


def efforts(budgets: pd.DataFrame, data: str) -> list[Effort]:
    """Scores are comparable only on the same patients: each chart keeps those that most share."""
    charts = []
    for task, (title, metric, unit, caveat) in CHARTS.items():
        rows = budgets[(budgets.task == task) & (budgets.metric == metric)]
        if rows.empty:
            continue
        patients = rows.patients.mode()[0]
        others, rows = rows[rows.patients != patients], rows[rows.patients == patients]
        count = patients.count(";") + 1
        caveat = " ".join([caveat, *(REMARKS[b] for b in rows.labels.unique() if b in REMARKS)])
        if len(others):
            caveat += (
                f" Left out, as scored on other patients: {', '.join(others.labels.unique())}."
            )
        if count < FEWEST_PATIENTS:
            caveat += f" With {counted(count, 'patient')}, small differences may be chance."
        groups = [
            (_budget(labels, amount, unit), part.assign(label=part.method.map(method_words)))
            for (amount, labels), part in rows.groupby(["amount", "labels"])
        ]
        heading = f"{title}: {metric_words(metric)}, {counted(count, 'patient')} of {data}"
        charts.append(
            Effort(task, title, _finding(rows, unit), caveat, Bars.stack(heading, groups))
        )
    return charts


def _budget(labels: str, amount: float, unit: str) -> str:
    return f"{labels} ({amount:,.0f} {unit})" if amount else labels


def _finding(rows: pd.DataFrame, unit: str) -> str:
    """The least annotation with which ours comes close to its best, beside what else was tried."""
    ours = rows[rows.method == "ours"].sort_values(["amount", "value"], ascending=[True, False])
    if ours.empty:
        return ""
    best = ours.loc[ours.value.idxmax()]
    least = ours[ours.value >= best.value - CLOSE].iloc[0]
    words = f"Ours reaches {least.value:.2f} with {_budget(least.labels, least.amount, unit)}."
    if least.name != best.name:
        words += f" Its best is {best.value:.2f}, with {_budget(best.labels, best.amount, unit)}."
    rivals = rows[(rows.method != "ours") & (rows.amount <= least.amount)]
    if len(rivals) and rivals.value.max() >= least.value + 0.01:
        rival = rivals.loc[rivals.value.idxmax()]
        words += (
            f" With no more labels, {method_words(rival.method)} does better: {rival.value:.2f}."
        )
    return words
