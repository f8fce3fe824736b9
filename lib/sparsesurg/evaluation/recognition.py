"""Filling in clicked videos and recognising new ones: predictions, exports and scores."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from sparsesurg.evaluation.baselines import ByClock, ByPosition, midpoint, one_hot_labels
from sparsesurg.evaluation.clicked import ClickedVideos
from sparsesurg.evaluation.fitted import Fitted, OurFold
from sparsesurg.evaluation.timelines import (
    at_every_frame,
    labels_at_every_frame,
    score_durations,
    score_timelines,
)
from sparsesurg.metrics.anticipation import anticipation_scores, countdowns
from sparsesurg.metrics.scores import Scores
from sparsesurg.metrics.timelines import confusion
from sparsesurg.models.frame_classifier import FrameClassifier
from sparsesurg.pipeline import links
from sparsesurg.pipeline.cases import Case, write_cases
from sparsesurg.study.exports import export_timeline
from sparsesurg.study.video import Video

ORDER = ["midpoint", "position", "clock", "paper", "ours", "paper_dense", "ours_dense"]
SUGGESTIONS = 3  # for each video


class Recognition:
    """A held-out video is read by its own fold's models, and any other by the last fold's."""

    def __init__(
        self, data: ClickedVideos, ours: Sequence[OurFold], others: Mapping[str, Sequence[Fitted]]
    ) -> None:
        self.data, self.run, self.ours = data, data.run, ours
        self.others = {method: folds for method, folds in others.items() if folds}
        self.fold_of = {v: n for n, fold in enumerate(data.folds) for v in fold.test}
        self.held_out = list(self.fold_of)
        unused = [v for v in data.frames if v not in data.folds[-1].train and v not in self.fold_of]
        self.fold_of |= dict.fromkeys(unused, len(data.folds) - 1)
        self.probs: dict[str, dict[str, dict[Video, Tensor]]] = {
            task: defaultdict(dict) for task in ("phase_fill", "phase", "phase_live")
        }
        self.cases: dict[str, dict[Video, Case]] = {"phase_fill": {}, "phase": {}}
        self.run.forget(*self.probs, "anticipation")
        self._fill()
        self._recognise()
        if ours and ours[-1].runs_live:
            self._recognise_live()
        for task in self.probs:
            self._write_and_score(task)
        self.run.lap("predict")

    def export(self) -> pd.DataFrame:
        """Write timelines, durations and suggestions, and give the cases that need review."""
        run, data = self.run, self.data
        method = run.methods[-1]
        for video, probs in (
            self.probs["phase"][method] | self.probs["phase_fill"][method]
        ).items():
            labels = probs.argmax(1).cpu().numpy()
            export_timeline(run.out / "timelines", video, data.frames[video], labels, data.phases)
        seen_before = data.frames.keys() - run.unseen(list(data.frames))
        links.write_origins(run.out, list(data.frames), data.clicks, {*self.taught, *seen_before})
        advice = []
        for video in data.frames if self.ours else ():
            clicks, frames = data.clicks_in(video), data.frames[video]
            advice += [(video, frames[i], "check") for i in self._disputed(video)]
            places = self.ours[-1].suggest(video, clicks, SUGGESTIONS)
            advice += [(video, frames[i], "click") for i in places]
        links.write_suggestions(run.out, advice)
        cases = self.cases["phase"] | self.cases["phase_fill"]
        review = write_cases(run.out, [cases[video] for video in data.frames if video in cases])
        run.lap("export")
        return review[review.reason != ""]

    @property
    def taught(self) -> list[Video]:
        """The videos whose clicks shaped the saved models."""
        validation = [video for fold in self.data.paper_folds()[-1:] for video in fold.val]
        return [*self.data.folds[-1].train, *validation]

    def ribbons(self, task: str) -> dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]:
        """For each video, its times, and its true and guessed labels."""
        rows: dict[Video, dict[str, np.ndarray]] = {}
        for method, videos in self.probs[task].items():
            for video, probs in videos.items():
                rows.setdefault(video, {"truth": self.data.sampled_truth(video)})
                rows[video][method] = probs.argmax(1).cpu().numpy()
        return {video.name: (self.data.times[video], row) for video, row in rows.items()}

    def confusions(self) -> dict[str, np.ndarray]:
        """Each method's (true, guessed) counts over the held-out videos."""
        data, counts = self.data, {}
        if judged := [video for video in self.held_out if data.truth[video].max() >= 0]:
            for method in self.run.methods:
                probs = self.probs["phase"][method]
                guesses = {v: labels_at_every_frame(v, data.frames[v], probs[v]) for v in judged}
                each = [confusion(data.truth[v], guesses[v], len(data.phases)) for v in judged]
                counts[method] = np.sum(each, 0)
        return counts

    def score_single_frames(self, classifiers: Sequence[FrameClassifier]) -> None:
        """Held-out clicks also score the image network, beside the commonest phase."""
        rows: dict[str, list[tuple[Video, Scores]]] = {"commonest": [], "cnn": []}
        for fold, network in zip(self.data.folds, classifiers, strict=False):
            clicks = [self.data.clicks[video] for video in fold.train or self.data.clicks]
            counts = [one_hot_labels(labels, len(self.data.phases)).sum(0) for labels in clicks]
            for video in (video for video in fold.test if video in self.data.clicks):
                pictures = self.data.pictures([video], network.encoder.size)
                assert pictures is not None
                guesses = {"commonest": sum(counts[1:], counts[0]).argmax()}
                guesses["cnn"] = pictures.apply(network).argmax(1)
                for method, guess in guesses.items():
                    right = (guess == pictures.labels).float().mean().item()
                    rows[method].append((video, {"frame_click_accuracy": right}))
        for method, each in rows.items():
            self.run.scores.add("phase", method, each, "single frames")

    def _fill(self) -> None:
        data, probs = self.data, self.probs["phase_fill"]
        for video, clicks in data.clicks.items():
            probs["midpoint"][video] = one_hot_labels(midpoint(clicks), len(data.phases))
            for method, folds in self.others.items():
                if folds[-1].fill:
                    probs[method][video] = folds[-1].fill(video)
            if self.ours:
                filled = self.ours[-1].fill(video, clicks)
                probs["ours"][video] = filled.probs
                self._add_case("phase_fill", video, filled, len(self._disputed(video)))

    def _recognise(self) -> None:
        probs, live = self.probs["phase"], self.run.settings.causal
        probs["position"] = self._baseline("position", ByPosition)
        for video, number in self.fold_of.items():
            for method, folds in self.others.items():
                if number < len(folds) and (video in self.held_out or "dense" not in method):
                    probs[method][video] = folds[number].predict(video)
            if self.ours:
                prediction = self.ours[number].predict(video)
                probs["ours"][video] = prediction.probs
                self._add_case("phase", video, prediction)
        if live:
            self.run.scores.mark_live("phase", *self.others)

    def _recognise_live(self) -> None:
        """With `causal`, this takes the place of our offline reading."""
        run, data = self.run, self.data
        task, horizon = "phase" if run.settings.causal else "phase_live", self._horizon()
        self.probs[task]["clock"] = self._baseline("clock", ByClock)
        errors: dict[str, list[tuple[Video, Scores]]] = {"constant": [], "ours": []}
        for video, number in self.fold_of.items():
            probs, waits = self.ours[number].model.predict_live(data.recordings[video], horizon)
            self.probs[task]["ours"][video], waits = probs, waits.cpu().numpy()
            columns = dict(zip(data.phases, waits.T, strict=True))
            run.predictions.table("anticipation", "ours", video, data.frames[video], columns)
            if task == "phase":
                unfamiliar = self.cases[task][video].unfamiliar
                case = Case(video, data.frames[video], probs, data.phases, None, unfamiliar)
                self.cases[task][video] = case
            if video in self.held_out:
                real = countdowns(data.truth[video], video.times, len(data.phases), horizon)
                held = at_every_frame(video, data.frames[video], waits)
                for method, guess in (
                    ("constant", np.full_like(held, horizon / 2)),
                    ("ours", held),
                ):
                    errors[method].append((video, anticipation_scores(real, guess, horizon)))
        for method, each in errors.items():
            run.scores.add("anticipation", method, each)
        run.scores.mark_live(task, "clock", "ours")
        run.scores.mark_live("anticipation", *errors)

    def _horizon(self) -> float:
        """How far ahead the countdowns look: an eighth of a typical training video."""
        run = self.run
        lengths = [np.ptp(video.times) for video in self.data.folds[-1].train or self.data.frames]
        stored = run.earlier and run.earlier.facts.get("horizon")
        return run.model.agree("horizon", stored or max(1, round(float(np.median(lengths)) / 8)))

    def _baseline(self, name: str, kind: type[ByPosition]) -> dict[Video, Tensor]:
        run, data, models = self.run, self.data, []
        for fold in data.folds:
            models.append(run.model.restore(name, kind(len(data.phases))).to(run.device))
            for video in fold.train:
                models[-1].add(data.recordings[video].times, midpoint(data.clicks[video]))
        run.model.keep(**{name: models[-1]})
        return {v: models[n].predict(data.recordings[v].times) for v, n in self.fold_of.items()}

    def _disputed(self, video: Video) -> list[int]:
        clicks = self.data.clicks.get(video)
        return [] if clicks is None else self.ours[-1].disputed(video, clicks)

    def _add_case(self, task: str, video: Video, prediction: Any, disputed: int = 0) -> None:
        timeline = (video, self.data.frames[video], prediction.probs, self.data.phases)
        doubts = (prediction.intervals, bool(prediction.unfamiliar), disputed)
        self.cases[task][video] = Case(*timeline, *doubts)

    def _write_and_score(self, task: str) -> None:
        run, data = self.run, self.data
        scored = run.unseen(list(data.clicks)) if task == "phase_fill" else self.held_out
        for method in sorted(self.probs[task], key=[*ORDER, *self.others].index):
            videos = self.probs[task][method]
            for video, probs in videos.items() if "dense" not in method else ():
                run.predictions.timeline(
                    task, method, video, data.frames[video], probs, data.phases
                )
            judged = {video: videos[video] for video in scored if video in videos}
            score_timelines(run.scores, task, method, judged, data.frames, data.truth, data.phases)
            if task != "phase_fill":
                each = [
                    (v, self._click_scores(v, p)) for v, p in judged.items() if v in data.clicks
                ]
                run.scores.add(task, method, each, "clicks")
        cases = [case for video, case in self.cases.get(task, {}).items() if video in scored]
        score_durations(run.scores, task, cases, data.truth)

    def _click_scores(self, video: Video, probs: Tensor) -> Scores:
        """Held-out clicks are a test that needs no other labels."""
        clicks = self.data.clicks[video]
        return {"click_accuracy": (probs.argmax(1) == clicks)[clicks >= 0].float().mean().item()}
