"""All that the study and the runs say about each video."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.errors import InputError
from sparsesurg.study.exports import named_segments
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import class_names, timeline
from sparsesurg.study.video import Video
from sparsesurg.views.report.runs import Outputs, read_result
from sparsesurg.views.theme import colour

KINDS = ("phase", "step")
TIMELINES = {  # for each task in predictions/, what it holds and how that came about
    "phase_fill": ("phase", "filled in from clicks"),
    "phase": ("phase", "predicted"),
    "phase_live": ("phase", "predicted live"),
    "step": ("step", "predicted"),
    "step_live": ("step", "predicted live"),
}
MASKS = {"mask_fill": "filled in from key frames", "mask": "predicted"}
ANNOTATED, DISCOVERED = "annotated", "discovered"
TRACKS = ("frame", "time", "track", "tool", "x", "y")


@dataclass(frozen=True, eq=False)
class Ribbon:
    """One timeline of one video."""

    kind: str  # phase or step
    source: str  # how it came about
    segments: pd.DataFrame  # start, end (in seconds), label
    path: Path
    run: Outputs | None = None
    confidence: pd.Series = field(default_factory=pd.Series)  # a model's, by time

    @property
    def title(self) -> str:
        """Such as 'Phases, predicted'."""
        return f"{self.kind.capitalize()}s, {self.source}"

    @cached_property
    def seconds(self) -> pd.Series:
        """By label."""
        return (self.segments.end - self.segments.start).groupby(self.segments.label).sum()

    def labels_at(self, times: np.ndarray) -> np.ndarray:
        """Empty where it says nothing."""
        times = times + 1e-3  # files round their times
        latest = self.segments.start.to_numpy().searchsorted(times, "right") - 1
        covered = (latest >= 0) & (times < self.segments.end.to_numpy()[latest])
        return np.where(covered, self.segments.label.to_numpy()[latest], "")


@dataclass(frozen=True, eq=False)
class Case:
    """One video."""

    video: Video
    truth: dict[str, Ribbon]  # by kind
    ribbons: list[Ribbon]  # the models', with the preferred first
    masks: dict[str, Path]  # folders, by how they came about
    tracks: pd.DataFrame
    reason: str  # to review it
    suggestions: pd.DataFrame

    @cached_property
    def span(self) -> tuple[float, float]:
        """When it starts and ends, in seconds."""
        first = self.video.frames[:1]
        start, end, _ = named_segments(self.video, first, np.zeros(1, int), [""])[0]
        return float(start), float(end)

    @property
    def length(self) -> float:
        """In seconds."""
        return self.span[1] - self.span[0]

    def main(self, kind: str, clusters: bool = True) -> Ribbon | None:
        """The preferred model's timeline, which may be one of discovered `clusters`."""
        fitting = (ribbon for ribbon in self.ribbons if clusters or ribbon.source != DISCOVERED)
        return next((ribbon for ribbon in fitting if ribbon.kind == kind), None)


def gather(study: Study, runs: Sequence[Outputs]) -> list[Case]:
    """A case for each video, whole operations first."""
    videos = sorted(study.videos, key=lambda video: not video.whole)
    return [_case(study, video, runs) for video in videos]


def palettes(study: Study, cases: Sequence[Case]) -> dict[str, dict[str, str]]:
    """For each kind, each class's colour. Those that study.yaml doesn't list come in time order."""
    colours = {}
    for kind in KINDS:
        ribbons = [
            r for case in cases for r in (*case.truth.values(), *case.ribbons) if r.kind == kind
        ]
        starts = [
            (label, (start - ribbon.segments.start.min()) / ribbon.seconds.sum())
            for ribbon in ribbons
            for label, start in ribbon.segments.groupby("label").start.min().items()
        ]
        usual = pd.DataFrame(starts, columns=["label", "start"]).groupby("label").start.median()
        by_time = usual.sort_values(kind="stable").index
        known = list(dict.fromkeys([*class_names(study, kind), *by_time]))  # as in the notebooks
        order = [*study.declared[f"{kind}s"].values(), *by_time, *known]
        colours[kind] = {name: colour(known.index(name)) for name in order}
    return colours


def _case(study: Study, video: Video, runs: Sequence[Outputs]) -> Case:
    truth = {}
    for kind in KINDS:
        labels = timeline(study, video, kind, video.frames)
        if labels.max() >= 0:
            segments = _segments(video, video.frames, labels, class_names(study, kind))
            truth[kind] = Ribbon(kind, ANNOTATED, segments, study.labels[f"{kind}s"][video])
    ribbons = [ribbon for run in runs for ribbon in _ribbons(run, video)]
    masks = {
        f"{source} ({run.notebook})": folder
        for task, source in MASKS.items()
        for run in runs
        if (folder := run.prediction(task, video))
    }
    tracked = [run.folder / "tracks" / f"{video.name}.csv" for run in runs]
    tracks = read_result(next(filter(Path.is_file, tracked), tracked[0]), *TRACKS)
    # A case is reviewed, and clicked, for the timeline that is used.
    adviser = ribbons[0].run if ribbons and ribbons[0].run else runs[0]
    reason = "; ".join(adviser.review.reason[adviser.review.video == video.name])
    suggestions = adviser.suggestions[adviser.suggestions.video == video.name]
    return Case(video, truth, ribbons, masks, tracks, reason, suggestions)


def _ribbons(run: Outputs, video: Video) -> Iterator[Ribbon]:
    for task, (kind, source) in TIMELINES.items():
        if not (path := run.prediction(task, video, ".csv")):
            continue
        rows = read_result(path, "frame", "time", "label", "confidence")
        frames = rows.frame.to_numpy(int)
        if video.lacks(frames) or not np.allclose(rows.time, video.time_of(frames), atol=1):
            raise InputError(
                f"{path} doesn't fit the frames and times of {video.path}. Give videos.csv the fps "
                "that the run had or, if the video has changed, run that again."
            )
        labels, names = pd.factorize(rows.label)
        segments = _segments(video, frames, labels, list(names))
        if run.discovers:  # its predictions number the clusters, and timelines/ names them
            named = run.folder / "timelines" / f"{kind}s" / path.name
            if named.is_file():
                segments = read_result(named, "start", "end", kind).rename(columns={kind: "label"})
            source = DISCOVERED
        elif run.record.get("settings", {}).get("live"):
            source += " live"
        if path.parent.name == "paper" and not run.discovers:
            source += " by the paper's method"
        confidence = pd.Series(rows.confidence.to_numpy(), video.time_of(frames))
        yield Ribbon(kind, source, segments, path, run, confidence)


def _segments(
    video: Video, frames: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> pd.DataFrame:
    runs = named_segments(video, frames, labels, names)
    return pd.DataFrame(runs, columns=["start", "end", "label"])
