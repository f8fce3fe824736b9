"""The figures for a paper, drawn without a browser and saved as SVG, PDF and PNG."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sparsesurg.pipeline.wording import clock, counted
from sparsesurg.views.bars import Bars
from sparsesurg.views.report.durations import Durations

FORMATS = ("svg", "pdf", "png")
INK = "#222222"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,  # a name may hold dollar signs
    "svg.fonttype": "none",  # text stays text, which an editor can change
    "svg.hashsalt": "sparsesurg",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "ytick.major.size": 0,
}
# Some journals refuse Type 3 fonts. TrueType ones take 0.3 s a figure, so few figures get them.
FOR_PRINT: dict[Any, Any] = STYLE | {"pdf.fonttype": 42}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@rc_context(STYLE)
def save_bars(stem: Path, bars: Bars) -> None:
    """A chart of scores."""
    axes, rows = _axes(bars.title, 4.6, 0.22 * (bars.depth + 0.7)), bars.rows
    drawn = axes.barh(rows.position, rows.value, 0.75, color=bars.colours)
    for bar, hatched in zip(drawn, bars.hatched, strict=True):
        if hatched:
            bar.set(hatch="////", edgecolor=bar.get_facecolor(), facecolor="white")
    axes.hlines(rows.position, rows.low, rows.high, INK, linewidth=1)
    for end, position, value in zip(bars.ends, rows.position, rows.value, strict=True):
        axes.text(end + bars.reach / 100, position, f"{value:.3f}", va="center")
    for position, words in bars.headings.items():
        axes.text(0, position, words, va="center", weight="bold")
    axes.set_yticks(rows.position, rows.label)
    axes.set(xlim=(0, bars.reach), ylim=(bars.depth, -0.7))
    axes.set_xlabel(bars.caption, fontsize=8)
    _save(axes, stem)


@rc_context(FOR_PRINT)
def save_cases(stem: Path, durations: Durations, colours: Mapping[str, str], data: str) -> None:
    """Every operation's timeline, on one time axis."""
    count = len(durations.used)
    title = f"{durations.kind.capitalize()}s of {counted(count, 'operation')} in {data}"
    pitch = float(np.clip(8 / count, 0.1, 0.26))  # inches a row
    axes = _axes(title, 6, pitch * count)
    for row, (case, ribbon) in enumerate(durations.used.items()):
        segments = ribbon.segments
        spans = np.column_stack([segments.start - case.span[0], segments.end - segments.start]) / 60
        axes.broken_barh(
            spans, (row - 0.4, 0.8), facecolors=segments.label.map(colours), linewidth=0
        )
    usual = next(iter(durations.sources))
    names = [
        case.video.name if ribbon.source == usual else f"{case.video.name} ({ribbon.source})"
        for case, ribbon in durations.used.items()
    ]
    axes.set_yticks(range(count), names, fontsize=min(9, 62 * pitch))
    axes.set(ylim=(count - 0.4, -0.6), xlim=(0, None))
    axes.set_xlabel(f"Minutes from the start. {sources_sentence(durations)}")
    key = [Patch(color=colours[name]) for name in durations.names]
    axes.legend(key, durations.names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _save(axes, stem)


@rc_context(FOR_PRINT)
def save_durations(
    stem: Path,
    durations: Durations,
    colours: Mapping[str, str],
    groups: Mapping[str, list[str]],
    data: str,
) -> None:
    """For each class, and each group: a box of the quartiles, and a dot for each operation."""
    minutes = durations.seconds / 60
    samples = [
        (name, group, values)
        for name in durations.names
        for group, videos in (groups or {"": minutes.index}).items()
        if len(values := minutes[name][minutes.index.isin(videos)].dropna().to_numpy())
    ]
    axes = _axes(f"Durations of the {durations.kind}s in {data}", 5, 0.34 * len(samples))
    labels = []
    for row, (name, group, values) in enumerate(samples):
        low, median, high = np.percentile(values, (25, 50, 75))
        axes.barh(row, high - low, 0.7, low, color=colours[name], alpha=0.6)
        axes.vlines(median, row - 0.35, row + 0.35, INK, linewidth=1.5)
        spread = np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]  # so that no dot hides another
        axes.plot(values, row + spread, "o", color=INK, markersize=3, fillstyle="none", mew=0.6)
        sample = f"{name}, {group}" if group else name
        labels.append(f"{sample}: {clock(60 * median)} (n = {len(values)})")
    axes.set_yticks(range(len(samples)), labels)
    axes.set(ylim=(len(samples) - 0.4, -0.6), xlim=(0, 1.04 * minutes.max(axis=None)))
    axes.set_xlabel(
        f"Minutes: median, quartiles and each operation.\n{sources_sentence(durations)}"
    )
    _save(axes, stem)


def sources_sentence(durations: Durations) -> str:
    """How the timelines came about."""
    return f"Timelines: {', '.join(f'{n} {source}' for source, n in durations.sources.items())}."


def _axes(title: str, width: float, height: float) -> Axes:
    """Axes of this size, in inches. Their labels lie outside it, and widen the saved figure."""
    axes = Figure((width, height)).add_axes((0, 0, 1, 1))
    axes.set_title(title, loc="left", fontsize=10, y=1)
    return axes


def _save(axes: Axes, stem: Path) -> None:
    stem.parent.mkdir(exist_ok=True)
    figure = axes.get_figure(root=True)
    assert figure is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the SVG has every character
        box = figure.get_tightbbox().padded(0.1)
        for ending in FORMATS:
            path = stem.with_name(f"{stem.name}.{ending}")
            figure.savefig(path, dpi=300, bbox_inches=box, metadata=UNDATED[ending])
