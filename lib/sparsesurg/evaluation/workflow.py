"""SurgMINT's phases and steps: reading them with ours, and scoring every method."""

from collections.abc import Collection, Mapping

import numpy as np
import torch
from torch import Tensor

from sparsesurg.evaluation.baselines import ByClock, ByPosition
from sparsesurg.evaluation.matched import markov_decoder
from sparsesurg.evaluation.tasks import Tasks
from sparsesurg.evaluation.timelines import score_durations, score_timelines
from sparsesurg.inference.surgmint import Reading, Recogniser, read_workflow, saved_recogniser
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.metrics.ranking import frame_map
from sparsesurg.pipeline.cases import Case, write_cases
from sparsesurg.study.video import Video

TASKS = ("phase", "phase_live", "step", "step_live")
MAIN_SCORES = ["accuracy", "jaccard", "edit", "f1@50", "f1", "frame_map"]
ByVideo = Mapping[Video, Tensor]  # a row for each frame of the regular sample
Readings = Mapping[Video, Reading]


def restore(tasks: Tasks, task: str, config: PhaseRecogniser.Config) -> Recogniser | None:
    """The recogniser to fit or predict with. A released one can't be fitted, and may be absent."""
    run = tasks.run
    recogniser = saved_recogniser(run.earlier, task) if run.earlier else None
    if tasks.operations(task) and not isinstance(recogniser, PhaseRecogniser):
        recogniser = PhaseRecogniser(config)
    if recogniser:
        run.model.keep(**{f"{task} recogniser": recogniser.to(run.device)})
    return recogniser


@torch.no_grad()
def read_videos(tasks: Tasks, recogniser: Recogniser | None) -> Readings:
    """What it says of every video."""
    if recogniser is None:
        return {}
    return {
        video: read_workflow(recogniser, video, frames, tasks.run.features, tasks.horizon)
        for video, frames in tasks.sampled.items()
    }


def present(**methods: ByVideo) -> dict[str, ByVideo]:
    """Those methods that were run."""
    return {method: rows for method, rows in methods.items() if rows}


def report_timelines(
    tasks: Tasks, task: str, heads: Mapping[str, ByVideo], by_task: Mapping[str, Readings]
) -> dict[str, ByVideo]:
    """Write and score `phase` or `step`, and give its (T, C) probabilities by method.

    Where ours can run live, the live methods are also compared, as `phase_live` or `step_live`.
    """
    run, causal = tasks.run, tasks.run.settings.causal
    paper, readings = heads.get(task, {}), by_task.get(task, {})
    ours = {video: reading.probs for video, reading in readings.items()}
    position = _baseline(tasks, task, "position", ByPosition)
    matched = _decoded(tasks, task, paper) if run.settings.matched else {}
    probs = present(position=position, paper_matched=matched, paper=paper, ours=ours)
    _report(tasks, task, task, probs, live=["paper"] if causal else [])
    if live := {video: r.live_probs for video, r in readings.items() if r.live_probs is not None}:
        clock = _baseline(tasks, task, "clock", ByClock)
        live_probs = present(clock=clock, paper=paper if causal else {}, ours=live)
        _report(tasks, task, f"{task}_live", live_probs, live=live_probs)
    cases = [
        Case(video, tasks.sampled[video], r.probs, tasks.names[task], r.intervals, r.unfamiliar)
        for video, r in readings.items()
    ]
    scored = [case for case in cases if case.video in tasks.test[task]]
    score_durations(run.scores, task, scored, tasks.truth[task])
    if cases and (task == "phase" or "phase" not in tasks.learned):
        write_cases(run.out, cases)
    return probs


def _decoded(tasks: Tasks, task: str, probs: ByVideo) -> ByVideo:
    """After a hidden Markov model, counted from the timelines that ours learns from."""
    labels = [tasks.labels(task, video, tasks.sampled[video]) for video in tasks.operations(task)]
    if not labels:
        return {}
    decode = markov_decoder([torch.from_numpy(rows) for rows in labels], len(tasks.names[task]))
    return {video: decode(rows) for video, rows in probs.items()}


def _baseline(tasks: Tasks, task: str, name: str, kind: type[ByPosition]) -> ByVideo:
    times = {v: torch.from_numpy(v.time_of(frames)) for v, frames in tasks.sampled.items()}
    baseline = tasks.run.model.restore(f"{task} {name}", kind(len(tasks.names[task])))
    videos = tasks.operations(task)
    for video in [v for v in videos if v.whole] or videos:  # an excerpt's gaps would weaken it
        labels = tasks.labels(task, video, tasks.sampled[video])
        baseline.add(times[video], torch.from_numpy(labels))
    tasks.run.model.keep(**{f"{task} {name}": baseline})
    return {video: baseline.predict(seconds) for video, seconds in times.items()}


def _report(
    tasks: Tasks, task: str, title: str, probs: Mapping[str, ByVideo], live: Collection[str]
) -> None:
    run, names, test = tasks.run, tasks.names[task], tasks.test[task]
    run.begin(title)
    run.scores.mark_live(title, *live)
    for method, by_video in probs.items():
        for video, frames in tasks.sampled.items():
            run.predictions.timeline(title, method, video, frames, by_video[video], names)
        if test:
            scored = {video: by_video[video].cpu() for video in test}
            truth = tasks.truth[task]
            score_timelines(run.scores, title, method, scored, tasks.sampled, truth, names)
            labels = np.concatenate([tasks.labels(task, v, tasks.sampled[v]) for v in test])
            one_hot = np.where(labels[:, None] < 0, -1, labels[:, None] == np.arange(len(names)))
            pooled = torch.cat(list(scored.values())).numpy()
            run.scores.add_pooled(title, method, frame_map(one_hot, pooled, names, "frame_map"))
