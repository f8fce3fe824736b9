"""Read a whole study once, so that its faults surface before any long work."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.errors import noting, refuse
from sparsesurg.study import labels
from sparsesurg.study.captions import read_captions
from sparsesurg.study.container import INSTANT
from sparsesurg.study.folder import Study, open_study
from sparsesurg.study.masks import check_ids, check_mask_folder, mask_files, read_mask
from sparsesurg.study.regions import read_regions
from sparsesurg.study.video import Video


def checked_study(folder: str | Path) -> tuple[Study, pd.DataFrame]:
    """A study, and how much of each kind of label each video has; or one error with every fault."""
    rows, problems = {}, list[str]()
    study = open_study(folder, problems)
    for video in study.videos:
        row: dict[str, object] = {"patient": video.patient, "split": video.split}
        for name, count in _counters(study, video, problems).items():
            with noting(problems):
                if name not in study.labels or video in study.labels[name]:
                    row[name] = int(count())
        with noting(problems):
            labels.in_body(study, video, video.frames[:1])
        rows[video.name] = row
    for check in (labels.out_of_body, check_ids):
        with noting(problems):
            check(study)
    refuse(problems or _unlike(study.videos))
    table = pd.DataFrame.from_dict(rows, orient="index").fillna(0)
    return study, table.astype(dict.fromkeys(table.columns[2:], int))


def outlook(study: Study, table: pd.DataFrame) -> list[str]:
    """Which notebooks have something to learn from, and which classes no training video shows."""
    training = [video for video in study.videos if video.split == "train"]
    whole, pictured = [v for v in training if v.whole], [v for v in training if not v.precomputed]
    masked = [video for video in study.having("masks") if not video.precomputed]
    needs = {
        "tasot": ([v for v in study.videos if v.whole and v.split != "test"], ["frames"]),
        "timestamps": (whole, ["timestamps", "phases"]),
        "active_masks": (pictured, ["tools"]),
        "surgmint": (pictured, ["masks", "regions", "phases", "steps"]),
    }
    lines = []
    for notebook, (videos, kinds) in needs.items():
        can = table.loc[[video.name for video in videos]].filter(kinds).any(axis=None)
        can |= notebook == "surgmint" and bool(masked)  # it fills any video's masks from its own
        kind = "whole training" if notebook in ("tasot", "timestamps") else "training"
        lack = f"needs a {kind} video"
        lines.append(f"{notebook}: " + ("can run" if can else f"{lack} with {' or '.join(kinds)}"))
    for task in ("phase", "step"):
        seen = {c for v in training for c in np.unique(labels.timeline(study, v, task, v.frames))}
        absent = [name for c, name in enumerate(labels.class_names(study, task)) if c not in seen]
        if absent and seen - {labels.UNLABELLED}:
            lines.append(
                f"No training timeline has the {task} {', '.join(absent)}, so it won't be learned."
            )
    return lines


def _unlike(videos: list[Video]) -> list[str]:
    """Precomputed features must all come from one encoder."""
    arrays = [video for video in videos if video.precomputed]
    if arrays and len(arrays) < len(videos):
        return [f"{arrays[0].path} holds features, but other videos don't. Keep one kind a study."]
    widths = Counter(video.shape[1] for video in arrays)
    return [
        f"{video.path} has {video.shape[0]} rows of {video.shape[1]} values, unlike the others. "
        "Give each frame a row, of the same width in every file: transpose them if need be."
        for video in arrays
        if video.shape[1] != widths.most_common(1)[0][0]
    ]


def _counters(study: Study, video: Video, problems: list[str]) -> dict[str, Callable[[], float]]:
    def masks() -> int:
        check_mask_folder(study.labels["masks"][video])
        for path in (files := mask_files(study, video)).values():
            with noting(problems):
                read_mask(study, video, path)
        return len(files)

    def labelled(task: str) -> int:
        return int((labels.timeline(study, video, task, video.frames) >= 0).sum())

    return {
        "frames": lambda: len(video.frames),
        "seconds": lambda: video.times[-1] - video.times[0] + INSTANT,
        "phases": partial(labelled, "phase"),
        "steps": partial(labelled, "step"),
        "timestamps": lambda: int((labels.clicks(study, video, video.frames) >= 0).sum()),
        "tools": lambda: int((labels.presence(study, video, video.frames) >= 0).any(1).sum()),
        "masks": masks,
        "out_of_body": lambda: len(video.frames) - len(labels.in_body(study, video, video.frames)),
        "regions": lambda: len(read_regions(study, video)),
        "captions": lambda: len(read_captions(study, video)),
    }
