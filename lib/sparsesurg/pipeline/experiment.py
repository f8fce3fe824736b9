"""A run of a paper's notebook: features in; a model, predictions and scores out."""

import json
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from IPython.display import Markdown, display
from numpy.typing import ArrayLike
from torch import Tensor

from sparsesurg.files import csv_text, save
from sparsesurg.pipeline import budgets
from sparsesurg.pipeline.checkpoint import Checkpoint
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.predictions import Predictions
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.speed.device import pick_device
from sparsesurg.speed.gpu import send
from sparsesurg.study.splits import Fold, folds
from sparsesurg.study.video import Video


class Experiment(Run):
    """What the four papers' notebooks do alike."""

    def __init__(self, notebook: str, namespace: dict[str, Any]) -> None:
        super().__init__(notebook, namespace)
        given = self.settings
        self.device = pick_device(given["device"])
        self.features = Features(
            self.study, given["encoder"], given["image_size"], self.device, given["features"]
        )
        self.model = Checkpoint(self.notebook, given, self.features.identity)
        self._taught_by = self.model.tally("patients", [])
        self.trains = not given["checkpoint"]
        self.scores, self.budgets = Scoreboard(given["seed"]), budgets.Budgets()
        self.reseed()

    def lap(self, step: str) -> None:
        """A step includes the work that it left in the GPU's queue."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        super().lap(step)

    def send(self, values: Tensor | ArrayLike) -> Tensor:
        """Values from the host, on the run's device."""
        return send(values, self.device)

    def reseed(self) -> None:
        """Start NumPy's and torch's random numbers again from the run's seed."""
        self.rng = np.random.default_rng(self.settings["seed"])
        torch.manual_seed(self.settings["seed"])

    @property
    def predictions(self) -> Predictions:
        """The writer of OUT/predictions."""
        return Predictions(self.out / "predictions")

    def unseen(self, videos: Sequence[Video]) -> list[Video]:
        """The videos whose patients gave no label to `checkpoint` or `start_from`."""
        return [video for video in videos if video.patient not in self._taught_by]

    def folds(self, learnable: Sequence[Video], scorable: Sequence[Video]) -> list[Fold]:
        """Who learns and who is scored. A checkpoint is scored on every patient new to it."""
        if not self.trains:
            return [Fold([], self.unseen(scorable))]
        return folds(learnable, self.unseen(scorable), self.settings["folds"])

    def need_pictures(self) -> None:
        """Skip a notebook that can't work from precomputed features."""
        if self.study.videos[0].precomputed:
            self.skip("This notebook needs pictures. Put videos, not features, in `videos/`.")

    def skip(self, cure: str, status: str = "skipped") -> NoReturn:
        """End the notebook without a fault, saying what a person should do first."""
        self._write([])
        self.record(status, cure)
        display(Markdown(f"**{status.capitalize()}.** {cure}"))
        raise SystemExit(0)

    def finish(self, taught_by: Sequence[Video] = (), note: str = "") -> Markdown:
        """Write the scores and the model, and answer the notebook's question."""
        self._write(taught_by)
        if not self.scores.rows:
            note = f"{note} Nothing was scored: no patient with labels could be held out.".strip()
        self.record("finished", note)
        return Markdown(f"On {self.data}:\n\n{self.scores.verdict()}\n\n{note}")

    def _write(self, taught_by: Sequence[Video]) -> None:
        self.model.tally("patients", (video.patient for video in taught_by))
        self.model.save(self.out)
        save(self.out / "scores.csv", csv_text(self.scores.table()))
        save(self.out / budgets.FILE, csv_text(self.budgets.table()))
        metrics: dict[str, dict[str, dict[str, float]]] = {}
        bars = ["score,value"]
        for row in self.scores.headline().itertuples():
            metrics.setdefault(row.task, {}).setdefault(row.method, {})[row.metric] = row.value
            if row.metric != "wmae":  # the one headline score that is not a fraction
                bars.append(f"{row.task} {row.metric}: {row.method},{row.value}")
        (self.out / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
        (self.out / "headline.csv").write_text("\n".join(bars) + "\n")
