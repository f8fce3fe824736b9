"""What a `tasot` run looks for, and what it hands to a person: named timelines, and advice."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

import numpy as np
from torch import Tensor

from sparsesurg.inference.result import Result
from sparsesurg.inference.tasot import named
from sparsesurg.methods.discovery.method import Findings
from sparsesurg.metrics.timelines import segments
from sparsesurg.pipeline.cases import write_cases
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.pipeline.links import write_suggestions
from sparsesurg.pipeline.names_file import names_by_number, write_form
from sparsesurg.pipeline.naming import Clusters
from sparsesurg.study.video import Video
from sparsesurg.views import gate

SETTINGS = {"phase": "clusters", "step": "step_clusters"}
ORDERS = {
    "once": "happen once, in one order",
    "loop": "form a loop, with about {passes} passes",
    "any": "come back, in no fixed order",
    "kept": "are those of the earlier model",
}


def wanted_clusters(run: Experiment) -> dict[str, int | Literal["auto"]]:
    """Each task's K: as it was set, or as an earlier model has it, or as study.yaml lists."""
    counts = {task: getattr(run.settings, setting) for task, setting in SETTINGS.items()}
    if not run.earlier:
        counts = {task: counts[task] or len(run.study.declared[f"{task}s"]) for task in counts}
    counts["phase"] = counts["phase"] or "auto"
    return {task: count for task, count in counts.items() if count}


def settle_clusters(
    run: Experiment, counts: Mapping[str, int], findings: Mapping[str, Findings]
) -> list[str]:
    """Record each task's K, and say where it came from and what ours decided."""
    remarks = []
    for task, count in counts.items():
        asked, found = getattr(run.settings, SETTINGS[task]), findings.get(task)
        if found and found.k_curves:
            source = "which is an estimate"
        elif run.earlier:
            source = "as in the earlier model"
        else:
            source = f"as `{SETTINGS[task]}` asks" if asked else "as study.yaml lists"
        run.settings.resolve(SETTINGS[task], count)
        remarks.append(f"Looked for {count} {task}s, {source}.")
        if found and "ours" in run.methods:
            remarks += _decisions(found)
    return remarks


def _decisions(found: Findings) -> list[str]:
    remarks = [f"Ours finds that they {ORDERS[found.order].format(passes=found.passes)}."]
    if found.text_gain is not None:
        verdict = "uses it" if found.uses_text else "leaves it out"
        remarks.append(
            f"Text changed its label-free score by {found.text_gain:+.0%}, so it {verdict}."
        )
    return remarks


class NamedOutputs:
    """The files that bear the clusters' names: those of `ours`, unless only `paper` ran."""

    def __init__(
        self,
        run: Experiment,
        frames: Mapping[Video, np.ndarray],
        probs: Mapping[str, Mapping[str, Mapping[Video, Tensor]]],
        results: Mapping[Video, Result],
    ) -> None:
        self.run, self.results, self.tasks = run, results, list[Clusters]()
        method, allowed = run.methods[-1], partial(gate.allowed, run.study)
        for task, methods in probs.items():
            labels = {video: p.argmax(1).cpu().numpy() for video, p in methods[method].items()}
            count, inherited = next(iter(methods[method].values())).shape[1], {}
            if run.earlier and (method == "ours") == (f"ours {task}" in run.earlier):
                inherited = names_by_number(run.earlier.source, task)
            self.tasks.append(Clusters(task, count, frames, labels, run.state, allowed, inherited))

    def write(self) -> None:
        """cluster_names.yaml, timelines/, durations.csv, review.csv and suggestions.csv."""
        out, names = self.run.out, {clusters.task: clusters.names() for clusters in self.tasks}
        entries = [entry for clusters in self.tasks for entry in clusters.entries()]
        write_form(out, entries, self.tasks[0].state)
        for clusters in self.tasks:
            clusters.export(out)
        write_cases(out, [named(result, names).case for result in self.results.values()])
        phases = self.tasks[0]
        places = [  # with only a segment's middle, a short phase is often missed
            (video, phases.frames[video][position], "click")
            for video, labels in phases.labels.items()
            for start, end, _ in segments(labels)
            for position in sorted({(3 * start + end) // 4, (start + 3 * end) // 4})
        ]
        write_suggestions(out, places)
        self.run.republish()

    def remarks(self) -> list[str]:
        """What a person should know of the names."""
        unplaced = ", ".join(name for clusters in self.tasks for name in clusters.unplaced())
        return [f"Names that are kept, but fit no single cluster: {unplaced}."] if unplaced else []
