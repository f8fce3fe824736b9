"""Read a whole study once, so that its faults surface before any long work."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import pandas as pd

from sparsesurg.errors import InputError
from sparsesurg.study import labels
from sparsesurg.study.captions import read_captions
from sparsesurg.study.folder import Study
from sparsesurg.study.masks import mask_files, read_mask
from sparsesurg.study.regions import read_regions
from sparsesurg.study.video import Video


def inventory(study: Study) -> pd.DataFrame:
    """For each video, how much of each kind of label it has; or one error with every fault."""
    rows, problems = {}, []
    for video in study.videos:
        row: dict[str, object] = {"patient": video.patient, "split": video.split}
        for name, count in _counters(study, video).items():
            try:
                if name not in study.labels or video in study.labels[name]:
                    row[name] = int(count())
            except InputError as error:
                problems.append(str(error))
        rows[video.name] = row
    problems = problems or _unlike(study.videos)
    if problems:
        raise InputError("\n".join(dict.fromkeys(problems)))
    table = pd.DataFrame.from_dict(rows, orient="index").fillna(0)
    return table.astype(dict.fromkeys(table.columns[2:], int))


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


def _counters(study: Study, video: Video) -> dict[str, Callable[[], float]]:
    def labelled(task: str) -> int:
        return (labels.timeline(study, video, task, video.frames) >= 0).sum()

    return {
        "frames": lambda: len(video.frames),
        "seconds": lambda: round(video.times[-1] - video.times[0]),
        "phases": partial(labelled, "phase"),
        "steps": partial(labelled, "step"),
        "timestamps": lambda: (labels.clicks(study, video, video.frames) >= 0).sum(),
        "tools": lambda: (labels.presence(study, video, video.frames) >= 0).any(1).sum(),
        "masks": lambda: sum(
            read_mask(study, video, path).size > 0 for path in mask_files(study, video).values()
        ),
        "regions": lambda: len(read_regions(study, video)),
        "captions": lambda: len(read_captions(study, video)),
    }
