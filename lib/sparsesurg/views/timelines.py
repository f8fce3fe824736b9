"""Timelines as coloured ribbons."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from sparsesurg.metrics.timelines import segments
from sparsesurg.pipeline.wording import BASELINES, METHODS, method_words
from sparsesurg.views.theme import GREY, canvas, colour, slides, text

MOST = 12  # videos in one figure


def ribbons(
    title: str, times: np.ndarray, rows: Mapping[str, np.ndarray], names: Sequence[str]
) -> go.Figure:
    """One ribbon per row of labels. −1 is left blank, and a cluster without a class is grey."""
    known = BASELINES | METHODS
    rows = {method_words(row) if row in known else row: labels for row, labels in rows.items()}
    edges = np.append(times, times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 1)) / 60
    runs = [(row, *run) for row, labels in rows.items() for run in segments(np.asarray(labels))]
    figure = canvas(title, 130 + 30 * len(rows), barmode="overlay", bargap=0.15)
    for label in [*range(len(names)), -2]:
        of_label = [(text(row), start, end) for row, start, end, c in runs if max(c, -2) == label]
        if of_label:
            ys, starts, ends = map(list, zip(*of_label, strict=True))
            figure.add_bar(
                y=ys,
                base=edges[starts].round(4).tolist(),
                x=(edges[ends] - edges[starts]).round(4).tolist(),
                orientation="h",
                name=text(names[label]) if label >= 0 else "no class",
                marker={"color": colour(label), "line_width": 0},
                hovertemplate="%{fullData.name}, from %{base:.2f} min<extra></extra>",
            )
    order = [text(row) for row in reversed(list(rows))]
    figure.update_yaxes(categoryarray=order, range=[-0.5, len(rows) - 0.5], type="category")
    figure.update_layout(legend={"orientation": "h", "y": 1, "yanchor": "bottom"}, margin_t=85)
    return figure.update_layout(title_y=0.97, height=figure.layout.height + 30).update_xaxes(
        title="time (minutes)"
    )


def browse(
    title: str,
    videos: Mapping[str, tuple[np.ndarray, Mapping[str, np.ndarray]]],
    names: Sequence[str],
) -> go.Figure | None:
    """`ribbons` for each named (times, rows), behind a slider."""
    shown = list(videos.items())[:MOST]
    figures = {name: ribbons(title, times, rows, names) for name, (times, rows) in shown}
    return slides(figures, "video: ") if figures else None


def with_doubt(figure: go.Figure, times: np.ndarray, doubt: np.ndarray, limit: float) -> go.Figure:
    """Add a curve of uncertainty, and its limit, below the ribbons."""
    every = 1 + len(times) // 1000
    minutes, peaks = (
        times[::every] / 60,
        np.maximum.reduceat(doubt, np.arange(0, len(doubt), every)),
    )
    line = {"yaxis": "y2", "mode": "lines", "showlegend": False}
    figure.add_scatter(x=np.float32(minutes), y=np.float32(peaks), line_color="#222222", **line)
    figure.add_scatter(
        x=minutes[[0, -1]], y=[limit] * 2, line={"color": GREY, "dash": "dot"}, **line
    )
    below = {"domain": [0, 0.45], "range": [0, 0.55], "title": "uncertainty"}
    figure.update_layout(yaxis_domain=[0.5, 1], yaxis2=below, xaxis_anchor="y2")
    return figure.update_layout(height=figure.layout.height + 130)
