"""The names that a person gives to discovered clusters.

A cluster's number changes from run to run, so a name is saved with the frames that were on show
when it was typed, and goes to whichever cluster holds most of them.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from sparsesurg.files import save
from sparsesurg.metrics.timelines import segments
from sparsesurg.pipeline.names_file import Entry, read_names, spelt, write_names
from sparsesurg.study.exports import named_segments, segment_csv
from sparsesurg.study.video import Video

EXAMPLES = 6
Gate = Callable[[Video, np.ndarray], np.ndarray]  # gives those of some frames that may be shown


@dataclass
class Clusters:
    """One task's discovered timelines, and the names in `state` that fit them."""

    task: str
    count: int
    frames: Mapping[Video, np.ndarray]
    labels: Mapping[Video, np.ndarray]
    state: Path
    allowed: Gate
    inherited: Mapping[int, str] = field(default_factory=dict)  # from a run of the same model

    @cached_property
    def typical(self) -> list[dict[Video, list[int]]]:
        """For each cluster, frames from the middle of its longest runs, in several videos.

        They are frames that may be shown. A cluster that has none, such as the time outside the
        body, is known by frames that never are, so that it can still be named.
        """
        return [
            self._examples(cluster, self.allowed) or self._examples(cluster, lambda _, some: some)
            for cluster in range(self.count)
        ]

    def names(self) -> dict[int, str]:
        """The name of each cluster that has one."""
        saved, names = self._saved(), dict(self.inherited)
        for cluster in range(self.count):
            claims = {entry.name for entry in self._best_claims(cluster, saved)}
            if len(claims) == 1:
                names[cluster] = claims.pop()
        return {cluster: name for cluster, name in names.items() if name}

    def unplaced(self) -> list[str]:
        """The saved names that no cluster has."""
        names = dict.fromkeys(entry.name for entry, _ in self._saved() if entry.name)
        return [name for name in names if name not in self.names().values()]

    def entries(self) -> list[Entry]:
        """Every cluster as OUT/cluster_names.yaml lists it."""
        names = self.names()
        return [self._entry(cluster, names.get(cluster, "")) for cluster in range(self.count)]

    def rename(self, cluster: int, name: str) -> None:
        """Save one name at once. It replaces only a name that this cluster got at this K."""
        claims = self._best_claims(cluster, self._saved())
        undisputed = len({entry.name for entry in claims}) == 1
        replaced = [entry for entry in claims if undisputed and entry.out_of == self.count]
        kept = [entry for entry in read_names(self.state) if entry not in replaced]
        write_names(self.state, [*kept, self._entry(cluster, name)])

    def export(self, out: Path) -> None:
        """Named timelines under OUT/timelines, laid out as a study's phases/ or steps/."""
        names = spelt(self.names(), self.count)
        for video, labels in self.labels.items():
            text = segment_csv(named_segments(video, self.frames[video], labels, names), self.task)
            save(out / "timelines" / f"{self.task}s" / f"{video.name}.csv", text)

    @cached_property
    def _longest_runs(self) -> list[dict[Video, np.ndarray]]:
        """For each cluster, the frames of its longest run in each video that has it."""
        longest: list[dict[Video, np.ndarray]] = [{} for _ in range(self.count)]
        for video, labels in self.labels.items():
            for start, end, cluster in sorted(segments(labels), key=lambda run: run[1] - run[0]):
                longest[cluster][video] = self.frames[video][start:end]
        return longest

    def _examples(self, cluster: int, allowed: Gate) -> dict[Video, list[int]]:
        runs = sorted(self._longest_runs[cluster].items(), key=lambda item: -len(item[1]))
        each = max(EXAMPLES // max(len(runs), 1), 1)
        examples: dict[Video, list[int]] = {}
        for video, run in runs[: 2 * EXAMPLES]:
            spread = np.unique(run[len(run) * np.arange(1, each + 1) // (each + 1)])
            if len(examples) < EXAMPLES and (shown := allowed(video, spread).tolist()):
                examples[video] = shown
        return examples

    def _entry(self, cluster: int, name: str) -> Entry:
        examples = {video.name: frames for video, frames in self.typical[cluster].items()}
        return Entry(self.task, cluster, self.count, " ".join(name.split()), examples)

    def _saved(self) -> list[tuple[Entry, int | None]]:
        """This task's saved entries, each with the cluster that holds most of its frames."""
        entries = [entry for entry in read_names(self.state) if entry.task == self.task]
        return [(entry, self._holder(entry)) for entry in entries]

    def _best_claims(self, cluster: int, saved: Sequence[tuple[Entry, int | None]]) -> list[Entry]:
        """The last name typed for this very cluster; or else those typed at this K; or else any."""
        held = [entry for entry, holder in saved if holder == cluster]
        exact = [entry for entry in held if entry.same_cluster(self._entry(cluster, ""))]
        named = [entry for entry in held if entry.name]
        return exact[-1:] or [entry for entry in named if entry.out_of == self.count] or named

    def _holder(self, entry: Entry) -> int | None:
        votes: Counter[int] = Counter()
        for video, labels in self.labels.items():
            if examples := entry.examples.get(video.name):
                times = video.time_of(np.array(examples))
                votes.update(labels[video.nearest(times, self.frames[video])].tolist())
        return next((cluster for cluster, n in votes.items() if 2 * n > votes.total()), None)
