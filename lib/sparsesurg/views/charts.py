"""Charts of numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from sparsesurg.views.theme import BASELINE, GREY, METHODS, canvas, colour, text

DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"]
FEW = 12  # points on a line, up to which each is marked
TICK = {"symbol": "line-ns-open", "color": "#222222"}


def score_bars(headline: pd.DataFrame, data: str, *tasks: str) -> go.Figure | None:
    """Each method's headline scores with their 95% intervals; baselines are grey."""
    rows = headline[headline.task.isin(tasks)].sort_values(["task", "metric"], kind="stable")
    if rows.empty:
        return None
    figure = canvas(f"Scores on {data}", 110 + 26 * len(rows))
    figure.add_bar(
        x=rows.value,
        y=(rows.task + " " + rows.metric + ": " + rows.method).tolist(),
        orientation="h",
        marker_color=[METHODS.get(method, GREY) for method in rows.method],
        error_x={"array": rows.high - rows.value, "arrayminus": rows.value - rows.low},
    )
    figure.update_xaxes(title="score (fraction), with 95% intervals over patients", range=[0, 1])
    return figure.update_yaxes(autorange="reversed")


def curves(
    title: str, lines: Mapping[str, ArrayLike], x: str, y: str, at: ArrayLike | None = None
) -> go.Figure | None:
    """Lines over `at`, or over 1, 2, 3, … Only methods have colours, which are else for classes."""
    figure = canvas(title, 300, xaxis_title=x, yaxis_title=y, showlegend=True)
    for index, (name, values) in enumerate(lines.items()):
        if len(ys := np.asarray(values, np.float32)):
            xs = np.arange(1, len(ys) + 1) if at is None else at
            other = {"color": BASELINE if METHODS.keys() & lines else "#444444"}
            other["dash"] = DASHES[index % len(DASHES)]
            line = {"color": METHODS[name]} if name in METHODS else other
            mode = "lines" if len(ys) > FEW else "lines+markers"
            figure.add_scatter(x=xs, y=ys, name=text(name), line=line, mode=mode)
    return figure if figure.data else None


def heat(title: str, panels: Mapping[str, ArrayLike], x: str, y: str) -> go.Figure:
    """Matrices of values from 0 to 1, side by side."""
    figure = canvas(
        title, 290, margin_t=70, yaxis={"title": y, "autorange": "reversed", "nticks": 5}
    )
    for index, (name, values) in enumerate(panels.items()):
        number, domain = index + 1 if index else "", np.add((0, 0.93), index) / len(panels)
        figure.add_heatmap(
            z=np.asarray(values, np.float32), xaxis=f"x{number}", coloraxis="coloraxis"
        )
        figure.update_layout({f"xaxis{number}": {"domain": domain.tolist(), "title": x}})
        above = {"xref": "paper", "yref": "paper", "xanchor": "center", "yanchor": "bottom", "y": 1}
        figure.add_annotation(
            text=f"<b>{text(name)}</b>", x=domain.mean(), showarrow=False, **above
        )
    return figure.update_layout(coloraxis={"colorscale": "Viridis", "cmin": 0, "cmax": 1})


def confusions(title: str, panels: Mapping[str, np.ndarray], names: Sequence[str]) -> go.Figure:
    """(true, guessed) counts as shares of each true class, side by side."""
    shares = {name: one / one.sum(1, keepdims=True).clip(1) for name, one in panels.items()}
    figure = heat(title, shares, "guessed, in the same order", "true")
    spelt = [text(name) for name in names]
    figure.update_traces(x=spelt, y=spelt, hovertemplate="%{y} as %{x}: %{z:.2f}<extra></extra>")
    figure.update_xaxes(showticklabels=False, type="category")
    return figure.update_yaxes(nticks=len(names) + 1, type="category")


def counts(title: str, names: Sequence[str], values: ArrayLike, unit: str) -> go.Figure:
    """One bar for each class, in its colour."""
    figure = canvas(title, 260, yaxis_title=unit)
    shades = [colour(index) for index in range(len(names))]
    return figure.add_bar(x=[text(name) for name in names], y=values, marker_color=shades)


def ratios(title: str, rows: pd.DataFrame) -> go.Figure | None:
    """Each task's `speedup` over its baseline, which `variant` names, and its `target`."""
    if rows.empty:
        return None
    figure, names = canvas(title, 130 + 28 * len(rows)), (rows.task + ": " + rows.variant).tolist()
    for column, marker in (("speedup", {"color": METHODS["ours"]}), ("target", TICK)):
        dots = {"mode": "markers", "marker": {"size": 12, **marker}, "name": column}
        figure.add_scatter(x=rows[column], y=names, **dots)
    return figure.update_xaxes(title="times as fast", type="log").update_yaxes(autorange="reversed")
