"""What a person needs to name a cluster: its frames, its words, and a box to type in."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from sparsesurg.pipeline.naming import Clusters
from sparsesurg.study.captions import Caption, caption_at
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video
from sparsesurg.views import gate
from sparsesurg.views.charts import curves
from sparsesurg.views.pictures import gallery


def count_chart(by_name: Mapping[str, Mapping[int, float]]) -> go.Figure | None:
    """The curve from which K was estimated, if it was."""
    for name, curve in by_name.items():
        return curves("How many clusters?", {name: list(curve.values())}, "K", name, list(curve))
    return None


def cluster_gallery(study: Study, clusters: Clusters) -> go.Figure | None:
    """A row of typical frames for each cluster."""
    rows: list[list[np.ndarray]] = [[] for _ in range(clusters.count)]
    for video in clusters.labels:
        cluster_of = {
            frame: cluster
            for cluster, examples in enumerate(clusters.typical)
            for frame in examples.get(video, [])
        }
        if cluster_of and not video.precomputed:
            for frame, picture in gate.pictures(study, video, cluster_of):
                rows[cluster_of[frame]].append(picture)
    names = clusters.names()
    titled = {f"{k} {names.get(k, '')}".strip(): row for k, row in enumerate(rows)}
    return gallery(f"Typical frames of each {clusters.task} cluster", titled)


def cluster_table(clusters: Clusters, captions: Mapping[Video, list[Caption]]) -> pd.DataFrame:
    """Each cluster's name, share of the time, and the caption that is most particular to it."""
    counts: list[Counter[str]] = [Counter() for _ in range(clusters.count)]
    for video, labels in clusters.labels.items():
        texts = caption_at(captions[video], video.time_of(clusters.frames[video]))
        for cluster, text in zip(labels, texts, strict=True):
            counts[cluster][text] += 1
    overall, names = sum(counts, Counter()), clusters.names()
    rows = []
    for cluster, count in enumerate(counts):
        weights = {text: frames**2 / overall[text] for text, frames in count.items() if text}
        caption = max(weights, key=weights.__getitem__, default="")
        rows.append((names.get(cluster, ""), round(count.total() / overall.total(), 2), caption))
    table = pd.DataFrame(rows, columns=["name", "share", "typical caption"])
    return table.rename_axis(f"{clusters.task} cluster")


def name_boxes(clusters: Clusters, saved: Callable[[], None]) -> ipywidgets.Widget:
    """A text box for each cluster. Leaving one saves its name, then calls `saved`."""
    names, status = clusters.names(), ipywidgets.Label()

    def box(cluster: int) -> ipywidgets.Widget:
        def typed(change: Any) -> None:
            status.value = "Not saved: see the log console."
            clusters.rename(cluster, change.new)
            saved()
            status.value = f"Saved {clusters.task} {cluster} in {clusters.state}."

        label = f"{clusters.task} {cluster}"
        text = ipywidgets.Text(names.get(cluster, ""), description=label, continuous_update=False)
        text.disabled = not clusters.typical[cluster]
        text.observe(typed, "value")
        return text

    return ipywidgets.VBox([*map(box, range(clusters.count)), status])
