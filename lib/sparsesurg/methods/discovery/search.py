"""Which kind of timeline a procedure has, how many clusters, and the cut that searches agree on."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from sparsesurg.kernels.clustering import consensus
from sparsesurg.methods.discovery.corpus import Corpus
from sparsesurg.methods.discovery.description import loudness
from sparsesurg.methods.discovery.ordered import in_order, merge_down
from sparsesurg.methods.discovery.repeating import (
    Loop,
    detrend,
    free_states,
    join_states,
    loop_states,
)
from sparsesurg.models.descriptor import principal_axes

PASSES = (2, 3, 4, 5, 6, 8)  # through a loop, that are tried
LOOP_SHARE = 0.38  # of the pictures' S, that a loop must reach from motion alone
LOOP_SCORE = 0.35  # and the least S, since a few videos reach half of that by chance
ANY_ORDER_MARGIN = 0.2  # of what a free order leaves unexplained, by which it must beat one order
LOOP_AXES = 32
LOW_SCORE = 0.5  # nats a bin; a share of less than that would be noise


def once_score(corpus: Corpus) -> float:
    """S of a fine chain: how much the videos have in common, whatever K is."""
    return float(np.mean([corpus.align_from_equal_parts(size).score for size in (14, 18, 22)]))


def text_gain(pictures: Corpus, worded: Tensor) -> float:
    """The share by which S rises with the columns that `worded` adds to the pictures' points.

    On few videos, any slowly changing numbers raise S by chance. So the text must also beat
    itself out of step with the pictures.
    """
    text = worded[..., pictures.points.shape[-1] :]
    videos, bins, _ = text.shape
    shifted = torch.stack([text[i].roll(bins * (i + 1) // (videos + 1), 0) for i in range(videos)])
    controls = [torch.cat([pictures.points, wrong], -1) for wrong in (shifted, shifted.flip(1))]
    without = max(once_score(pictures.seen_as(points)) for points in (pictures.points, *controls))
    return (once_score(pictures.seen_as(worded)) - without) / max(without, LOW_SCORE)


def count_passes(appearance: Corpus, motion: Tensor) -> list[int]:
    """The likeliest numbers of passes through a loop of gestures, or [1] if there is no loop.

    Motion is the witness, because it doesn't show how far the work has come.
    """
    if len(motion) == 1 or not motion.any():  # a lone video would confirm any loop
        return [1]
    moving = appearance.seen_as(_main_directions(detrend(motion)))
    scores = {passes: float(Loop(3, 12, passes).align(moving).score) for passes in PASSES}
    best = max(scores.values())
    if best < LOOP_SCORE or best < LOOP_SHARE * once_score(appearance):
        return [1]
    return [n for n in sorted(scores, key=lambda n: -scores[n]) if scores[n] >= 0.97 * best]


@dataclass(frozen=True)
class Search:
    """The videos' appearance, their (V, B, D) motion, and the result of `count_passes`."""

    appearance: Corpus
    motion: Tensor
    passes: list[int]
    starts: int

    def find(self, clusters: int) -> tuple[Tensor, str]:
        """Each bin's cluster, numbered by when it usually happens, and the kind of order."""
        if self.passes != [1]:
            return _agreed(self._in_loops(clusters)), "loop"
        ordered = in_order(self.appearance, clusters, self.starts).argmax(-1)
        cuts = [self._in_any_order(clusters) for _ in range(2)]
        free = max(self._score(cut.argmax(-1), clusters) for cut in cuts)
        if free - self._score(ordered, clusters) <= ANY_ORDER_MARGIN * (np.log(clusters) - free):
            return ordered, "once"
        cuts += [self._in_any_order(clusters) for _ in range(self.starts - 2)]
        return _agreed(cuts), "any"

    def count_clusters(self, most: int) -> tuple[int, dict[str, dict[int, float]]]:
        """An estimate of K, and the named curve that it was read from."""
        if self.passes == [1]:
            surplus = self._surplus(most)
            return max(surplus, key=surplus.__getitem__), {"S above the line": surplus}
        separation = self._separation(most)
        distinct = [count for count, distance in separation.items() if distance >= 1]
        return max(distinct, default=2), {"distance of the closest clusters": separation}

    def _surplus(self, most: int) -> dict[int, float]:
        """For each K, how far S lies above the straight line from no cut to the finest one.

        A cut holds H nats a bin, the entropy of its clusters' shares, and S is the part that other
        patients confirm. Separating two real phases raises both; halving one raises only H.
        """
        best: dict[int, tuple[float, float]] = {}
        for first in np.linspace(1.5 * most, 2 * most, (self.starts + 1) // 2).astype(int).tolist():
            for probs, score, _ in merge_down(self.appearance, first, 2, careful=most):
                trial = float(score), float(torch.special.entr(probs.mean((0, 1))).sum())
                best[probs.shape[-1]] = max(trial, best.get(probs.shape[-1], trial))
        slope = max(best[most][0] / max(best[most][1], 1e-6), 0)
        return {count: best[count][0] - slope * best[count][1] for count in range(2, most + 1)}

    def _separation(self, most: int) -> dict[int, float]:
        """For each K, the distance of the closest two clusters, over the spread of the states.

        Other patients confirm even the parts of a gesture, so S has no knee in a loop.
        """
        looks, distances = self.appearance.points, defaultdict(list)
        for states in loop_states(self._without_progress(), (most + 1) // 2, self.passes, 4):
            spread = loudness(states @ _means(states, looks))
            for count in range(2, min(most, states.shape[-1]) + 1):
                means = _means(join_states(states, looks, count), looks)
                distances[count].append(float(torch.pdist(means).min() / spread))
        return {count: float(np.mean(each)) for count, each in distances.items()}

    def _in_loops(self, clusters: int) -> list[Tensor]:
        found = loop_states(self._without_progress(), clusters, self.passes, self.starts)
        looks = self.appearance.points, detrend(self.appearance.points)
        return [join_states(states, look, clusters) for states in found for look in looks]

    def _in_any_order(self, clusters: int) -> Tensor:
        return join_states(free_states(self.appearance, clusters), self.appearance.points, clusters)

    def _without_progress(self) -> Corpus:
        both = torch.cat([self.appearance.points, self.motion], -1)
        return self.appearance.seen_as(_main_directions(detrend(both)))

    def _score(self, labels: Tensor, clusters: int) -> float:
        return max(float(self.appearance.refine(one_hot(labels, clusters).float(), 1).score), 0)


def _means(probs: Tensor, points: Tensor) -> Tensor:
    return normalize(probs.flatten(0, 1), p=1, dim=0).T @ points.flatten(0, 1)


def _main_directions(points: Tensor) -> Tensor:
    return points @ principal_axes(points.flatten(0, 1), LOOP_AXES)


def _agreed(cuts: list[Tensor]) -> Tensor:
    videos, bins, clusters = cuts[0].shape
    labels = consensus([cut.flatten(0, 1) for cut in cuts]).view(videos, bins)
    frequency = one_hot(labels, clusters).sum(0).float()
    usual_time = (torch.arange(bins).float() @ frequency + bins) / (frequency.sum(0) + 1e-6)
    return usual_time.argsort().argsort()[labels]
