"""Charts of numbers, for the notebooks."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from sparsesurg.pipeline.wording import BASELINES, METRICS, method_words
from sparsesurg.views.bars import bars_of_scores
from sparsesurg.views.theme import BASELINE, METHODS, canvas, colour, text

INK = "#222222"
LINES = [INK, "#EE7733", "#009988", "#332288", "#997700", "#33BBEE"]  # unlike the methods' colours
DASHES = ["solid", "dash", "dot", "dashdot", "longdash", "longdashdot"]
SYMBOLS = ["circle-open", "diamond-open", "square-open", "triangle-up-open", "x-thin-open"]
FEW = 12  # points on a line, or classes in a matrix, up to which each is marked
MOST_STEPS = 300  # of a training curve; more are averaged


def score_bars(headline: pd.DataFrame, data: str, *tasks: str) -> go.Figure | None:
    """Each method's headline scores, under a heading for each task and metric."""
    if (main := headline[headline.task.isin(tasks)]).empty:
        return None
    bars = bars_of_scores(main, data)
    rows = bars.rows
    figure = canvas(bars.title, 110 + round(24 * bars.depth), showlegend=False)
    figure.add_bar(
        x=rows.value,
        y=rows.position,
        orientation="h",
        width=0.75,
        marker_color=bars.colours,
        marker_pattern_shape=["/" if hatched else "" for hatched in bars.hatched],
        error_x={"array": rows.high - rows.value, "arrayminus": rows.value - rows.low},
        hoverinfo="x",
    )
    values = [f" {value:.3f}" for value in rows.value]
    written = {"mode": "text", "textposition": "middle right", "hoverinfo": "skip"}
    figure.add_scatter(x=bars.ends, y=rows.position, text=values, **written)
    for position, words in bars.headings.items():
        place = {"x": 0, "y": position, "xanchor": "left", "bgcolor": "white"}
        figure.add_annotation(text=f"<b>{text(words)}</b>", showarrow=False, **place)
    figure.update_xaxes(title=bars.caption, title_font_size=12, range=[0, 1.1 * bars.reach])
    ticks = {"tickvals": rows.position.tolist(), "ticktext": [text(label) for label in rows.label]}
    return figure.update_yaxes(range=[bars.depth, -0.7], showgrid=False, **ticks)


def curves(
    title: str, lines: Mapping[str, ArrayLike], x: str, y: str, at: ArrayLike | None = None
) -> go.Figure | None:
    """Lines over `at`, or over 1, 2, 3, … Lines of one point are drawn as bars."""
    arrays = {name: np.asarray(values, np.float32) for name, values in lines.items()}
    if not (arrays := {name: values for name, values in arrays.items() if len(values)}):
        return None
    labels = [text(METRICS.get(name) or method_words(name)) for name in arrays]
    colours = [
        METHODS.get(name, BASELINE if name in BASELINES else LINES[index % len(LINES)])
        for index, name in enumerate(arrays)
    ]
    if max(map(len, arrays.values())) == 1:
        where = "" if at is None else f" ({x}: {np.asarray(at)[0]:g})"
        return _columns(title + where, labels, np.concatenate([*arrays.values()]), colours, y)
    figure = canvas(title, 320, xaxis_title=x, yaxis_title=y, showlegend=True)
    for index, (name, values) in enumerate(arrays.items()):
        figure.add_scatter(
            x=np.arange(1, len(values) + 1) if at is None else at,
            y=values,
            name=labels[index],
            mode="lines" if len(values) > FEW else "lines+markers",
            line_color=colours[index],
            line_dash="solid" if name in METHODS else DASHES[index % len(DASHES)],
            # Open markers of different shapes still show where they coincide.
            marker={"symbol": SYMBOLS[index % len(SYMBOLS)], "size": 10, "line_width": 1.5},
        )
    if len(points := np.asarray(figure.data[0].x)) <= FEW and points.dtype.kind == "i":
        figure.update_xaxes(tickvals=points.tolist())
    return figure


def losses(by_network: Mapping[str, Sequence[float]]) -> go.Figure | None:
    """`run.losses`: a small chart for each network, since their scales differ."""
    if not (trained := {name: values for name, values in by_network.items() if len(values)}):
        return None
    across = min(len(trained), 3)
    down = -(-len(trained) // across)
    grid = {"rows": down, "columns": across, "pattern": "independent", "ygap": 0.42}
    figure = canvas("Training losses", 90 + 190 * down, grid=grid, showlegend=False, margin_t=70)
    for index, (name, values) in enumerate(trained.items()):
        number = index + 1 if index else ""
        steps = np.array_split(np.arange(len(values)), min(len(values), MOST_STEPS))
        series = np.asarray(values, np.float32)
        figure.add_scatter(
            x=[int(stretch[-1]) + 1 for stretch in steps],
            y=np.array([series[stretch].mean() for stretch in steps]),
            xaxis=f"x{number}",
            yaxis=f"y{number}",
            name=text(name),
            mode="lines" if len(steps) > FEW else "lines+markers",
            line_color=next((shade for m, shade in METHODS.items() if name.startswith(m)), INK),
        )
        figure.update_layout({f"xaxis{number}": {"title": {"text": "step", "standoff": 4}}})
        above = {"xref": f"x{number} domain", "yref": f"y{number} domain", "yanchor": "bottom"}
        figure.add_annotation(text=f"<b>{text(name)}</b>", x=0.5, y=1, showarrow=False, **above)
    return figure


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
    """(true, predicted) counts as shares of each true class, side by side."""
    shares = {
        method_words(method): matrix / matrix.sum(1, keepdims=True).clip(1)
        for method, matrix in panels.items()
    }
    figure = heat(title, shares, "predicted", "true")
    spelt = [text(name) for name in names]
    figure.update_traces(x=spelt, y=spelt, hovertemplate="%{y} as %{x}: %{z:.0%}<extra></extra>")
    if len(names) <= FEW:
        figure.update_traces(texttemplate="%{z:.0%}")
    figure.update_xaxes(type="category", tickangle=-45, dtick=1, tickfont_size=10)
    figure.update_yaxes(type="category", dtick=1)
    return figure.update_layout(height=220 + 26 * len(names))


def counts(title: str, names: Sequence[str], values: ArrayLike, unit: str) -> go.Figure:
    """One bar for each class, in its colour."""
    colours = [colour(index) for index in range(len(names))]
    return _columns(title, [text(name) for name in names], values, colours, unit)


def ratios(title: str, rows: pd.DataFrame) -> go.Figure | None:
    """Each task's `speedup` over its baseline, which `variant` names, and its `target`."""
    if rows.empty:
        return None
    figure, names = canvas(title, 130 + 34 * len(rows)), (rows.task + ": " + rows.variant).tolist()
    dot = {"size": 9, "color": METHODS["ours"]}
    written = {"texttemplate": " %{x:.3~r}×", "textposition": "top right", "cliponaxis": False}
    figure.add_scatter(
        x=rows.speedup, y=names, mode="markers+text", marker=dot, name="speedup", **written
    )
    tick = {"size": 18, "symbol": "line-ns-open", "color": INK}
    figure.add_scatter(x=rows.target, y=names, mode="markers", marker=tick, name="target")
    return figure.update_xaxes(title="times as fast", type="log", dtick=1).update_yaxes(
        autorange="reversed"
    )


def _columns(
    title: str, labels: Sequence[str], values: ArrayLike, colours: Sequence[str], unit: str
) -> go.Figure:
    figure = canvas(title, 280, yaxis_title=unit, xaxis_type="category")
    written = {"texttemplate": "%{y:,.3~f}", "textposition": "outside", "cliponaxis": False}
    return figure.add_bar(x=labels, y=values, marker_color=colours, **written)
