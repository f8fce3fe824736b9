"""Figures of label interpolation: a toy, and each method's masks side by side."""

from collections.abc import Callable, Mapping

import numpy as np
import plotly.graph_objects as go
import torch
from torch import Tensor

from sparsesurg.views.charts import heat
from sparsesurg.views.pictures import captioned, gallery, glow, overlay
from sparsesurg.views.theme import slides

TOY_SIDE = 64
ACROSS = 4  # tiles


def moving_square(
    title: str, panels: Callable[..., Mapping[str, Tensor]], device: torch.device
) -> go.Figure:
    """A textured square moves ever further over a still background, behind a slider.

    `panels(target, key, mask)` makes maps from 0 to 1 out of the two (1, 3, S, S) pictures and the
    key's (1, 2, S, S) one-hot mask.
    """
    y, x = torch.meshgrid(*[torch.arange(TOY_SIDE) * 40 / TOY_SIDE] * 2, indexing="ij")
    square = ((x - 12).abs() < 8) & ((y - 20).abs() < 8)
    background = 60 + 40 * (0.9 * x).sin() * (0.7 * y).cos()
    texture = 200 + 40 * (0.6 * x).cos() * y.sin()
    mask, figures = torch.stack([~square, square]).float()[None], {}
    for shift in (2, 4, 8, 21):
        key, target = (texture.roll(s, 1).where(square.roll(s, 1), background) for s in (0, shift))
        toy = (target.expand(1, 3, -1, -1), key.expand(1, 3, -1, -1), mask)
        maps = panels(*(part.to(device) for part in toy))
        shown = {"key": key / 255, "target": target / 255}
        shown |= {name: values.squeeze().cpu() for name, values in maps.items()}
        figures[f"{shift} pixels"] = heat(title, shown, "x (pixels)", "y (pixels)")
    return slides(figures, "moved by ")


def compare_masks(
    title: str,
    pictures: Mapping[int, np.ndarray],
    masks: Mapping[int, Mapping[str, np.ndarray]],
    confidence: Mapping[int, np.ndarray],
    tools: Mapping[int, str],
) -> go.Figure | None:
    """For each frame, behind a slider: its picture, the flow's confidence, and each named mask."""
    sheets = {}
    for frame, picture in pictures.items():
        tiles = {"picture": picture}
        if frame in confidence:
            tiles["confidence"] = glow(confidence[frame], picture)
        tiles |= {name: overlay(picture, mask, tools) for name, mask in masks[frame].items()}
        named = [captioned(name, tile) for name, tile in tiles.items()]
        rows = {" " * (1 + i): named[i : i + ACROSS] for i in range(0, len(named), ACROSS)}
        if sheet := gallery(title, rows, legend=list(tools.values())):
            sheets[str(frame)] = sheet
    return slides(sheets, "frame ") if sheets else None
