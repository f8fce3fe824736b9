"""Choosing what SurgMINT shows of its predictions: figures of test videos, and films."""

import shutil
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import plotly.graph_objects as go
import torch
from torch import Tensor

from sparsesurg.evaluation.detection import Found, sure, true_boxes
from sparsesurg.evaluation.instruments import Instruments
from sparsesurg.evaluation.mask_fill import Fill, HiddenMask, MaskFilling, iou_by_distance
from sparsesurg.evaluation.tasks import Tasks
from sparsesurg.evaluation.workflow import ByVideo
from sparsesurg.study.video import Video
from sparsesurg.views.charts import curves
from sparsesurg.views.filling import compare_masks
from sparsesurg.views.film import HEIGHT, Label, write_film
from sparsesurg.views.pictures import boxed, examples, gallery, overlay
from sparsesurg.views.scene import coming_next, scene_painter, track_labels
from sparsesurg.views.timelines import browse


def key_frames(filling: MaskFilling) -> go.Figure | None:
    """Some of the given keys of the video that has the most, with their tools painted."""
    if not filling.videos:
        return None
    video = max(filling.videos, key=lambda video: len(filling.given[video]))
    pictures = examples(filling.run.study, video, np.array(filling.given[video]), 4)
    tiles = [overlay(pictures[n], filling.mask(video, n), filling.tools) for n in pictures]
    rows, columns = {"picture": list(pictures.values()), "mask": tiles}, list(pictures)
    return gallery(f"Key frames of {video.name}", rows, columns, list(filling.tools.values()))


@torch.no_grad()
def filled_masks(
    filling: MaskFilling,
    video: Video,
    methods: Mapping[str, Fill],
    warp_key: Callable[..., tuple[Tensor, Tensor]],
) -> go.Figure | None:
    """Ten frames from one stretch of the video with the most masks; nothing for other videos."""
    if video != max(filling.test or filling.videos, key=lambda v: len(filling.files[v])):
        return None
    files, keys, run = filling.files[video], filling.given[video], filling.run
    between = np.setdiff1d(list(files) if len(files) > len(keys) + 5 else video.frames, keys)
    pictures = examples(run.study, video, between[len(between) // 3 :][:40], 10)
    masks: dict[int, dict[str, np.ndarray]] = {frame: {} for frame in pictures}
    confidence: dict[int, np.ndarray] = {}
    for interval in filling.intervals(video, pictures):
        for method, fill in methods.items():
            for frame, mask in zip(interval.frames, fill(interval), strict=True):
                masks[frame][method] = mask
        if "paper" in methods:
            maps = warp_key(*filling.tensors(interval))[1][:, 0].cpu().numpy()
            confidence |= zip(interval.frames, maps, strict=True)
    for frame in masks.keys() & files.keys():
        masks[frame]["truth"] = filling.mask(video, frame)
    title = f"Filling in {video.name} of {run.data}"
    return compare_masks(title, pictures, masks, confidence, filling.tools)


def fill_by_distance(filling: MaskFilling, hidden: list[HiddenMask]) -> go.Figure | None:
    """How each method's tool IoU falls with the distance from a key."""
    if not hidden:
        return None
    table, title = iou_by_distance(hidden), f"Hidden masks in {filling.run.data}"
    return curves(title, dict(table), "frames from the nearest key", "tool IoU", table.index)


def ribbons(tasks: Tasks, task: str, probs: Mapping[str, ByVideo]) -> go.Figure | None:
    """Each test video's phases or steps: the truth, and each method's."""
    videos = {}
    for video in tasks.test[task]:
        frames = tasks.sampled[video]
        rows = {method: probs[method][video].argmax(1).cpu().numpy() for method in probs}
        videos[video.name] = (
            video.time_of(frames),
            {"truth": tasks.labels(task, video, frames)} | rows,
        )
    return browse(f"{task.capitalize()}s in {tasks.run.data}", videos, tasks.names[task])


def countdown(tasks: Tasks, seconds: Mapping[str, ByVideo]) -> go.Figure | None:
    """Each method's countdown to the class in the middle of the first test video."""
    if not tasks.test["anticipation"]:
        return None
    video = tasks.test["anticipation"][0]
    frames, labels = tasks.sampled[video], tasks.truth[tasks.anticipated][video]
    middle = labels[labels >= 0][np.count_nonzero(labels >= 0) // 2]
    lines = {"truth": tasks.labels("anticipation", video, frames)[:, middle]}
    lines |= {method: seconds[method][video][:, middle].cpu().numpy() for method in seconds}
    title = f"Countdown to {tasks.names['anticipation'][middle]} in {video.name}"
    return curves(title, lines, "time (minutes)", "seconds to go", video.time_of(frames) / 60)


def instrument_boxes(instruments: Instruments, found: Mapping[str, Found]) -> go.Figure | None:
    """Five annotated frames of the first test video, with each method's sure boxes."""
    tasks, task = instruments.tasks, "instrument"
    if task not in tasks.regional or not tasks.test[task]:
        return None
    video = tasks.test[task][0]
    pictures = examples(tasks.run.study, video, np.array(list(instruments.regions[video])), 5)
    rows: dict[str, list[np.ndarray]] = {method: [] for method in ("truth", *found)}
    for frame, picture in pictures.items():
        place = video, frame
        rows["truth"].append(boxed(picture, *true_boxes(instruments, task, place)))
        for method, by_task in found.items():
            rows[method].append(boxed(picture, *sure(by_task, place)[task]))
    columns = [f"frame {frame}" for frame in pictures]
    return gallery(f"Instruments in {video.name}", rows, columns, tasks.names[task])


def write_films(
    tasks: Tasks,
    filling: MaskFilling,
    timelines: Mapping[str, Mapping[str, ByVideo]],
    countdowns: Mapping[str, ByVideo],
    detections: Mapping[str, Found],
    height: int = HEIGHT,
) -> None:
    """exports/films: short test videos first, each with the last of the methods that it has."""
    run, folder = tasks.run, tasks.run.out / "exports" / "films"
    shutil.rmtree(folder, ignore_errors=True)
    found = next(reversed([*detections.values()]), {})
    ranked = sorted(tasks.videos, key=lambda v: (v not in tasks.scored, not v.whole, len(v.frames)))
    for video in ranked[: run.settings.films]:
        if tracks := filling.tracks.get(video):
            mask_of = partial(run.predictions.read_mask, "mask_fill", run.methods[-1], video)
            actions = [task for task in found if task == "action"]
            boxes = track_labels(tracks, _boxes(tasks, video, found, actions))
            legend = tracks.tools
        else:
            mask_of, boxes = None, _boxes(tasks, video, found, list(found))
            legend = tasks.names[next(iter(found))] if found else []
        lines = _lines(tasks, video, timelines, countdowns)
        painter = scene_painter(lines, boxes, mask_of, filling.tools)
        write_film(folder / f"{video.name}.mp4", run.study, video, painter, height, legend)
    run.lap("films")


def _lines(
    tasks: Tasks,
    video: Video,
    timelines: Mapping[str, Mapping[str, ByVideo]],
    countdowns: Mapping[str, ByVideo],
) -> dict[int, list[str]]:
    labels = {task: _last(probs, video).argmax(1) for task, probs in timelines.items()}
    columns = [[f"{task}: {tasks.names[task][c]}" for c in labels[task]] for task in labels]
    if countdowns:
        seconds, names = _last(countdowns, video), tasks.names["anticipation"]
        pairs = zip(seconds, labels.get(tasks.anticipated, seconds.argmin(1)), strict=True)
        columns.append([coming_next(row, now, names, tasks.horizon) for row, now in pairs])
    frames = tasks.sampled[video].tolist()
    return {frame: [column[i] for column in columns] for i, frame in enumerate(frames)}


def _boxes(tasks: Tasks, video: Video, found: Found, named: list[str]) -> dict[int, list[Label]]:
    boxes: dict[int, list[Label]] = {}
    for frame in tasks.frames[video].tolist() if named else ():
        if (video, frame) in found[named[0]]:
            shown = sure(found, (video, frame))
            classes = {task: shown[task][1].argmax(1).tolist() for task in named}
            boxes[frame] = [
                (box, classes[named[0]][i], ": ".join(tasks.names[t][classes[t][i]] for t in named))
                for i, box in enumerate(shown[named[0]][0].tolist())
            ]
    return boxes


def _last(by_method: Mapping[str, ByVideo], video: Video) -> np.ndarray:
    return list(by_method.values())[-1][video].cpu().numpy()
