"""OUT/effort: how much the annotator had to do."""

import shutil
from collections.abc import Mapping

import numpy as np
import pandas as pd
from IPython.display import display
from torch import nn

from sparsesurg.evaluation.tool_masks.task import FoldModels, Paper, ToolMasks
from sparsesurg.files import csv_text, save
from sparsesurg.pipeline.clips import VideoClip
from sparsesurg.study.masks import IGNORE


def report_effort(
    task: ToolMasks, models: FoldModels, paper: Paper, times: Mapping[str, pd.DataFrame]
) -> None:
    """Write and show each round's work, and the tables of `times` that a person logged.

    The rounds are those of `paper` if it ran. A simulated annotator's pixels stand in for time,
    and those still wrong at the end show how well the corrections were learned.
    """
    run, rows = task.run, []
    for number, clips in enumerate(models.plans[run.methods[0]], start=1):
        row = {"round": number, "clips": len(clips), "masks": sum(len(c.masked) for c in clips)}
        if models.networks and run.settings.annotator == "simulated":
            before, final = models.networks["paper"][number - 1], models.networks["paper"][-1]
            row["corrected_pixels"] = sum(_wrong_pixels(paper, before, clip) for clip in clips)
            row["wrong_at_the_end"] = sum(_wrong_pixels(paper, final, clip) for clip in clips)
        rows.append(row)
    shutil.rmtree(run.out / "effort", ignore_errors=True)
    for name, table in {"rounds": pd.DataFrame(rows), **times}.items():
        if len(table):
            save(run.out / "effort" / f"{name}.csv", csv_text(table.round(4)))
            display(table.round(3))


def _wrong_pixels(paper: Paper, network: nn.Module, clip: VideoClip) -> int:
    _, _, probs = paper.predict(network, clip.patches())
    total = 0
    for position in clip.masked:
        truth = clip.true_mask(clip.frames[position])
        tools = np.where(np.isin(truth, clip.tool_ids), truth, 0)
        wrong = (clip.to_mask(probs[position]) != tools) & (truth != IGNORE)
        total += int(wrong.sum())
    return total
