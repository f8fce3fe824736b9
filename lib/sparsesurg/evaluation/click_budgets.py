"""What a click buys: other amounts of clicks, and following our suggestions."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from sparsesurg.evaluation.clicked import ClickedVideos
from sparsesurg.evaluation.clicks import simulate_clicks
from sparsesurg.evaluation.fitted import OurFold
from sparsesurg.evaluation.recognition import Recognition
from sparsesurg.evaluation.timelines import labels_at_every_frame
from sparsesurg.metrics.scores import Scores
from sparsesurg.metrics.timelines import frame_scores
from sparsesurg.pipeline import links
from sparsesurg.study.video import Video

FURTHER = 10  # clicks in each video
MOST_VIDEOS = 12  # in which they are simulated


def score_budgets(results: Recognition) -> None:
    """Add this run's own clicks to budgets.csv. If it compares, fit `ours` to other amounts."""
    data, run = results.data, results.run
    training = data.folds[-1].train
    if not training or not any(data.truth[video].max() >= 0 for video in results.held_out):
        return
    name, probs = _this_budget(data), results.probs["phase"]
    for method in ("position", *run.methods):
        _add(results, name, {v: data.clicks[v] for v in training}, method, probs[method])
    if not data.compares() or run.settings.causal or any(data.truth[v].max() < 0 for v in training):
        return
    dense = {video: run.send(data.sampled_truth(video)) for video in training}
    for method in run.methods:
        _add(results, "every frame", dense, method, probs[f"{method}_dense"])
    offered = {video: _other_budgets(data, video) for video in training}
    for budget in offered[training[0]]:
        if budget != name and all(budget in budgets for budgets in offered.values()):
            clicks = {video: run.send(budgets[budget]) for video, budgets in offered.items()}
            predicted: dict[Video, Tensor] = {}
            for number, fold in enumerate(data.folds):
                if fold.test:
                    model = OurFold(data, {video: clicks[video] for video in fold.train}, number)
                    predicted |= {video: model.predict(video).probs for video in fold.test}
            _add(results, budget, clicks, "ours", predicted)
    run.lap("budgets")


def further_clicks(results: Recognition) -> dict[str, np.ndarray]:
    """The accuracy of filled held-out videos, as clicks are added at random or where we suggest.

    A simulated surgeon answers from the truth, and the model is left as it is.
    """
    data, run = results.data, results.run
    videos = [v for v in results.held_out if v in data.clicks and data.truth[v].max() >= 0]
    if not (videos := videos[:MOST_VIDEOS]) or not data.compares():
        return {}
    curves = {}
    for method in ("random", "suggested"):
        rng = run.random_stream("further clicks") if method == "random" else None
        each = np.array([_keep_clicking(results.ours[results.fold_of[v]], v, rng) for v in videos])
        for count, accuracies in enumerate(each.T):
            rows: list[tuple[Video, Scores]]
            rows = [(v, {"filled": value}) for v, value in zip(videos, accuracies, strict=True)]
            run.scores.add("phase_fill", method, rows, f"{count} more clicks")
        curves[method] = each.mean(0)
    run.lap("further clicks")
    return curves


def _keep_clicking(model: OurFold, video: Video, rng: np.random.Generator | None) -> list[float]:
    data = model.data
    clicks, truth, accuracies = data.clicks[video].clone(), data.sampled_truth(video), []
    for _ in range(FURTHER + 1):
        guess = model.fill(video, clicks).probs.argmax(1).cpu().numpy()
        accuracies.append(np.mean((guess == truth)[truth >= 0]))
        for i in [int(rng.integers(len(truth)))] if rng else model.suggest(video, clicks, 1):
            clicks[i] = int(truth[i] if truth[i] >= 0 else guess[i])
    return accuracies


def _this_budget(data: ClickedVideos) -> str:
    settings = data.run.settings
    flaws = (settings.missed_segments, settings.stray_clicks, settings.mistyped_clicks)
    if settings.clicks_per_video or any(flaws) or set(data.folds[-1].train) - set(data.simulated):
        return "this run's clicks"
    return _per_segment(settings.clicks_per_segment)


def _per_segment(count: int) -> str:
    return "1 click a segment" if count == 1 else f"{count} clicks a segment"


def _other_budgets(data: ClickedVideos, video: Video) -> dict[str, np.ndarray]:
    """Finding every segment means watching the whole video, so one budget follows `tasot`."""
    settings, truth = data.run.settings, data.sampled_truth(video)

    def answered(positions: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.where(np.isin(np.arange(len(truth)), positions), truth, -1)

    budgets = {
        _per_segment(n): simulate_clicks(truth, n, settings.seed, video.name) for n in (1, 2)
    }
    if settings.discovered:
        source = links.earlier_run(settings.discovered, "tasot", links.SUGGESTIONS)
        if advice := links.read_suggestions(source, video, data.frames[video]):
            even = (np.arange(len(advice)) + 0.5) * len(truth) // len(advice)
            budgets["clicks where tasot suggests"] = answered([position for position, _ in advice])
            budgets["evenly spaced clicks"] = answered(even)
    return {name: clicks for name, clicks in budgets.items() if clicks.max() >= 0}


def _add(
    results: Recognition,
    budget: str,
    labels: Mapping[Video, Tensor],
    method: str,
    probs: Mapping[Video, Tensor],
) -> None:
    data, each = results.data, []
    for video in (video for video in results.held_out if video in probs):
        guess = labels_at_every_frame(video, data.frames[video], probs[video])
        each.append((video, frame_scores(data.truth[video], guess, data.phases)))
    amount = np.mean([int((known >= 0).sum()) for known in labels.values()])
    results.run.budgets.add("phase", budget, float(amount), method, each)
