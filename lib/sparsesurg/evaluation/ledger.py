"""The tables of a plan's results, and its claims tested with paired intervals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from scipy.stats import t as student

from sparsesurg.metrics.scores import FEWEST_PATIENTS
from sparsesurg.pipeline.budgets import read_budgets
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.pipeline.wording import LOWER_IS_BETTER, metric_words

FEWEST_SEEDS = 3  # for an interval
RULES = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)
EVIDENCE = [
    *("study", "seeds", "first", "second", "difference", "low", "high"),
    *("patients", "patients_ahead", "patients_low", "patients_high", "verdict"),
]


class Score(NamedTuple):
    """Where a score is found. Without a variant, it is the first that the run wrote."""

    notebook: str
    ablation: str
    task: str
    method: str
    variant: str | None = None  # of scores.csv, or the `labels` of budgets.csv


def _split(name: object) -> list[str]:
    if len(parts := str(name).split("/", 4)) < 4:
        raise ValueError(f"write '{name}' as notebook/ablation/task/method")
    return parts


NamedScore = Annotated[Score, BeforeValidator(_split)]


class Table(BaseModel):
    """Means over the seeds."""

    model_config = RULES
    metrics: list[str] = Field(min_length=1)
    rows: dict[str, NamedScore]


class Claim(BaseModel):
    """That `first` beats `second` or, with a margin, is at most that far behind it."""

    model_config = RULES
    metric: str
    first: NamedScore
    second: NamedScore
    margin: float = Field(0, ge=0)
    reported: str = ""


@dataclass(frozen=True)
class Outcome:
    """One run's scores."""

    scores: pd.DataFrame
    per_video: pd.DataFrame

    @classmethod
    def read(cls, out: Path) -> Outcome:
        """From its OUT."""
        overall = read_scores(out).query("`class` == ''")
        budgets = read_budgets([out]).rename(columns={"labels": "variant"})
        columns = ["task", "method", "variant", "metric", "value"]
        rows = [*overall[columns].to_numpy(), *budgets[columns].to_numpy()]
        videos = pd.read_csv(out / "per_video.csv", dtype={"patient": str}, keep_default_na=False)
        return cls(pd.DataFrame(rows, columns=columns), videos)

    def value(self, score: Score, metric: str) -> float:
        """NaN if the run doesn't have it."""
        rows = _rows(self.scores, score, metric)
        if score.variant is not None:
            rows = rows[rows.variant == score.variant]
        return float(rows.value.iloc[0]) if len(rows) else np.nan

    def by_patient(self, score: Score, metric: str) -> pd.Series:
        """Empty for a pooled score, and for any variant but the first."""
        rows = _rows(self.per_video, score, metric)
        if score.variant not in (None, *_rows(self.scores, score, metric).variant[:1]):
            rows = rows[:0]
        return rows.groupby("patient").value.mean().astype(float)


Runs = Mapping[tuple[str, str], Mapping[int, Outcome]]  # of a study: notebook and ablation, seed


def mean_interval(values: Sequence[float] | pd.Series, fewest: int) -> tuple[float, float]:
    """Student's 95% interval of the mean; NaN for too few values."""
    if len(values) < fewest:
        return np.nan, np.nan
    reach = student.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values) - reach), float(np.mean(values) + reach)


def evidence(claim: Claim, studies: Mapping[str, Runs]) -> pd.DataFrame:
    """A row for each study in which some seed has both scores."""
    sides = claim.first, claim.second
    sign = -1 if claim.metric in LOWER_IS_BETTER or claim.metric.startswith("mae_") else 1
    rows = []
    for study, runs in studies.items():
        pairs = pd.concat([_by_seed(runs, side, claim.metric) for side in sides], axis=1).dropna()
        if pairs.empty:
            continue
        seeds = pairs.iloc[:, 0] - pairs.iloc[:, 1]
        first, second = (_by_patient(runs, side, claim.metric, pairs.index) for side in sides)
        patients = (first - second).dropna()
        intervals = [mean_interval(seeds, FEWEST_SEEDS), mean_interval(patients, FEWEST_PATIENTS)]
        verdict = _verdict(seeds, sign * np.array(intervals) + claim.margin)
        by_seed = (len(seeds), *pairs.mean(), seeds.mean(), *intervals[0])
        by_patient = (len(patients), (sign * patients > 0).sum(), *intervals[1])
        rows.append((study, *by_seed, *by_patient, verdict))
    return pd.DataFrame(rows, columns=EVIDENCE)


def ledger_text(claims: Mapping[str, Mapping[str, Claim]], studies: Mapping[str, Runs]) -> str:
    """ledger.md: a table for each group of claims."""
    header = ["Claim", "Reported", "Study", "Seeds", "Here", "Difference", "Patients", "Held?"]
    parts = []
    for title, group in claims.items():
        rows = []
        for words, claim in group.items():
            tested = [_cells(row) for row in evidence(claim, studies).itertuples()]
            lead = [f"{words} ({metric_words(claim.metric)})", claim.reported]
            for cells in tested or [["", "", "", "", "", "not run"]]:
                rows.append([*lead, *cells])
                lead = ["", ""]
        parts.append(_section(title, header, rows))
    return "\n".join(parts)


def results_text(tables: Mapping[str, Table], studies: Mapping[str, Runs]) -> str:
    """results.md: each table, with the rows that each study has."""
    parts = []
    for title, table in tables.items():
        rows = []
        for study, runs in studies.items():
            lead = study
            for label, score in table.rows.items():
                values = [_by_seed(runs, score, metric) for metric in table.metrics]
                if seeds := max(map(len, values)):
                    means = [f"{value.mean():.3f}" if len(value) else "" for value in values]
                    rows.append([lead, label, *means, seeds])
                    lead = ""
        parts.append(
            _section(title, ["Study", "", *map(metric_words, table.metrics), "Seeds"], rows)
        )
    return "\n".join(parts)


def _rows(table: pd.DataFrame, score: Score, metric: str) -> pd.DataFrame:
    return table[
        (table.task == score.task) & (table.method == score.method) & (table.metric == metric)
    ]


def _by_seed(runs: Runs, score: Score, metric: str) -> pd.Series:
    outcomes = runs.get(score[:2], {})
    values = {seed: outcome.value(score, metric) for seed, outcome in outcomes.items()}
    return pd.Series(values, dtype=float).dropna()


def _by_patient(runs: Runs, score: Score, metric: str, seeds: Iterable[int]) -> pd.Series:
    each = [runs[score[:2]][seed].by_patient(score, metric) for seed in seeds]
    return pd.concat(each, axis=1).mean(axis=1)


def _verdict(differences: pd.Series, advantages: np.ndarray) -> str:
    """Every end of the intervals has to lie on one side of 0."""
    if not differences.any():
        return "not tested: the scores are identical"
    if len(differences) < FEWEST_SEEDS:
        return "too few seeds"
    if np.nanmin(advantages) > 0:
        return "yes"
    return "no" if np.nanmax(advantages) < 0 else "undecided"


def _cells(row: Any) -> list[object]:
    def interval(low: float, high: float) -> str:
        return "" if np.isnan(low) else f" ({low:+.3f} to {high:+.3f})"

    ahead = f"{row.patients_ahead} of {row.patients}{interval(row.patients_low, row.patients_high)}"
    scores = f"{row.first:.3f} against {row.second:.3f}"
    difference = f"{row.difference:+.3f}{interval(row.low, row.high)}"
    return [row.study, row.seeds, scores, difference, ahead if row.patients else "", row.verdict]


def _section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        return f"| {' | '.join(map(_plain, cells))} |"

    table = [line(header), "|---" * len(header) + "|", *map(line, rows)] if rows else ["Not run."]
    return "\n".join([f"## {_plain(title)}", "", *table, ""])


def _plain(text: object) -> str:
    """On one line, and neither a link, a tag nor the end of a cell."""
    return re.sub(r"([\\|<\[])", r"\\\1", " ".join(str(text).split()))
