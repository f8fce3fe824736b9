"""Quality against annotation effort."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from sparsesurg.views.theme import BASELINE, METHODS, canvas, text

TICKS = [0, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000]
OFFSETS = {"baseline": -0.07, "paper": 0, "ours": 0.07}  # so that intervals don't hide each other
SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "star", "triangle-down", "hexagon"]


def effort_chart(title: str, rows: pd.DataFrame, effort: str, score: str) -> go.Figure:
    """Rows of budgets.csv. A colour is a method, and a shape is what was annotated.

    A line joins the best that `ours` reaches on new patients from each amount.
    """
    figure, budgets = canvas(title, 400), rows.sort_values("amount").labels.unique().tolist()
    kinds = rows.method.where(rows.method.isin(METHODS), "baseline")
    taught = rows[(kinds == "ours") & (rows.task != "mask_fill")].groupby("amount").value.max()
    guide = {"mode": "lines", "line": {"color": METHODS["ours"], "width": 1}, "showlegend": False}
    figure.add_scatter(
        x=np.log1p(taught.index) + OFFSETS["ours"], y=taught, hoverinfo="skip", **guide
    )
    for kind, offset in OFFSETS.items():
        own, shade = rows[kinds == kind], METHODS.get(kind, BASELINE)
        spread = {"array": own.high - own.value, "arrayminus": own.value - own.low}
        figure.add_scatter(
            x=np.log1p(own.amount) + offset,
            y=own.value,
            error_y={**spread, "thickness": 1, "width": 0, "color": shade},
            marker={
                "symbol": [_symbol(budgets, b) for b in own.labels],
                "color": shade,
                "size": 11,
            },
            hovertext=[text(f"{r.method}: {r.labels} ({r.amount:g})") for r in own.itertuples()],
            hovertemplate="%{hovertext}<br>%{y:.3f}<extra></extra>",
            mode="markers",
            showlegend=False,
        )
        figure.add_scatter(
            x=[None], y=[None], mode="lines", line={"color": shade, "width": 8}, name=kind
        )
    for budget in budgets:
        marker = {"symbol": _symbol(budgets, budget), "color": "#222222", "size": 10}
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, name=text(budget))
    figure.update_xaxes(
        title=effort, tickvals=np.log1p(TICKS).tolist(), ticktext=list(map(str, TICKS))
    )
    return figure.update_yaxes(title=f"{score}, with 95% intervals", range=[0, 1.02])


def _symbol(budgets: list[str], budget: str) -> str:
    return SYMBOLS[budgets.index(budget) % len(SYMBOLS)]
