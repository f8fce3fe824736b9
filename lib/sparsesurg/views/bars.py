"""What a chart of scores shows, apart from the library that draws it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sparsesurg.metrics.scores import FEWEST_PATIENTS
from sparsesurg.pipeline.scoreboard import heading, method_labels
from sparsesurg.pipeline.wording import BASELINES
from sparsesurg.views.theme import BASELINE, METHODS

ABLATION = "#CFC6B0"


@dataclass(frozen=True)
class Bars:
    """Groups of bars from the top down, each group under a heading."""

    title: str
    headings: dict[float, str]  # by position
    rows: pd.DataFrame  # position, label, method, value, low, high

    @classmethod
    def stack(cls, title: str, groups: Sequence[tuple[str, pd.DataFrame]]) -> Bars:
        """Each group has a heading, and rows with every column but `position`."""
        headings, placed, position = {}, [], 0.0
        for words, rows in groups:
            headings[position] = words
            placed.append(rows.assign(position=position + 1 + np.arange(len(rows))))
            position += len(rows) + 1.4
        return cls(title, headings, pd.concat(placed))

    @property
    def depth(self) -> float:
        """The position of the chart's lower edge."""
        return self.rows.position.max() + 0.7

    @property
    def ends(self) -> pd.Series:
        """Where each bar's value can be written, clear of its interval."""
        return np.fmax(self.rows.value, self.rows.high)

    @property
    def reach(self) -> float:
        """The end of the axis, before the room for those values."""
        return max(self.ends.max(), 0.0 if (self.rows.metric == "wmae").all() else 1.0) or 1.0

    @property
    def colours(self) -> list[str]:
        """A method keeps its colour when it is given dense labels. Baselines are grey."""
        return [
            METHODS.get(name.removesuffix("_dense"), BASELINE if name in BASELINES else ABLATION)
            for name in self.rows.method
        ]

    @property
    def hatched(self) -> list[bool]:
        """Which bars had more labels than the others, and so are not their rivals."""
        return self.rows.method.str.endswith("_dense").tolist()

    @property
    def caption(self) -> str:
        """What the lines mean, or why there are none."""
        if self.rows.low.notna().any():
            return "Lines are 95% intervals over patients."
        return f"No intervals: those need scores for each of {FEWEST_PATIENTS} or more patients."


def bars_of_scores(main: pd.DataFrame, data: str) -> Bars:
    """Rows of `Scoreboard.headline`, with a group for each task and metric."""
    groups = [
        (heading(rows), rows.assign(label=method_labels(rows)))
        for _, of_task in main.groupby("task", sort=False)
        for _, rows in of_task.groupby("metric", sort=False)
    ]
    return Bars.stack(f"Scores on {data}", groups)
