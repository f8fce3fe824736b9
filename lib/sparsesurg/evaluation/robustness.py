"""Odd operations and careless clicks, made from a labelled video."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch

from sparsesurg.evaluation.recognition import Recognition
from sparsesurg.features.recording import Recording
from sparsesurg.metrics.scores import Scores
from sparsesurg.metrics.timelines import frame_scores, segments
from sparsesurg.study.video import Video

STRETCH = 4
LATE = 1 / 3  # of the video is lost


def odd_operations(truth: np.ndarray) -> dict[str, np.ndarray]:
    """The rows of a (T,) timeline that make each of four unusual operations.

    The longest segment is stretched fourfold; the middle one changes places with the one before
    it, or is cut out; or the recording starts a third of the way in.

    >>> odd_operations(np.array([0, 1, 1, 2]))["swapped"]
    array([1, 2, 0, 3])
    """
    runs = [np.arange(start, end) for start, end, label in segments(truth) if label >= 0]
    longest, middle = max(runs, key=len), len(runs) // 2
    orders = {"stretched": [run.repeat(STRETCH) if run is longest else run for run in runs]}
    if len(runs) > 1:
        orders["swapped"] = [
            *runs[: middle - 1],
            runs[middle],
            runs[middle - 1],
            *runs[middle + 1 :],
        ]
        orders["cut"] = runs[:middle] + runs[middle + 1 :]
    rows = {name: np.concatenate(order) for name, order in orders.items()}
    return rows | {"late": np.arange(int(LATE * len(truth)), len(truth))}


def replayed(recording: Recording, rows: np.ndarray) -> Recording:
    """These rows of a recording, one after another at its usual pace."""
    device, gap = recording.times.device, recording.times.diff().median()
    times = gap * torch.arange(len(rows), device=device)
    return replace(recording[torch.as_tensor(rows, device=device)], times=times)


def score_odd_operations(results: Recognition) -> None:
    """Add a variant of our `phase` scores for each odd replay of the held-out videos."""
    data, variants = results.data, defaultdict[str, list[tuple[Video, Scores]]](list)
    for video in results.held_out if results.ours and not data.run.settings.causal else ():
        truth, model = data.sampled_truth(video), results.ours[results.fold_of[video]].model
        for name, rows in odd_operations(truth).items() if truth.max() >= 0 else ():
            guess = model.predict(replayed(data.recordings[video], rows)).probs.argmax(1)
            scores = frame_scores(truth[rows], guess.cpu().numpy(), data.phases)
            variants[name].append((video, scores))
    for name, each in variants.items():
        data.run.scores.add("phase", "ours", each, name)
    data.run.lap("odd operations")


def clicks_anywhere(truth: np.ndarray, rng: np.random.Generator, slip: bool = False) -> np.ndarray:
    """A click in each segment, up to its very ends. With a `slip`, one names its neighbour."""
    runs = [run for run in segments(truth) if run[2] >= 0]
    at = [rng.integers(start, end) for start, end, _ in runs]
    clicks = np.full_like(truth, -1)
    clicks[at] = truth[at]
    if slip and len(at) > 1:
        pair = rng.integers(len(at) - 1)
        wrong, neighbour = rng.permutation(at[pair : pair + 2])
        clicks[wrong] = truth[neighbour]
    return clicks
