"""How long each tool was in view, and how far its tip moved in the picture."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sparsesurg.views.report.cases import Case

MEASURES = {
    "seconds_in_view": "Seconds in view",
    "appearances": "Appearances",
    "path_length": "Path of the tip, in picture widths",
    "mean_speed": "Mean speed of the tip, in picture widths a second",
}


def tool_usage(cases: Sequence[Case]) -> pd.DataFrame:
    """tools.csv: a row for each case and tool. Nothing is counted across a gap in a track."""
    rows = []
    for case in cases:
        if case.tracks.empty or case.video.precomputed:
            continue
        times = np.unique(case.tracks.time)
        step = np.median(np.diff(times)) if len(times) > 1 else 0.0
        for tool, points in case.tracks.sort_values("time").groupby("tool"):
            moves = points.groupby("track")[["time", "x", "y"]].diff()
            moves = moves[moves.time <= 1.5 * step]
            path = np.hypot(moves.x, moves.y).sum() / case.video.size[1]
            seen = np.unique(points.time)
            unbroken = np.diff(seen) <= 1.5 * step
            appearances = len(seen) - unbroken.sum()
            seconds = np.diff(seen)[unbroken].sum() + appearances * step
            speed = path / moves.time.sum() if moves.time.sum() else np.nan
            rows.append((case.video.name, tool, seconds, appearances, path, speed))
    return pd.DataFrame(rows, columns=["video", "tool", *MEASURES]).round(4)
