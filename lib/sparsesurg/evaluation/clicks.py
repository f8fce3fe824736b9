"""A surgeon's clicks, simulated from a dense timeline. No other video affects a draw."""

import zlib

import numpy as np

from sparsesurg.metrics.timelines import segments
from sparsesurg.study.labels import UNLABELLED


def simulate_clicks(
    truth: np.ndarray,
    per_segment: int,
    seed: int,
    video: str,
    *,
    total: int = 0,
    margin: float = 0.1,
    missed: int = 0,
    stray: float = 0,
    mistyped: float = 0,
) -> np.ndarray:
    """Keep a few labels from each segment, but for a `margin` at each of its ends.

    A `total` replaces `per_segment`: it is dealt out to the segments in turns, in a random order.
    `missed` segments get no click. A `stray` share of the clicks lands in the nearer half of a
    neighbouring segment, and a `mistyped` share names another of the video's phases.
    """
    rng = np.random.default_rng([seed, zlib.crc32(video.encode())])
    runs = [run for run in segments(truth) if run[2] != UNLABELLED]
    margins = [min(round((end - start) * margin), (end - start - 1) // 2) for start, end, _ in runs]
    central = [
        rng.permutation(np.arange(start + edge, end - edge))[: total or per_segment]
        for (start, end, _), edge in zip(runs, margins, strict=True)
    ]
    kept = rng.permutation(len(runs))[: max(1, len(runs) - missed)]
    dealt = sorted(((turn, k, t) for k in kept for turn, t in enumerate(central[k])), key=_turn)
    dealt = dealt[: total or None]
    clicks = np.full_like(truth, UNLABELLED)
    clicks[[t for *_, t in dealt]] = [runs[k][2] for _, k, _ in dealt]
    for _, k, t in dealt:
        label, slip = runs[k][2], rng.random()
        if slip < stray and (free := _beside(runs, k, clicks)):
            clicks[t], clicks[rng.choice(free)] = UNLABELLED, label
        elif 1 - slip < mistyped and (others := sorted({run[2] for run in runs} - {label})):
            clicks[t] = rng.choice(others)
    return clicks


def _turn(click: tuple) -> int:
    return click[0]


def _beside(runs: list[tuple[int, int, int]], k: int, clicks: np.ndarray) -> list[int]:
    """The unclicked frames in the halves of the neighbouring segments that touch segment k."""
    halves = [range((start + end) // 2, end) for start, end, _ in runs[:k][-1:]]
    halves += [range(start, (start + end + 1) // 2) for start, end, _ in runs[k + 1 : k + 2]]
    return [t for half in halves for t in half if clicks[t] == UNLABELLED]
