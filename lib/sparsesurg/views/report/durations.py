"""How long each phase or step took in each operation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sparsesurg.views.report.cases import Case, Ribbon

COMPLETE = 0.9  # the share of an operation that an annotation must cover to replace the model's


@dataclass(frozen=True)
class Durations:
    """The whole operations that have a timeline of one kind."""

    kind: str
    used: dict[Case, Ribbon]  # whose seconds are tabulated
    modelled: dict[Case, Ribbon]
    names: list[str]  # of the classes that occur

    @cached_property
    def seconds(self) -> pd.DataFrame:
        """A row for each case and a column for each class; NaN where it doesn't occur."""
        rows = {case.video.name: ribbon.seconds for case, ribbon in self.used.items()}
        return pd.DataFrame(rows).T.reindex(columns=self.names)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each case and class, with the model's interval and both opinions."""
        parts = []
        for case, ribbon in self.used.items():
            model, truth = self.modelled.get(case), _annotation(case, self.kind)
            part = pd.DataFrame({"video": case.video.name}, pd.Index(self.names, name=self.kind))
            part["seconds"] = self._seconds(ribbon)
            part[["low", "high"]] = self._interval(case, ribbon)
            part["source"] = ribbon.source
            part["model_seconds"] = self._seconds(model)
            part["annotated_seconds"] = self._seconds(truth)
            parts.append(part.reset_index())
        table = pd.concat(parts, ignore_index=True).round(1)
        return table[["video", *table.columns.drop("video")]]

    @property
    def sources(self) -> dict[str, int]:
        """How many cases' timelines came about in each way, the commonest first."""
        return pd.Series([ribbon.source for ribbon in self.used.values()]).value_counts().to_dict()

    def _seconds(self, ribbon: Ribbon | None) -> pd.Series | float:
        return ribbon.seconds.reindex(self.names, fill_value=0.0) if ribbon else np.nan

    def _interval(self, case: Case, ribbon: Ribbon) -> pd.DataFrame | float:
        """From its run's durations.csv, wherever that is of this very timeline."""
        if not ribbon.run:
            return np.nan
        rows = ribbon.run.durations[ribbon.run.durations.video == case.video.name]
        rows = rows.set_index("phase").reindex(self.names)
        return rows[["low", "high"]].where(
            (rows.seconds - self._seconds(ribbon)).abs() < 0.1, axis=0
        )


def measure(
    cases: Sequence[Case], kind: str, names: Sequence[str], annotations: bool
) -> Durations | None:
    """With `annotations`, a person's timeline of a whole operation replaces the model's.

    Discovered clusters are not mixed with named classes: they serve where no model has those.
    """
    whole = [case for case in cases if case.video.whole]
    clusters = not any(case.main(kind, clusters=False) for case in whole)
    modelled = {case: ribbon for case in whole if (ribbon := case.main(kind, clusters))}
    annotated = {case: ribbon for case in whole if (ribbon := _annotation(case, kind))}
    if not annotations or (modelled and clusters):
        annotated = {}
    chosen = modelled | annotated
    used = {case: chosen[case] for case in whole if case in chosen}
    present = {
        name for ribbon in (*used.values(), *modelled.values()) for name in ribbon.seconds.index
    }
    return Durations(kind, used, modelled, [n for n in names if n in present]) if used else None


def quartiles(values: pd.DataFrame, groups: Mapping[str, list[str]]) -> dict[str, pd.DataFrame]:
    """For all the rows and each group of them: every column's quartiles, and count, without NaN."""
    parts = {name: values[values.index.isin(videos)] for name, videos in groups.items()}
    statistics = {
        "50%": "median",
        "25%": "lower quartile",
        "75%": "upper quartile",
        "count": "cases",
    }
    return {
        name: part.describe().loc[list(statistics)].rename(index=statistics)
        for name, part in {"all cases": values, **parts}.items()
        if len(part)
    }


def _annotation(case: Case, kind: str) -> Ribbon | None:
    ribbon = case.truth.get(kind)
    return ribbon if ribbon and ribbon.seconds.sum() >= COMPLETE * case.length else None
