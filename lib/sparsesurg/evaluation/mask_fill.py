"""Label interpolation as a task: the keys that a method gets, and the masks hidden from it."""

import heapq
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from sparsesurg.evaluation.key_masks import KeyMasks
from sparsesurg.evaluation.tasks import TIMELINES, Tasks
from sparsesurg.files import save
from sparsesurg.metrics.masks import IGNORE, mask_scores
from sparsesurg.metrics.scores import Scores
from sparsesurg.pipeline.tracks import Tracks, track
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.coco import Coco, outlines
from sparsesurg.study.exports import named_segments
from sparsesurg.study.intervals import Interval, read_intervals, thin
from sparsesurg.study.masks import mask_classes, mask_files, mask_tools, read_mask
from sparsesurg.study.video import Video

Fill = Callable[[Interval], Sequence[np.ndarray]]  # a method: the class ids of each target
ABLATIONS = ("warp", "fpn")  # scored and shown, but not written
BANDS = 5  # of distance from a key


def copy_nearest(interval: Interval) -> list[np.ndarray]:
    """The baseline."""
    return [key.mask for key in interval.nearest]


@dataclass(frozen=True)
class HiddenMask:
    """How one method did on one mask that it never saw."""

    method: str
    video: Video
    distance: int  # frames from the nearest key
    seconds: float
    scores: Scores


class MaskFilling(KeyMasks):
    """Hides the masks that `key_spacing` thins out or, without it, every second one to be scored.

    The other masks are the task's input, so they are `given` even for a held-out patient.
    """

    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self.run = run = tasks.run
        self.learned, spacing = "mask_fill" in tasks.learned, run.settings.key_spacing
        self.videos = tasks.labelled["mask_fill"] if self.learned else []
        self.files = {video: mask_files(run.study, video) for video in self.videos}
        self.keys = {video: thin(files, spacing) for video, files in self.files.items()}
        self.given = {
            video: keys[::2] if video in tasks.scored and not spacing else keys
            for video, keys in self.keys.items()
        }
        self.tracks: dict[Video, Tracks] = {}  # of the videos that are filled in
        self.protocol = f"key_spacing={spacing}" if spacing else "every second mask hidden"

        classes = mask_classes(run.study) if self.videos else {}
        self.tools = mask_tools(run.study)
        self.class_ids = tuple(run.model.agree("mask ids", list(classes)))
        self.class_names = run.model.agree("mask classes", list(classes.values()))
        if classes:
            run.model.facts["mask tools"] = list(self.tools)
        self.tool_ids = tuple(run.model.facts.get("mask tools", ()))

        met = run.earlier.facts["mask patients"] if run.earlier else []
        self.test = [v for v in self.videos if v in tasks.scored and v.patient not in met]
        meeting = [video.patient for video in tasks.train["mask_fill"] if self.learned]
        run.model.facts["mask patients"] = sorted({*met, *meeting})

    def remarks(self) -> list[str]:
        """What to say beside the scores."""
        return [f"mask_fill is scored with {self.protocol}."] if self.test else []

    def runs(self, method: str) -> bool:
        """Whether `paper` or `ours` is needed for this task."""
        return self.learned and method in self.run.methods

    def begin(self) -> None:
        """`run.begin`, if there is anything to fill in."""
        if self.by_patient():
            self.run.begin("mask_fill")

    def by_patient(self) -> dict[str, list[Video]]:
        """The videos to fill in."""
        groups: dict[str, list[Video]] = {}
        for video in self.videos if self.run.settings.predict_all else self.test:
            groups.setdefault(video.patient, []).append(video)
        return groups

    def mask(self, video: Video, frame: int) -> np.ndarray:
        """An annotated frame's class ids."""
        return read_mask(self.run.study, video, self.files[video][frame])

    def fill(self, video: Video, methods: Mapping[str, Fill]) -> list[HiddenMask]:
        """Score the methods on a test video's hidden masks, and write their predictions."""
        hidden = list(self._score(video, methods)) if video in self.test else []
        self.run.lap("score fill")
        if self.run.settings.predict_all:
            self._fill_every_frame(video, methods)
        else:
            for frame in self.given[video]:
                self._write(video, frame, dict.fromkeys(methods, self.mask(video, frame)))
        self.run.lap("fill")
        return hidden

    def add_scores(self, hidden: Sequence[HiddenMask]) -> pd.DataFrame | None:
        """Put them on the scoreboard, and give the main ones with each method's speed."""
        if not hidden:
            return None
        run, seconds = self.run, {}
        spent = sum(len(self.given[video]) for video in self.test)
        for method in dict.fromkeys(mask.method for mask in hidden):
            units = [(mask.video, mask.scores) for mask in hidden if mask.method == method]
            seconds[method] = np.mean([mask.seconds for mask in hidden if mask.method == method])
            run.scores.add("mask_fill", method, units)
            if method in ("copy", "paper", "ours"):
                run.budgets.add("mask_fill", "keys in the scored videos", spent, method, units)
        table = run.scores.overview("mask_fill").filter(["tool_iou", "miou", "mciou", "dice"])
        table["seconds a frame"] = [f"{seconds[method]:.3f}" for _, method in table.index]
        return table

    def write_motion(self, timelines: Mapping[str, Mapping[str, Mapping[Video, Tensor]]]) -> None:
        """motion/: by each video's annotated phases, or else by the last method's probabilities.

        Steps stand in for phases, if there are none.
        """
        tasks = self.tasks
        task = next((task for task in TIMELINES if tasks.names[task]), TIMELINES[0])
        for video, tracks in self.tracks.items():
            frames, labels = video.frames, tasks.truth[task][video]
            if labels.max() < 0 and timelines.get(task):
                probs = list(timelines[task].values())[-1][video]
                frames, labels = tasks.sampled[video], probs.argmax(1).cpu().numpy()
            runs = named_segments(video, frames, labels, tasks.names[task])
            tracks.save_motion(self.run.out, pd.DataFrame(runs, columns=["start", "end", "label"]))

    def _score(self, video: Video, methods: Mapping[str, Fill]) -> Iterator[HiddenMask]:
        for interval in self.intervals(video, self.files[video]):
            truth, distances = [self.mask(video, n) for n in interval.frames], interval.distances
            for method, fill in methods.items():
                started = time.perf_counter()
                masks = fill(interval)
                seconds = (time.perf_counter() - started) / len(masks)
                for i, frame in enumerate(interval.frames):
                    self._write(video, frame, {method: masks[i]})
                    scores = mask_scores(truth[i], masks[i], self.tools)
                    scores["ignored"] = np.mean((masks[i] == IGNORE) & (truth[i] != IGNORE))
                    yield HiddenMask(method, video, distances[i].min(), seconds, scores)

    def _fill_every_frame(self, video: Video, methods: Mapping[str, Fill]) -> None:
        """From all the keys, each of which keeps its mask. The best method's are also tracked."""
        written = {method: fill for method, fill in methods.items() if method not in ABLATIONS}
        legend = {i: name for i, name in zip(self.class_ids, self.class_names, strict=True) if i}
        exported, mask_of = self.run.methods[-1], partial(self.mask, video)
        by_class: dict[int, dict[str, Any]] = {}

        def write(frame: int, masks: Mapping[str, np.ndarray]) -> tuple[int, np.ndarray]:
            self._write(video, frame, masks)
            by_class[frame] = outlines(masks[exported], legend)
            return frame, masks[exported]

        def fill_interval(interval: Interval) -> list[tuple[int, np.ndarray]]:
            filled = {method: fill(interval) for method, fill in written.items()}
            return [
                write(frame, {method: masks[i] for method, masks in filled.items()})
                for i, frame in enumerate(interval.frames)
            ]

        keys = self.keys[video]
        at_keys = (write(key, dict.fromkeys(written, mask_of(key))) for key in keys)
        between = thread_map(fill_interval, read_intervals(video, keys, video.frames, mask_of))
        in_order = heapq.merge(at_keys, chain.from_iterable(between), key=itemgetter(0))
        self.tracks[video] = track(video, in_order, self.tools)
        self.tracks[video].save(self.run.out)
        coco = Coco(legend.values())
        for frame in sorted(by_class):
            coco.add_outlines(f"{frame}.jpg", video.size, by_class[frame])
        save(self.run.out / "exports" / "masks" / f"{video.name}.json", coco.text())

    def _write(self, video: Video, frame: int, masks: Mapping[str, np.ndarray]) -> None:
        for method, mask in masks.items():
            if method not in ABLATIONS:
                self.run.predictions.mask("mask_fill", method, video, frame, mask)


def iou_by_distance(hidden: Sequence[HiddenMask]) -> pd.DataFrame:
    """Each method's tool IoU, in bands of equally many masks, by their mean distance from a key."""
    rows = [(mask.method, mask.distance, mask.scores.get("tool_iou", np.nan)) for mask in hidden]
    table = pd.DataFrame(rows, columns=["method", "distance", "iou"])
    edges = np.quantile(table.distance, np.linspace(0, 1, BANDS + 1), method="lower")
    middles = table.distance.groupby(np.searchsorted(edges, table.distance)).transform("mean")
    return table.pivot_table("iou", middles, "method", sort=False).sort_index()
