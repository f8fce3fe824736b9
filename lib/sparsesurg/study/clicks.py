"""A surgeon's clicks, simulated from a dense timeline."""

import zlib

import numpy as np

from sparsesurg.metrics.timelines import segments
from sparsesurg.study.labels import UNLABELLED


def simulate_clicks(truth: np.ndarray, per_segment: int, seed: int, video: str) -> np.ndarray:
    """Keep a few labels from the central 80% of each segment. No other video affects the draw."""
    rng = np.random.default_rng([seed, zlib.crc32(video.encode())])
    clicks = np.full_like(truth, UNLABELLED)
    for start, end, label in segments(truth):
        margin = round((end - start) / 10)
        central = np.arange(start + margin, end - margin)
        clicks[rng.permutation(central)[:per_segment]] = label
    return clicks
