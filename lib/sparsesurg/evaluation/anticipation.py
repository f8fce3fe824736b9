"""Writing and scoring countdowns, at every labelled frame."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from sparsesurg.evaluation.clip_loader import ClipLoader
from sparsesurg.evaluation.tasks import Tasks
from sparsesurg.evaluation.timelines import at_every_frame
from sparsesurg.evaluation.workflow import ByVideo, Readings, present
from sparsesurg.metrics.anticipation import anticipation_scores
from sparsesurg.study.video import Video

TASK = "anticipation"
PROBES = {"linear": ("causal", 0), "linear_ahead": ("sees 7 s ahead", 7)}  # variant and seconds
PROBE_FRAMES = 1000  # about the most that a probe is fitted on


def report_countdowns(
    tasks: Tasks, heads: Mapping[str, ByVideo], by_task: Mapping[str, Readings]
) -> dict[str, ByVideo]:
    """Write and score the (T, C) countdowns that there are, and give them by method."""
    run, names = tasks.run, tasks.names[TASK]
    paper, readings = heads.get(TASK, {}), by_task.get(tasks.anticipated, {})
    constant = {
        video: torch.full((len(frames), len(names)), tasks.horizon / 2)
        for video, frames in tasks.sampled.items()
    }
    ours = {video: r.countdowns for video, r in readings.items() if r.countdowns is not None}
    seconds = present(constant=constant, paper=paper, ours=ours)
    run.begin(TASK)
    run.scores.mark_live(TASK, "constant", "ours", "linear")
    if run.settings.causal:
        run.scores.mark_live(TASK, "paper")
    for method, by_video in seconds.items():
        arrays = {video: countdowns.cpu().numpy() for video, countdowns in by_video.items()}
        for video, frames in tasks.sampled.items():
            columns = dict(zip(names, arrays[video].T, strict=True))
            run.predictions.table(TASK, method, video, frames, columns)
        _score(tasks, method, arrays)
    return seconds


def score_lookahead(loader: ClipLoader, backbone: Callable[[Tensor], Tensor]) -> None:
    """Fit a linear countdown on the class token, of causal clips and of clips that end later."""
    tasks = loader.tasks
    if not (tasks.train[TASK] and tasks.test[TASK]):
        return
    every = 1 + sum(len(tasks.sampled[video]) for video in tasks.train[TASK]) // PROBE_FRAMES
    train = {video: tasks.sampled[video][::every] for video in tasks.train[TASK]}
    targets = np.concatenate([tasks.labels(TASK, video, train[video]) for video in train])
    for method, (variant, ahead) in PROBES.items():
        shifted = replace(loader, offsets=loader.offsets - loader.offsets[-1] + ahead)
        inputs = [shifted.class_tokens(backbone, video, train[video]) for video in train]
        probe = Ridge(10).fit(np.concatenate(inputs), np.nan_to_num(targets, nan=tasks.horizon))
        seconds = {}
        for video in tasks.test[TASK]:
            tokens = shifted.class_tokens(backbone, video, tasks.sampled[video])
            seconds[video] = probe.predict(tokens).reshape(len(tokens), -1).clip(0, tasks.horizon)
        _score(tasks, method, seconds, variant)


def _score(
    tasks: Tasks, method: str, seconds: Mapping[Video, np.ndarray], variant: str = ""
) -> None:
    units = []
    for video in tasks.test[TASK]:
        truth = tasks.labels(TASK, video, video.frames)
        guess = at_every_frame(video, tasks.sampled[video], seconds[video])
        units.append((video, anticipation_scores(truth, guess, tasks.horizon)))
    tasks.run.scores.add(TASK, method, units, variant)
