"""A run of a paper's notebook: features in; a model, predictions and scores out."""

import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import torch
from IPython.display import Markdown, display
from numpy.typing import ArrayLike
from torch import Tensor

from sparsesurg.errors import InputError
from sparsesurg.files import csv_text, save
from sparsesurg.pipeline import budgets
from sparsesurg.pipeline.checkpoint import Checkpoint
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.outputs import whereabouts
from sparsesurg.pipeline.predictions import Predictions
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.saved import SavedModel, read_model, write_model
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.speed.device import pick_device
from sparsesurg.speed.gpu import send
from sparsesurg.study.splits import Fold, folds
from sparsesurg.study.video import Video

METHODS = {"both": ("paper", "ours"), "paper": ("paper",), "ours": ("ours",)}


class Experiment(Run):
    """What the papers' notebooks do alike."""

    def __init__(self, notebook: str, namespace: Mapping[str, Any]) -> None:
        super().__init__(notebook, namespace)
        settings = self.settings
        self.trains, self.earlier = not settings.checkpoint, self._earlier_model()
        self.device = pick_device(settings.device)
        self.features = Features(
            self.study, settings.encoder, settings.image_size, self.device, settings.features
        )
        self.model = Checkpoint(self.earlier, self.trains)
        self.model.agree("encoder", self.features.identity)
        self._taught_by = self.model.agree("patients", list[str]())
        self.scores, self.budgets = Scoreboard(settings.seed), budgets.Budgets()
        self.losses: dict[str, Sequence[float]] = {}  # by network, for losses.csv
        self._begun: set[str] = set()
        torch.manual_seed(settings.seed)

    @property
    def methods(self) -> tuple[str, ...]:
        """`paper`, `ours` or both: those that were asked for, and that a checkpoint has."""
        asked = METHODS[self.settings.methods]
        if self.trains or self.earlier is None:
            return asked
        trained = self.earlier.settings["methods"]
        if not set(asked) & set(METHODS[trained]):
            raise InputError(f"{self.earlier.source} has only {trained}, not {asked[0]}.")
        return METHODS[self.settings.resolve("methods", trained)] if len(asked) > 1 else asked

    @property
    def predictions(self) -> Predictions:
        """The writer of OUT/predictions."""
        return Predictions(self.out / "predictions")

    def lap(self, step: str) -> None:
        """A step includes the work that it left in the GPU's queue."""
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        super().lap(step)

    def send(self, values: Tensor | ArrayLike) -> Tensor:
        """Values from the host, on the run's device."""
        return send(values, self.device)

    def random_stream(self, *names: object) -> np.random.Generator:
        """Seed torch, and give a NumPy generator, from the run's seed and these names alone."""
        rng = np.random.default_rng([self.settings.seed, zlib.crc32(repr(names).encode())])
        torch.manual_seed(int(rng.integers(2**31)))
        return rng

    def begin(self, *tasks: str) -> None:
        """Before fitting: forget these tasks' results, and expect new ones before `finish`."""
        self._begun |= set(tasks)
        self.forget(*tasks)

    def forget(self, *tasks: str) -> None:
        """Drop these tasks' scores and predictions."""
        self._finished = {}
        for task in tasks:
            self.scores.forget(task)
            self.budgets.forget(task)
            self.predictions.forget(task)

    def unseen(self, videos: Sequence[Video]) -> list[Video]:
        """The videos whose patients gave no label to `checkpoint` or `start_from`."""
        return [video for video in videos if video.patient not in self._taught_by]

    def folds(self, learnable: Sequence[Video], scorable: Sequence[Video]) -> list[Fold]:
        """Who learns and who is scored. A checkpoint is scored on every patient new to it."""
        if not self.trains:
            return [Fold([], self.unseen(scorable))]
        return folds(learnable, self.unseen(scorable), self.settings.folds)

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
        self._refuse_if_stale()
        self._write(taught_by)
        if not self.scores.rows:
            note = f"{note} Nothing was scored: no patient with labels could be held out.".strip()
        self.record("finished", note)
        parts = [f"On {self.data}:", self.scores.verdict(), note, whereabouts(self.destination)]
        return Markdown("\n\n".join(parts))

    def _earlier_model(self) -> SavedModel | None:
        checkpoint, start_from = self.settings.checkpoint, self.settings.start_from
        if checkpoint and start_from:
            raise InputError("Set checkpoint (to predict) or start_from (to fine-tune), not both.")
        if not (checkpoint or start_from):
            return None
        saved = read_model(Path(checkpoint or start_from).expanduser())
        if saved.notebook != self.notebook:
            raise InputError(f"{saved.source} is not the OUT of a finished {self.notebook} run.")
        self.settings.fall_back_on({"encoder": saved.model_name("encoder")})
        self.settings.inherit(saved.settings, saved.automatic, saved.source)
        return saved

    def _refuse_if_stale(self) -> None:
        """Cells can be run in any order, and a half-updated run must not replace a whole one."""
        kept = f"{self.destination} is unchanged."
        if changed := self.settings.changed():
            raise InputError(f"Run the cells again that use {', '.join(changed)}. {kept}")
        untouched = not (self.model.networks or self.scores.rows or any(self.out.iterdir()))
        if untouched or not all(map(self.predictions.has, self._begun)):
            raise InputError(f"There are no results yet. Run the cells above this one. {kept}")

    def _write(self, taught_by: Sequence[Video]) -> None:
        patients = sorted({*self._taught_by, *(video.patient for video in taught_by)})
        write_model(
            self.out,
            self.model.networks,
            notebook=self.notebook,
            settings=self.settings.used(),
            automatic=self.settings.automatic(),
            working_folder=str(Path.cwd()),
            facts=self.model.facts | {"patients": patients},
        )
        save(self.out / "scores.csv", csv_text(self.scores.table()))
        save(self.out / "per_video.csv", csv_text(self.scores.per_video()))
        save(self.out / budgets.FILE, csv_text(self.budgets.table()))
        losses = [
            (name, *row) for name, curve in self.losses.items() for row in enumerate(curve, 1)
        ]
        table = pd.DataFrame(losses, columns=["network", "step", "loss"])
        save(self.out / "losses.csv", csv_text(table.round(5)))
        metrics: dict[str, dict[str, dict[str, float]]] = {}
        bars = ["score,value"]
        for row in self.scores.headline().itertuples():
            metrics.setdefault(row.task, {}).setdefault(row.method, {})[row.metric] = row.value
            if row.metric != "wmae":  # the one headline score that is not a fraction
                bars.append(f"{row.task} {row.metric}: {row.method},{row.value}")
        save(self.out / "metrics.json", json.dumps(metrics, indent=2) + "\n")
        save(self.out / "headline.csv", "\n".join(bars) + "\n")
