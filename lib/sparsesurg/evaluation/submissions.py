"""Any program's predictions, read in full and scored against a study's labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsesurg.errors import InputError, noting, refuse
from sparsesurg.evaluation.blind import coverage, donors, mean_mask, timeline_baselines
from sparsesurg.evaluation.variants import Labels, frame_rate, score_variants
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.scores import Scores
from sparsesurg.metrics.timelines import segments
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.pipeline.wording import counted, listed
from sparsesurg.progress import progress
from sparsesurg.study.container import INSTANT
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED, class_names, timeline_in
from sparsesurg.study.masks import mask_files, mask_tools, read_mask
from sparsesurg.study.scoring import row_times
from sparsesurg.study.video import Video, numbered

STRICT = "strict"
FAR_LONGER = 10  # times
Results = dict[str, list[tuple[Video, Scores]]]  # each method's strict scores


@dataclass(frozen=True)
class Submission:
    """One folder of predictions."""

    name: str
    folder: Path
    files: Mapping[Video, Path]
    strays: Sequence[Path]  # which are named after no video

    def timeline(self, study: Study, video: Video, task: str) -> np.ndarray:
        """A class for each of `video.frames`, or UNLABELLED where the file has left one out."""
        guess = timeline_in(self.files[video], study, video, video.frames, task)
        rows = row_times(self.files[video], video, task)
        if rows is None or len(rows) <= 2 * len(segments(guess[guess >= 0])):  # it lists changes
            return guess
        return _one_step_each(guess, video, np.unique(rows))


def score_timelines(
    board: Scoreboard,
    study: Study,
    task: str,
    truth: Labels,
    videos: Sequence[Video],
    submissions: Sequence[Submission],
    background: int | None,
) -> Results:
    """Score `videos` at every labelled frame. The rest of `truth` is for the baselines."""
    names, problems = class_names(study, task), list[str]()
    guesses = timeline_baselines(truth, videos, len(names))
    for submission in submissions:
        guesses[submission.name] = {}
        for video in progress(videos, submission.name):
            with noting(problems):
                guess = guesses[submission.name][video] = submission.timeline(study, video, task)
                labelled = truth[video] >= 0
                _refuse_another_clock(submission.files[video], video, truth[video], guess)
                _refuse_gaps(submission.files[video], video.frames[labelled], guess[labelled] < 0)
    refuse(problems)
    return {
        method: score_variants(board, task, method, truth, guess, names, background, STRICT)
        for method, guess in guesses.items()
    }


def score_masks(
    board: Scoreboard, study: Study, videos: Sequence[Video], submissions: Sequence[Submission]
) -> Results:
    """Score every frame of `videos` that has a mask in the study."""
    classes, problems = mask_tools(study), list[str]()
    if not classes:
        raise InputError(f"{study.root / 'study.yaml'} names no mask class. Add mask_classes.")
    truth = {video: mask_files(study, video) for video in study.having("masks")}
    files = {(s.name, v): numbered(s.files[v], {".png"}) for s in submissions for v in videos}
    for submission in submissions:
        for video in videos:
            with noting(problems):
                frames = np.array(list(truth[video]))
                missing = ~np.isin(frames, list(files[submission.name, video]))
                _refuse_gaps(submission.files[video], frames, missing)
    refuse(problems)
    counts = {
        video: coverage((read_mask(study, video, path) for path in paths.values()), list(classes))
        for video, paths in truth.items()
    }
    results: Results = {"mean_mask": [], **{submission.name: [] for submission in submissions}}
    for video in progress(videos, "videos"):
        seen = np.sum([counts[other] for other in donors(video, truth, videos) or [video]], axis=0)
        guesses = {"mean_mask": mean_mask(seen, list(classes), video.size)}
        for frame, path in truth[video].items():
            real = read_mask(study, video, path)
            for name in (submission.name for submission in submissions):
                guesses[name] = read_mask(study, video, files[name, video][frame])
            for method, guess in guesses.items():
                results[method].append((video, mask_scores(real, guess, classes)))
    for method, units in results.items():
        board.add("mask", method, units, STRICT)
    return results


def _one_step_each(guess: np.ndarray, video: Video, rows: np.ndarray) -> np.ndarray:
    """A row of a sampled table holds until the next, but never across a row that is missing.

    The video may outlast the last row's step by under half a step, as rounding its length does.
    """
    frame, times = 1 / frame_rate(video), video.times + INSTANT
    step = np.median(np.diff(rows))
    longest = 1.5 * step
    if _rounded_to_frames(rows, frame):
        longest = max(longest, np.diff(rows).mean() + 1.5 * frame)
    following = np.append(rows[1:], video.times[-1] + frame)
    ends = np.where(following - rows < longest, np.inf, rows + step)
    last = min(times.searchsorted(rows[-1]), len(times) - 1)
    held = np.append(guess[:last], np.full(len(guess) - last, guess[last]))
    return np.where(times < ends[(rows.searchsorted(times) - 1).clip(0)], held, UNLABELLED)


def _rounded_to_frames(rows: np.ndarray, frame: float) -> bool:
    """Whether rows are even, at a rate that doesn't divide the video's: their steps then vary."""
    shorter, longer = np.percentile(np.diff(rows), (10, 90))
    drift = rows - np.linspace(rows[0], rows[-1], len(rows))
    return bool(longer - shorter > frame / 2 and np.ptp(drift) < 2 * frame)


def _refuse_another_clock(path: Path, video: Video, truth: np.ndarray, guess: np.ndarray) -> None:
    """With no video to hold them to, labels that count seconds would meet the wrong frames."""
    labelled, predicted = (np.flatnonzero(labels >= 0).max(initial=0) for labels in (truth, guess))
    if video.absent and video.whole and predicted > FAR_LONGER * (labelled + 1):
        raise InputError(
            f"{path} goes on to frame {predicted}, but the labels of '{video.name}' stop at "
            f"{labelled}. Count frames as they do or, if they are of an excerpt, set its `whole` "
            "to false in videos.csv."
        )


def _refuse_gaps(path: Path, frames: np.ndarray, missing: np.ndarray) -> None:
    gaps = [(frames[a], frames[b - 1]) for a, b, gap in segments(missing.astype(int)) if gap]
    if gaps:
        spans = listed(
            [f"{first}" if first == last else f"{first} to {last}" for first, last in gaps]
        )
        raise InputError(
            f"{path} has no prediction for {counted(int(missing.sum()), 'labelled frame')}: "
            f"{spans}. Predict them, and count frames as the labels do."
        )
