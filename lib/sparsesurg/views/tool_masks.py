"""The figures of `active_masks`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
from torch import nn

from sparsesurg.methods.instruments.naming import THRESHOLD
from sparsesurg.methods.instruments.segmenter import ToolSegmenter
from sparsesurg.pipeline.clips import VideoClip
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.study.border import find_crop
from sparsesurg.views.charts import curves
from sparsesurg.views.pictures import examples, gallery, glow, overlay

COLUMNS = 5
METHODS = ("weak_only", "paper", "control", "ours")
Example = tuple[VideoClip, int, np.ndarray]  # a clip, a position in it, and that frame's picture


@torch.no_grad()
def stages_figure(
    run: Experiment, clips: Sequence[VideoClip], before: Any, after: Any
) -> go.Figure | None:
    """How `ours` finds instruments, in a few frames of one video, `before` and `after` masks."""
    rows, columns = defaultdict(list), []
    for clip, position, picture in _examples(run, clips):
        square = find_crop(clip.video).cut(picture, 2 * run.features.size)
        patches = clip.patches(np.array([position])).movedim(1, -1)
        stages = {"probe": (after.namer.probe(patches)[0, ..., 0] - THRESHOLD).sigmoid()}
        for name, model in {"from presence": before if run.trains else None, "ours": after}.items():
            if isinstance(model, ToolSegmenter):
                stages[name] = model.foreground(model.resized(run.send(square[None])))[0].sigmoid()
        columns.append(f"frame {clip.frames[position]}")
        rows["picture"].append(square)
        for name, probs in stages.items():
            rows[name].append(glow(probs.cpu().numpy(), square))
    return gallery(f"Where is an instrument, in {clips[0].video.name}?", rows, columns)


def masks_figure(
    run: Experiment, clips: Sequence[VideoClip], legend: dict[int, str]
) -> go.Figure | None:
    """The masks that the run wrote for a few frames of one video, below any true ones."""
    video = clips[0].video
    written = run.predictions.root / "mask"
    methods = [method for method in METHODS if (written / method / video.name).is_dir()]
    rows, columns = defaultdict(list), []
    for clip, position, picture in _examples(run, clips):
        frame = clip.frames[position]
        columns.append(f"frame {frame}")
        if frame in clip.mask_files:
            rows["truth"].append(overlay(picture, clip.true_mask(frame), legend))
        for method in methods:
            mask = run.predictions.read_mask("mask", method, video, frame)
            rows[method].append(overlay(picture, mask, legend))
    return gallery(f"{video.name} in {run.data}", rows, columns, list(legend.values()))


@torch.no_grad()
def maps_figure(
    run: Experiment, clips: Sequence[VideoClip], rounds: Sequence[nn.Module], predict: Callable
) -> go.Figure | None:
    """The paper's likeliest tool before the CRF, from the first and last of a network's rounds."""
    rows, columns = defaultdict(list), []
    for clip, position, picture in _examples(run, clips):
        columns.append(f"frame {clip.frames[position]}")
        rows["picture"].append(picture)
        for number in sorted({0, len(rounds) - 1}):
            _, _, probs = predict(rounds[number], clip.patches())
            likeliest = probs[position].amax(0, keepdim=True).cpu().numpy()
            (plane,) = find_crop(clip.video).restore(likeliest)
            rows[f"round {number}" if run.trains else "paper"].append(glow(plane, picture))
    return gallery(f"The paper's p, in {clips[0].video.name}", rows, columns)


def rounds_figure(scores: pd.DataFrame, metrics: Sequence[str], data: str) -> go.Figure | None:
    """The scores of `paper` after each round, from the rows of scores.csv."""
    rows = scores[(scores["class"] == "") & scores.variant.str.startswith("round")]
    table = rows.pivot_table("value", "variant", "metric", sort=False)
    lines = {metric: table[metric] for metric in metrics if metric in table}
    title, unit = f"paper, round by round, on {data}", "score without the CRF (fraction)"
    return curves(title, lines, "round", unit, np.arange(len(table)))


def _examples(run: Experiment, clips: Sequence[VideoClip]) -> list[Example]:
    """Frames that the gate allows, among those with masks if there are any."""
    places = {int(n): (clip, t) for clip in clips for t, n in enumerate(clip.frames)}
    frames = np.array(list(clips[0].mask_files or places))
    pictures = examples(run.study, clips[0].video, frames, COLUMNS)
    return [(*places[frame], picture) for frame, picture in pictures.items()]
