"""How every figure looks and is shown."""

from collections.abc import Mapping
from colorsys import hls_to_rgb
from html import escape

import plotly.graph_objects as go

# Okabe and Ito's colours, then Paul Tol's muted ones: both are made for colour-blind readers.
PALETTE = [
    *("#E69F00", "#56B4E9", "#009E73", "#F0E442", "#0072B2", "#D55E00", "#CC79A7"),
    *("#332288", "#44AA99", "#999933", "#882255", "#117733", "#DDCC77", "#AA4499"),
]
# These were picked one by one, each as far as possible in CIELAB from all the others.
FURTHER = ["#664411", "#115555", "#554466", "#882211", "#EECCFF", "#445500"]
TOOLS = [
    *("#66EE66", "#FF1188", "#8888FF", "#00EEFF", "#FFAA88"),
    *("#8811AA", "#DD0033", "#449900", "#FF77FF", "#BBEEBB"),
]
GOLDEN_RATIO = 0.618034  # of the colour wheel, so that hues never repeat
GREY = "#BBBBBB"
# Methods have colours that no class has.
METHODS, BASELINE = {"paper": "#6699CC", "ours": "#BB5566"}, "#999999"
# plotly's cloud button would upload the figure, and with it any patient's frames.
CONFIG = {"showSendToCloud": False, "displaylogo": False, "responsive": True}
AXIS = {"automargin": True, "gridcolor": "#EEEEEE", "zeroline": False}
LOOK = go.layout.Template(
    layout={
        "colorway": PALETTE,
        "font": {"family": "system-ui, sans-serif", "color": "#222222"},
        "margin": {"l": 10, "r": 10, "t": 45, "b": 10},
        "plot_bgcolor": "white",
        "title": {"x": 0, "xref": "container", "pad": {"l": 8}, "font": {"size": 15}},
        "xaxis": AXIS,
        "yaxis": AXIS,
    }
)


def colour(index: int) -> str:
    """The colour of a class, by its position in the study's list; grey for none."""
    listed = PALETTE + FURTHER
    if index < len(listed):
        return listed[index] if index >= 0 else GREY
    shares = hls_to_rgb(index * GOLDEN_RATIO % 1, 0.35 + 0.15 * (index % 3), 0.7)
    return "#" + "".join(f"{round(255 * share):02X}" for share in shares)


def tool_colour(index: int) -> str:
    """The colour of a tool that is shown beside phases or tissues."""
    return TOOLS[index] if index < len(TOOLS) else colour(256 + index)


def text(name: object) -> str:
    """A user's name for something, kept from being read as plotly's markup."""
    return escape(str(name), quote=False)


def canvas(title: str, height: int, **layout: object) -> go.Figure:
    """An empty figure."""
    return go.Figure(
        layout={"template": LOOK, "title_text": text(title), "height": height, **layout}
    )


def slides(figures: Mapping[str, go.Figure], prefix: str = "") -> go.Figure:
    """Several figures of one layout behind a slider, which needs no kernel."""
    owners = [label for label, figure in figures.items() for _ in figure.data]
    first = next(iter(figures))
    merged = go.Figure(
        [t for figure in figures.values() for t in figure.data], figures[first].layout
    )
    for trace, owner in zip(merged.data, owners, strict=True):
        trace.visible = owner == first
    steps = [
        {
            "label": text(label),
            "method": "restyle",
            "args": ["visible", [o == label for o in owners]],
        }
        for label in figures
    ]
    slider = {"steps": steps, "currentvalue": {"prefix": prefix}, "pad": {"t": 65, "r": 30}}
    if len(figures) > 1:
        merged.update_layout(sliders=[slider], height=merged.layout.height + 130)
    return merged


def show(figure: go.Figure | None) -> None:
    """Display a figure, in Lab and in the saved notebook alike. None is "nothing to draw"."""
    if figure is not None:
        figure.show(renderer="plotly_mimetype", config=CONFIG)
