"""What a person needs to name a cluster: its frames, its words, and a box to type in."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import plotly.graph_objects as go

from sparsesurg.pipeline.naming import EXAMPLES, Clusters
from sparsesurg.study.captions import Caption, caption_at
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video
from sparsesurg.views.pictures import examples, gallery


def cluster_gallery(study: Study, clusters: Clusters) -> go.Figure | None:
    """A row of typical frames for each cluster."""
    typical, (names, _) = [clusters.typical(k) for k in range(clusters.count)], clusters.names()
    rows: list[list[np.ndarray]] = [[] for _ in typical]
    for video in clusters.labels:
        if owners := {n: k for k, own in enumerate(typical) for n in own.get(video, [])}:
            for frame, picture in examples(
                study, video, np.array(list(owners)), len(owners)
            ).items():
                rows[owners[frame]].append(picture)
    titled = {f"{k} {names.get(k, '')}".strip(): row[:EXAMPLES] for k, row in enumerate(rows)}
    return gallery(f"Typical frames of each {clusters.task} cluster", titled)


def cluster_table(clusters: Clusters, captions: Mapping[Video, list[Caption]]) -> pd.DataFrame:
    """Each cluster's name, share of the time, and the caption that is most its own."""
    said: list[Counter[str]] = [Counter() for _ in range(clusters.count)]
    for video, labels in clusters.labels.items():
        texts = caption_at(captions[video], video.time_of(clusters.frames[video]))
        for cluster, text in zip(labels, texts, strict=True):
            said[cluster][text] += 1
    overall, (names, _) = sum(said, Counter()), clusters.names()
    rows = [
        {
            "name": names.get(k, ""),
            "share": round(own.total() / overall.total(), 2),
            "typical caption": max(
                own, key=lambda t: bool(t) * own[t] ** 2 / overall[t], default=""
            ),
        }
        for k, own in enumerate(said)
    ]
    return pd.DataFrame(rows).rename_axis(f"{clusters.task} cluster")


def name_boxes(clusters: Clusters, saved: Callable[[], None]) -> ipywidgets.Widget:
    """A text box for each cluster. Leaving one saves its name, then calls `saved`."""
    (names, _), status = clusters.names(), ipywidgets.Label()

    def box(cluster: int) -> ipywidgets.Widget:
        def typed(change: Any) -> None:
            status.value = "Not saved: see the log console."
            clusters.rename(cluster, change.new)
            saved()
            status.value = f"Saved {clusters.task} {cluster} in {clusters.state}."

        label = f"{clusters.task} {cluster}"
        text = ipywidgets.Text(names.get(cluster, ""), description=label, continuous_update=False)
        text.disabled = not clusters.typical(cluster)
        text.observe(typed, "value")
        return text

    return ipywidgets.VBox([*map(box, range(clusters.count)), status])
