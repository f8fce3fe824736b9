"""What a case's player shows: its frames, overlays, and the places worth stopping at."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sparsesurg.metrics.masks import mask_scores
from sparsesurg.metrics.timelines import segments
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import class_names, read_clicks
from sparsesurg.study.masks import mask_classes, mask_files, mask_tools, read_mask
from sparsesurg.study.video import Video, numbered
from sparsesurg.views.gate import allowed
from sparsesurg.views.report.cases import DISCOVERED, Case, Ribbon
from sparsesurg.views.report.outlines import outlines, read_predicted, shrink
from sparsesurg.views.report.preview import RATE, preview_size, write_preview
from sparsesurg.views.theme import colour, tool_colour

DOUBTFUL = 0.6  # a frame's confidence, below which the player stops there
POOR_MASK = 0.5  # and a mask's tool IoU
CURVE_POINTS = 600
ADVICE = {"click": "a click here would help", "check": "check this click"}
Stretch = tuple[int, int]  # positions among the frames shown, with the end excluded


class Player:
    """With `most_frames` of 0, or of precomputed features, it has timelines and no pictures."""

    def __init__(self, study: Study, case: Case, most_frames: int) -> None:
        self.study, self.case, self.video = study, case, case.video
        self.pictured = most_frames > 0 and not self.video.precomputed
        self.keys = mask_files(study, self.video)
        self.masks = {name: numbered(folder, {".png"}) for name, folder in case.masks.items()}
        self.frames = self._choose_frames(most_frames or len(self.video.frames))
        self.times = self.video.time_of(self.frames)
        self.allowed = allowed(study, self.video, self.frames) if self.pictured else self.frames
        self.withheld = _stretches(~np.isin(self.frames, self.allowed))

    def write_video(self, path: Path) -> None:
        """The preview."""
        write_preview(path, self.study, self.video, self.frames, self.allowed)

    def seconds(self, stretches: list[Stretch]) -> list[tuple[float, float]]:
        """When each stretch starts and ends."""
        edges = np.append(self.times, self.case.span[1])
        return [(edges[start], edges[end]) for start, end in stretches]

    def errors(self, ribbon: Ribbon) -> list[Stretch]:
        """Where it contradicts the annotation. Clusters aren't classes, and can't."""
        if ribbon.kind not in self.case.truth or ribbon.source == DISCOVERED:
            return []
        truth = self.case.truth[ribbon.kind].labels_at(self.times)
        return _stretches((truth != "") & (truth != ribbon.labels_at(self.times)))

    def confidence(self, ribbon: Ribbon) -> np.ndarray:
        """At each frame shown."""
        latest = ribbon.confidence.index.searchsorted(self.times, "right") - 1
        return ribbon.confidence.to_numpy()[latest.clip(0)]

    def doubts(self, ribbon: Ribbon) -> list[Stretch]:
        """Where it is unsure."""
        return _stretches(self.confidence(ribbon) < DOUBTFUL)

    def curve(self, ribbon: Ribbon) -> str:
        """The points of an SVG polygon of the lowest confidence, in a box of 1000 by 100."""
        firsts = np.unique(
            np.linspace(0, len(self.times), CURVE_POINTS, endpoint=False).astype(int)
        )
        heights = 100 * (1 - np.minimum.reduceat(self.confidence(ribbon), firsts))
        edges = np.append(1000 * (self.times[firsts] - self.case.span[0]) / self.case.length, 1000)
        steps = zip(edges[:-1], edges[1:], heights, strict=True)
        return f"0,100 {' '.join(f'{a:.1f},{y:.0f} {b:.1f},{y:.0f}' for a, b, y in steps)} 1000,100"

    @property
    def marks(self) -> list[tuple[str, float, str]]:
        """The kind, time and meaning of each key frame, click and suggestion."""
        phases, advised = class_names(self.study, "phase"), self.case.suggestions.itertuples()
        keys = zip(self.keys, self.video.time_of(np.array(list(self.keys), int)), strict=True)
        return [
            *(("key", time, f"key frame {frame}") for frame, time in keys),
            *(("click", t, f"click: {phases[c]}") for t, c in read_clicks(self.study, self.video)),
            *(("advice", row.time, ADVICE.get(row.advice, row.advice)) for row in advised),
        ]

    def data(self) -> dict[str, Any]:
        """For player.js. What belongs to a frame goes by its position among those shown."""
        shown = {
            "rate": RATE,
            "span": self.case.span,
            "frames": self.frames.tolist(),
            "times": self.times.round(3).tolist(),
            "withheld": self.withheld,
            "keys": np.flatnonzero(np.isin(self.frames, list(self.keys))).tolist(),
            "truth": {kind: self._labels(ribbon) for kind, ribbon in self.case.truth.items()},
            "ribbons": [
                self._labels(ribbon)
                | {
                    "kind": ribbon.kind,
                    "errors": self.errors(ribbon),
                    "doubts": self.doubts(ribbon),
                }
                | {"confidence": np.rint(100 * self.confidence(ribbon)).astype(int).tolist()}
                for ribbon in self.case.ribbons
            ],
        }
        return shown | self._overlays() if self.pictured else shown

    def _choose_frames(self, most: int) -> np.ndarray:
        """Those that the models saw, thinned evenly in time; then the key frames."""
        sampled = self.video.sample(1)
        if self.case.ribbons and not self.masks:  # a mask would flicker between a finer timeline's
            times = self.case.ribbons[0].confidence.index
            sampled = self.video.frames[self.video.nearest(times, self.video.frames)]
        overlaid = [*(f for files in self.masks.values() for f in files), *self.case.tracks.frame]
        wanted = np.union1d(sampled, np.intersect1d(overlaid, self.video.frames))
        frames = _thin(self.video, wanted.astype(int), most)
        return np.union1d(frames, _thin(self.video, np.array(list(self.keys), int), most))

    def _labels(self, ribbon: Ribbon) -> dict[str, list]:
        labels = ribbon.labels_at(self.times)
        starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
        return {"starts": starts.tolist(), "labels": labels[starts].tolist()}

    def _overlays(self) -> dict[str, Any]:
        size, tools = preview_size(self.video), mask_tools(self.study)
        positions = dict(
            zip(self.allowed.tolist(), self.frames.searchsorted(self.allowed).tolist(), strict=True)
        )
        annotated: dict[int, Any] = {}
        layers: list[dict[str, Any]] = [{"shapes": {}, "errors": []} for _ in self.masks]
        for frame, position in positions.items():
            truth = None
            if frame in self.keys:
                truth = shrink(read_mask(self.study, self.video, self.keys[frame]), size)
                annotated[position] = outlines(truth)
            for layer, files in zip(layers, self.masks.values(), strict=True):
                if frame in files:
                    ids = shrink(read_predicted(files[frame]), size)
                    layer["shapes"][position] = outlines(ids)
                    scores = {} if truth is None else mask_scores(truth, ids, tools)
                    if scores.get("tool_iou", 1) < POOR_MASK:
                        layer["errors"].append(position)
        drawn = [*annotated.values(), *(s for layer in layers for s in layer["shapes"].values())]
        return {
            "size": size,
            "classes": _mask_legend(self.study, {label for shapes in drawn for label in shapes}),
            "annotated": annotated,
            "layers": layers,
            **self._tracks(positions, size[1] / self.video.size[1]),
        }

    def _tracks(self, positions: Mapping[int, int], scale: float) -> dict[str, Any]:
        tracks = self.case.tracks.dropna()
        tools = list(dict.fromkeys([*mask_tools(self.study).values(), *sorted(set(tracks.tool))]))
        tips: dict[int, list] = {}
        for row in tracks[tracks.frame.isin(list(positions))].itertuples():
            tip = [row.track, tools.index(row.tool), round(scale * row.x), round(scale * row.y)]
            tips.setdefault(positions[int(row.frame)], []).append(tip)
        return {"tips": tips, "tools": [(name, tool_colour(i)) for i, name in enumerate(tools)]}


def _thin(video: Video, frames: np.ndarray, most: int) -> np.ndarray:
    if len(frames) <= most:
        return frames
    times = video.time_of(frames)
    bins = ((times - times[0]) / np.ptp(times) * most).astype(int).clip(max=most - 1)
    return frames[np.unique(bins, return_index=True)[1]]


def _stretches(flags: np.ndarray) -> list[Stretch]:
    return [(start, end) for start, end, flag in segments(flags.astype(int)) if flag]


def _mask_legend(study: Study, ids: set[int]) -> dict[int, dict[str, Any]]:
    """Each id's name and colour. One that the study doesn't name is drawn as a tool."""
    names, tools = mask_classes(study), mask_tools(study)
    tissues = [label for label in names if label and label not in tools]
    others = list(dict.fromkeys([*tools, *sorted(ids - set(tissues))]))
    colours = {label: tool_colour(index) for index, label in enumerate(others)}
    colours |= {label: colour(index) for index, label in enumerate(tissues)}
    return {
        label: {
            "name": names.get(label, f"class {label}"),
            "colour": colours[label],
            "tissue": label in tissues,
        }
        for label in ids
    }
