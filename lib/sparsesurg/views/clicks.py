"""Clicks, and what a method makes of them."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go
import torch
from torch import Tensor

from sparsesurg.kernels.diffusion import diffuse
from sparsesurg.models.frame_classifier import FrameClassifier
from sparsesurg.study.border import find_crop
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video
from sparsesurg.views.pictures import examples, gallery, glow
from sparsesurg.views.theme import canvas, colour, slides, text
from sparsesurg.views.timelines import ribbons, with_doubt

MOST_VIDEOS, MOST_PICTURES = 12, 7


def click_map(
    data: str,
    times: Mapping[Video, np.ndarray],
    clicks: Mapping[Video, Tensor],
    names: Sequence[str],
) -> go.Figure | None:
    """A row for each of the first videos, and a dot for each click."""
    shown = {video: clicks[video].cpu().numpy() for video in list(clicks)[:MOST_VIDEOS]}
    if not shown:
        return None
    figure = canvas(f"The clicks in {data}", max(240, 130 + 24 * len(shown)))
    for phase, name in enumerate(names):
        dots = [(text(v.name), t / 60) for v in shown for t in times[v][shown[v] == phase]]
        if dots:
            rows, minutes = zip(*dots, strict=True)
            marker = {"color": colour(phase), "size": 9}
            figure.add_scatter(x=minutes, y=rows, mode="markers", marker=marker, name=text(name))
    order = [text(video.name) for video in reversed(shown)]
    figure.update_yaxes(type="category", categoryarray=order)
    return figure.update_xaxes(title="time (minutes)")


def saliency(
    study: Study,
    video: Video,
    frames: np.ndarray,
    clicks: Tensor,
    names: Sequence[str],
    network: FrameClassifier,
) -> go.Figure | None:
    """Some clicked frames, above the network's Grad-CAM maps for their phases."""
    phases = {n: c for n, c in zip(frames.tolist(), clicks.tolist(), strict=True) if c >= 0}
    pictures = examples(study, video, np.array(list(phases)), MOST_PICTURES)
    if not pictures:
        return None
    size = network.encoder.size
    squares = np.stack([find_crop(video).cut(picture, size) for picture in pictures.values()])
    labels = clicks.new_tensor([phases[frame] for frame in pictures])
    maps = network.grad_cam(torch.from_numpy(squares).to(clicks.device), labels).cpu().numpy()
    rows = {"click": list(squares), "Grad-CAM": list(map(glow, maps, squares, strict=True))}
    return gallery(f"Where it looks in {video.name}", rows, [names[c] for c in labels.tolist()])


def spreading(
    video: Video,
    times: np.ndarray,
    clicks: Tensor,
    names: Sequence[str],
    steps: Mapping[str, tuple[Tensor, Tensor, float]],
) -> go.Figure:
    """Diffusion from each (guess, uncertainty, τ), behind a slider."""
    figures = {}
    for step, (guess, uncertainty, tau) in steps.items():
        rows = {
            "clicks": clicks,
            "guess": guess,
            "spread": diffuse(clicks, guess, uncertainty, tau),
        }
        labels = {name: row.cpu().numpy() for name, row in rows.items()}
        figure = ribbons(f"Labels spreading in {video.name}", times, labels, names)
        figures[step] = with_doubt(figure, times, uncertainty.cpu().numpy(), tau)
    return slides(figures)
