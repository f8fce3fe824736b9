"""The names that a person gives to discovered clusters.

A cluster's number changes from run to run, so a name is saved with the frames that were on show
when it was typed, and goes to whichever cluster holds most of them.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from sparsesurg.errors import InputError
from sparsesurg.files import atomic, save
from sparsesurg.metrics.timelines import segments
from sparsesurg.study.exports import named_segments, segment_csv
from sparsesurg.study.tables import key, read_text
from sparsesurg.study.video import Video

FORMAT = 1
FILE = "cluster_names.yaml"
EXAMPLES = 6
Entry = dict[str, Any]  # task, cluster, name, and examples: frame numbers by video


def read_names(folder: Path) -> list[Entry]:
    """The named entries of a folder's cluster_names.yaml, if it has one."""
    path = folder / FILE
    if not path.is_file():
        return []
    try:
        file = yaml.load(read_text(path), yaml.BaseLoader)
        if int(file["format"]) > FORMAT:
            raise InputError(f"{path} is from a newer sparsesurg. Upgrade to read it.")
        return [
            {
                "task": key(entry["task"]),
                "cluster": int(entry["cluster"]),
                "name": " ".join(entry["name"].split()),
                "examples": {v: list(map(int, own)) for v, own in entry["examples"].items()},
            }
            for entry in file["clusters"]
            if entry["name"].strip()
        ]
    except (yaml.YAMLError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} can't be read ({type(error).__name__}: {error}). Start from the {FILE} in a "
            "tasot run's OUT, and change only the names."
        ) from error


def write_names(folder: Path, entries: list[Entry]) -> None:
    """Replace a folder's cluster_names.yaml."""
    file = {"format": FORMAT, "clusters": entries}
    with atomic(folder / FILE) as partial:
        options: dict[str, Any] = {"sort_keys": False, "default_flow_style": None}
        partial.write_text(yaml.safe_dump(file, allow_unicode=True, **options), "utf-8")


@dataclass
class Clusters:
    """One task's discovered timelines, and the names in `state` that fit them."""

    task: str
    count: int
    frames: Mapping[Video, np.ndarray]
    labels: Mapping[Video, np.ndarray]
    state: Path
    inherited: list[Entry] = field(default_factory=list)  # named by number, for the same model

    def typical(self, cluster: int) -> dict[Video, list[int]]:
        """Frames from the middle of the cluster's longest runs, in as many videos as possible."""
        longest = {}
        for video, labels in self.labels.items():
            if runs := [(b - a, a) for a, b, label in segments(labels) if label == cluster]:
                longest[video] = max(runs)
        chosen = sorted(longest, key=lambda video: -longest[video][0])[:EXAMPLES]
        each = EXAMPLES // max(len(chosen), 1)
        return {
            video: sorted(
                {
                    int(self.frames[video][start + length * (i + 1) // (each + 1)])
                    for i in range(each)
                }
            )
            for video, (length, start) in longest.items()
            if video in chosen
        }

    def names(self) -> tuple[dict[int, str], list[str]]:
        """Each named cluster's name, and the saved names that fit no single cluster."""
        saved = [
            (self._holder(e), e["name"]) for e in read_names(self.state) if e["task"] == self.task
        ]
        claims = Counter(cluster for cluster, _ in set(saved))
        fitting = {c: name for c, name in saved if c is not None and claims[c] == 1}
        earlier = {e["cluster"]: e["name"] for e in self.inherited if e["task"] == self.task}
        return earlier | fitting, [name for _, name in saved if name not in fitting.values()]

    def entries(self) -> list[Entry]:
        """Every cluster as cluster_names.yaml lists it."""
        names, _ = self.names()
        return [
            {
                "task": self.task,
                "cluster": cluster,
                "name": names.get(cluster, ""),
                "examples": {video.name: own for video, own in self.typical(cluster).items()},
            }
            for cluster in range(self.count)
        ]

    def rename(self, cluster: int, name: str) -> None:
        """Save one name at once, and keep every other cluster's."""
        saved = read_names(self.state)
        others = [e for e in saved if (e["task"], self._holder(e)) != (self.task, cluster)]
        own = [self.entries()[cluster] | {"name": name.strip()}] if name.strip() else []
        write_names(self.state, others + own)

    def export(self, out: Path) -> None:
        """Named timelines under OUT/timelines, laid out as a study's phases/ or steps/."""
        names, _ = self.names()
        for video, labels in self.labels.items():
            spelt = [names.get(k, f"cluster {k}") for k in range(self.count)]
            text = segment_csv(named_segments(video, self.frames[video], labels, spelt), self.task)
            save(out / "timelines" / f"{self.task}s" / f"{video.name}.csv", text)

    def _holder(self, entry: Entry) -> int | None:
        votes: Counter[int] = Counter()
        for video, labels in self.labels.items():
            times = video.time_of(np.array(entry["examples"].get(video.name, []), int))
            votes.update(labels[video.nearest(times, self.frames[video])].tolist())
        return next((cluster for cluster, n in votes.items() if 2 * n > votes.total()), None)
