"""What does a mask buy? `ours` again, from fewer masks and from more."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np

from sparsesurg.evaluation.tool_masks.task import TASK, FoldModels, ToolMasks
from sparsesurg.methods.instruments.data import Frame, masked_frames
from sparsesurg.methods.instruments.segmenter import ToolSegmenter
from sparsesurg.metrics.scores import Scores
from sparsesurg.study.video import Video

NO_MASKS, CORRECTED = "presence only", "corrected clips"
Units = list[tuple[Video, Scores]]  # of frames or of clips


class Budget(NamedTuple):
    """A model, and the number of masks that it learned from."""

    model: ToolSegmenter
    masks: int


Budgets = dict[Video, dict[str, Budget]]  # for each held-out video, by name


def fit_budgets(task: ToolMasks, fitted: Sequence[FoldModels]) -> Budgets:
    """No mask and, with `budgets`, one from the middle of each training clip, then all."""
    run, budgets = task.run, Budgets()
    for models in fitted:
        clips, start = models.fold.clips, models.presence_only
        if not (isinstance(start, ToolSegmenter) and clips and models.fold.test):
            continue
        keys: list[Frame] = [(c, c.masked[len(c.masked) // 2]) for c in clips if len(c.masked)]
        trained = {NO_MASKS: Budget(start, 0)}
        amounts = {"a key frame a clip": keys, "all masks": masked_frames(clips)}
        if amounts["all masks"] == keys:
            del amounts["a key frame a clip"]
        for name, frames in amounts.items():
            if frames and run.settings.budgets:
                model = deepcopy(start)
                model.fit_masks(frames, clips, run.random_stream("ours", name))
                trained[name] = Budget(model, min(len(frames), model.config.max_masks))
        budgets |= dict.fromkeys(models.fold.test, trained)
    run.lap("budgets")
    return budgets


def record_budgets(
    task: ToolMasks,
    fitted: Sequence[FoldModels],
    budgets: Budgets,
    results: dict[tuple[str, str], Units],
) -> None:
    """Fill budgets.csv. `results` are by method and by variant, which may be a budget's name."""
    run = task.run
    for name in dict.fromkeys(name for trained in budgets.values() for name in trained):
        amount = np.mean([trained[name].masks for trained in budgets.values() if name in trained])
        run.budgets.add(TASK, name, float(amount), "ours", results["ours", name])
    by_video = [models for models in fitted for _ in models.fold.test]
    if not (run.trains and by_video):
        return
    for method in run.methods:
        if amount := np.mean([_mask_count(models, method) for models in by_video]):
            run.budgets.add(TASK, CORRECTED, float(amount), method, results[method, ""])
    if "paper" in run.methods:
        run.budgets.add(TASK, NO_MASKS, 0, "weak_only", results["weak_only", ""])


def _mask_count(models: FoldModels, method: str) -> int:
    if method == "ours" and models.ours:
        return min(len(models.masks), models.ours.config.max_masks)
    return sum(len(clip.masked) for clips in models.plans[method] for clip in clips)
