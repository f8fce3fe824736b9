"""Clusters that happen once, in one order: cut too finely, then merge neighbours."""

from collections import deque
from collections.abc import Iterator
from functools import reduce

import numpy as np
import torch
from torch import Tensor

from sparsesurg.methods.discovery.corpus import Corpus, Cut, about_the_video

FEWEST, MOST = 1.6, 3.6  # segments to start from, for each cluster that is wanted
TRIALS = 3  # merges that are tried in full, of those that look best
CAREFUL = 24  # segments, above which the easiest merges are made many at a time


def in_order(corpus: Corpus, clusters: int, starts: int) -> Tensor:
    """The cut with the highest S, of several starts.

    Each has too many segments: from K equal parts, a short phase would never be found.
    """
    firsts = np.linspace(FEWEST * clusters, MOST * clusters, starts + 2)[1:-1].round().astype(int)
    paths = (merge_down(corpus, first, clusters) for first in firsts.tolist())
    return max((deque(path, maxlen=1)[0] for path in paths), key=lambda cut: float(cut.score)).probs


def merge_down(corpus: Corpus, first: int, last: int, careful: int = 0) -> Iterator[Cut]:
    """From `first` equal parts, ever coarser cuts. Each merge is the one that keeps S highest.

    Every number of clusters from `careful` to `last` is among them.
    """
    cut = corpus.align_from_equal_parts(first)
    while (surplus := cut.probs.shape[-1] - max(last + 3, careful, CAREFUL)) > 0:
        cut = corpus.align(_merge_many(cut, 1 + surplus // 3), 2)
    yield cut
    while cut.probs.shape[-1] > last:
        merges = [_merge(cut.probs, k) for k in _likely_merges(cut)[:TRIALS]]
        trials = corpus.align(torch.stack(merges), 1)
        cut = corpus.align(trials.probs[trials.score.argmax()], 2)
        yield cut


def _merge(probs: Tensor, k: int) -> Tensor:
    """Join clusters k and k + 1."""
    joined = probs[..., k : k + 2].sum(-1, keepdim=True)
    return torch.cat([probs[..., :k], joined, probs[..., k + 2 :]], -1)


def _likely_merges(cut: Cut) -> list[int]:
    """The neighbours, by how little evidence their merging loses with the cuts held still."""
    probs, shares = cut.probs, cut.probs.mean((0, 1)) + 1e-6
    log_probs, earned = cut.evidence + shares.log(), probs * cut.evidence
    joint = log_probs[..., :-1].logaddexp(log_probs[..., 1:]) - (shares[:-1] + shares[1:]).log()
    lost = earned[..., :-1] + earned[..., 1:] - (probs[..., :-1] + probs[..., 1:]) * joint
    each = probs.mean(1)
    apart, joined = about_the_video(each), about_the_video(each[:, :-1] + each[:, 1:])
    return (lost.mean((0, 1)) + joined - apart[:-1] - apart[1:]).argsort().tolist()


def _merge_many(cut: Cut, count: int) -> Tensor:
    """Join the likeliest pairs that share no cluster."""
    pairs: list[int] = []
    for k in _likely_merges(cut):
        if all(abs(k - other) > 1 for other in pairs):
            pairs.append(k)
    return reduce(_merge, sorted(pairs[:count], reverse=True), cut.probs)
