"""Frames, and masks painted over them."""

import base64
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import plotly.graph_objects as go
from plotly.colors import hex_to_rgb
from torch import Tensor

from sparsesurg.study.border import resize
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video
from sparsesurg.views import gate
from sparsesurg.views.theme import canvas, colour, text

WIDTH = 220  # of one tile, in pixels
TRIES = 0.5, 0.25, 0.75, 0.0, 0.99  # places in a stretch, until one has a frame that is allowed


def examples(study: Study, video: Video, frames: np.ndarray, count: int) -> dict[int, np.ndarray]:
    """Up to `count` pictures of evenly spread `frames`, through the gate."""
    if video.precomputed or not len(frames):
        return {}
    frames = np.unique(frames)
    count = min(count, len(frames))
    stretches, chosen = np.arange(count), list[int]()
    for place in TRIES:
        candidates = frames[((stretches + place) * len(frames) / count).astype(int)]
        passed = np.isin(candidates, gate.allowed(study, video, candidates))
        chosen += candidates[passed].tolist()
        stretches = stretches[~passed]
    return dict(gate.pictures(study, video, chosen))


def overlay(
    picture: np.ndarray, ids: np.ndarray, classes: Mapping[int, str], grey: bool = True
) -> np.ndarray:
    """Paint each of `classes` in the colour of its position among them."""
    painted = np.repeat(picture.mean(-1, keepdims=True), 3, -1) if grey else picture.astype(float)
    for index, label in enumerate(classes):
        shade = np.array(hex_to_rgb(colour(index)))
        painted[ids == label] = 0.3 * painted[ids == label] + 0.7 * shade
    return painted.astype(np.uint8)


def boxed(picture: np.ndarray, corners: Tensor, probs: Tensor) -> np.ndarray:
    """Outline each of (n, 4) boxes in the colour of its likeliest class."""
    painted = picture.copy()
    for box, best in zip(corners.int().tolist(), probs.argmax(1).tolist(), strict=True):
        cv2.rectangle(painted, box[:2], box[2:], hex_to_rgb(colour(best)), 3)
    return painted


def glow(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """A map of values from 0 to 1, as a picture of another's size."""
    levels = (255 * resize(values.astype(np.float32), *like.shape[:2]).clip(0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)[..., ::-1].copy()


def captioned(name: str, picture: np.ndarray) -> np.ndarray:
    """A tile with a word of ours above it."""
    tile = resize(picture, WIDTH * picture.shape[0] // picture.shape[1], WIDTH)
    tile = np.pad(tile, ((22, 0), (0, 0), (0, 0)), constant_values=255)
    return cv2.putText(
        tile, name, (2, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (34,) * 3, 1, cv2.LINE_AA
    )


def gallery(
    title: str,
    rows: Mapping[str, Sequence[np.ndarray]],
    columns: Sequence[object] = (),
    legend: Sequence[str] = (),
) -> go.Figure | None:
    """Named rows of pictures, with a legend of class colours."""
    rows = {name: row for name, row in rows.items() if len(row)}
    if not rows:
        return None
    first, across = next(iter(rows.values()))[0], max(map(len, rows.values()))
    height = WIDTH * first.shape[0] // first.shape[1]
    sheet = np.full((len(rows), height + 4, across, WIDTH + 4, 3), 255, np.uint8)
    for i, row in enumerate(rows.values()):
        for j, picture in enumerate(row):
            sheet[i, 2:-2, j, 2:-2] = resize(picture, height, WIDTH)
    _, jpeg = cv2.imencode(".jpg", sheet.reshape(len(rows) * (height + 4), -1, 3)[..., ::-1])
    figure = canvas(title, 100 + int(len(rows) * height * min(1, 3.6 / across)))
    figure.add_image(
        source=f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", hoverinfo="skip"
    )
    for index, name in enumerate(legend):
        marker = {"color": colour(index), "symbol": "square", "size": 12}
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=marker, name=text(name))
    for update, names, step, count in (
        (figure.update_xaxes, columns, WIDTH + 4, across),
        (figure.update_yaxes, list(rows), height + 4, len(rows)),
    ):
        ticks = (np.arange(len(names)) + 0.5) * step
        update(
            tickvals=ticks.tolist(),
            ticktext=[text(name) for name in names],
            showgrid=False,
            ticks="",
        )
        update(constrain="domain", range=[0, count * step][:: 1 if names is columns else -1])
    return figure.update_layout(showlegend=bool(legend))
