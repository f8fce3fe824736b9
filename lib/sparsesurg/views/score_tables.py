"""The tables that `sparsesurg score` prints."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sparsesurg.metrics.scores import FEWEST_PATIENTS
from sparsesurg.pipeline.wording import BASELINES, counted, method_words, metric_words
from sparsesurg.views.typeset import Captioned

TIMELINE = ("accuracy", "precision", "recall", "jaccard", "f1", "edit", "f1@10", "f1@25", "f1@50")
SHOWN = (*TIMELINE, "tool_iou", "miou", "mciou", "dice", "corloc")
VARIANTS = {
    "strict": "Strict scores",
    "pooled": "The same, with all the videos' frames and segments counted together.",
    "relaxed": "With Cholec80's relaxed boundaries of 10 s, as they were meant.",
    "relaxed legacy": "With those boundaries as Cholec80's MATLAB script computes them.",
}


def score_tables(scores: pd.DataFrame, about: str) -> list[Captioned]:
    """For each variant in scores.csv: a row for each metric, and a column for each method."""
    overall = scores[(scores["class"] == "") & scores.metric.isin(SHOWN)]
    captions = VARIANTS | {"strict": f"{VARIANTS['strict']} {about}"}
    tables = []
    for variant, rows in overall.groupby("variant", sort=False):
        cells = [_with_interval(row.value, row.low, row.high) for row in rows.itertuples()]
        wide = rows.assign(cell=cells).pivot(index="metric", columns="method", values="cell")
        wide = wide.loc[[m for m in SHOWN if m in wide.index], rows.method.unique()].fillna("")
        wide = wide.rename(index=metric_words, columns={m: method_words(m) for m in BASELINES})
        tables.append(Captioned(captions[variant], wide.reset_index()))
    return tables


def difference_table(differences: pd.DataFrame, names: Sequence[str]) -> Captioned:
    """differences.csv, with what may be concluded from it."""
    rows, patients = differences.itertuples(), differences.patients.max()
    cells = [
        (metric_words(r.metric), _with_interval(r.difference, r.low, r.high, "+"), f"{r.p:.2g}")
        for r in rows
    ]
    table = pd.DataFrame(cells, columns=["metric", "difference", "p"])
    caption = (
        f"{names[0]} − {names[1]}: the mean of the paired differences of "
        f"{counted(patients, 'patient')}. p is from a two-sided permutation test "
        f"({differences.test.iloc[0]}), and is not corrected for the number of metrics."
    )
    if patients < FEWEST_PATIENTS:
        caption += (
            f" There are too few patients to tell: p can't be below {2.0 ** (1 - patients):g}, "
            f"whatever the difference. That takes at least {FEWEST_PATIENTS}."
        )
    return Captioned(caption, table.assign(conclusion=differences.conclusion.tolist()))


def _with_interval(value: float, low: float, high: float, sign: str = "") -> str:
    interval = "" if np.isnan(low) else f" ({low:{sign}.3f}, {high:{sign}.3f})"
    return f"{value:{sign}.3f}{interval}"
