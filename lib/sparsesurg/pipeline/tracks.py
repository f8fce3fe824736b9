"""OUT/tracks and OUT/motion: which instrument went where, from any stream of class masks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from pycocotools import mask as coco

from sparsesurg.files import csv_text, save
from sparsesurg.methods.tracking import InstrumentTracker
from sparsesurg.metrics.motion import frame_seconds, step_lengths
from sparsesurg.study.coco import Coco
from sparsesurg.study.instances import lit_view
from sparsesurg.study.runlength import to_coco
from sparsesurg.study.video import Video

TRACKS = ["frame", "time", "track", "tool", "x", "y"]
MOTION = ["video", "phase", "track", "tool", "side", "seconds", "path", "speed", "idle_seconds"]
WHOLE_VIDEO = "(all)"  # in place of a phase
FLICKER = 0.2  # seconds; what is in view for less, in all, is a fault of the masks
IDLE = 0.03  # picture heights a second


@dataclass(frozen=True)
class Tracks:
    """One video's instruments. Places are in the source's pixels."""

    video: Video
    frames: np.ndarray  # all that had a mask, with an instrument in it or not
    tools: Sequence[str]
    sightings: pd.DataFrame  # the columns of `table`, and side, centre, box and outline

    @property
    def table(self) -> pd.DataFrame:
        """frame, time, track, tool, x, y: the tip."""
        return self.sightings[TRACKS].round({"time": 4, "x": 1, "y": 1})

    def motion(self, segments: pd.DataFrame | None = None) -> pd.DataFrame:
        """A row for each track in the whole video, then in each phase of (start, end, label)."""
        steps = self._steps()
        parts = [steps.assign(phase=WHOLE_VIDEO)]
        if segments is not None and len(segments):
            during = segments.iloc[(segments.start.searchsorted(steps.time + 1e-6) - 1).clip(0)]
            inside = steps.time.between(during.start.values - 1e-6, during.end.values, "left")
            parts.append(steps.assign(phase=during.label.values)[inside])
        groups = pd.concat(parts).groupby(["phase", "track", "tool"], sort=False)
        table = groups[["seconds", "path", "followed", "idle_seconds"]].sum()
        table["side"] = groups.side.agg(lambda sides: sides.mode()[0])
        table["speed"] = table.path / table.followed.where(table.followed > 0)
        return table.reset_index().assign(video=self.video.name)[MOTION].round(2)

    def save(self, out: Path) -> None:
        """Write tracks/<video>.csv, and beside it each instrument's masks as COCO."""
        save(out / "tracks" / f"{self.video.name}.csv", csv_text(self.table))
        dataset, by_frame = Coco(self.tools), self.by_frame()
        for frame in self.frames.tolist():
            dataset.add_image(f"{frame}.jpg", self.video.size)
            for row in by_frame.get(frame, ()):
                tip = [round(row.x, 1), round(row.y, 1)]
                dataset.add_tracked(row.tool, row.outline, row.track, tip=tip, centre=row.centre)
        save(out / "tracks" / f"{self.video.name}.json", dataset.text())

    def save_motion(self, out: Path, segments: pd.DataFrame | None = None) -> None:
        """Write motion/<video>.csv."""
        save(out / "motion" / f"{self.video.name}.csv", csv_text(self.motion(segments)))

    def by_frame(self) -> dict[int, list]:
        """The rows of `sightings`, as named tuples."""
        rows: dict[int, list] = {}
        for row in self.sightings.itertuples():
            rows.setdefault(row.frame, []).append(row)
        return rows

    def _steps(self) -> pd.DataFrame:
        """Each sighting's seconds, and the tip's way to the next frame if it is seen there too."""
        seconds, follows = frame_seconds(self.video.time_of(self.frames))
        steps = self.sightings.sort_values(["track", "frame"])
        rows = self.frames.searchsorted(steps.frame)
        continues = follows[rows] & (np.diff(rows, append=-1) == 1)
        continues &= np.diff(steps.track, append=-1) == 0
        path = step_lengths(steps.time.to_numpy(), steps[["x", "y"]].to_numpy(), continues)
        idle = path < IDLE * self.video.size[0] * seconds[rows]
        return steps.assign(
            seconds=seconds[rows],
            path=path,
            followed=seconds[rows] * continues,
            idle_seconds=seconds[rows] * idle,
        )


def track(
    video: Video, masks: Iterable[tuple[int, np.ndarray]], tools: Mapping[int, str]
) -> Tracks:
    """Follow the `tools` (names by id) through (frame, class ids) pairs, in rising order.

    The masks have the source's size, and one is held at a time.
    """
    lit = lit_view(video)
    tracker, frames, rows = InstrumentTracker(tools, lit), [], []
    for frame, ids in masks:
        frames.append(frame)
        time = float(video.time_of(np.array(frame)))
        for seen in tracker.step(ids, time):
            outline = to_coco(seen.mask)
            place = (*seen.tip, _side(seen.entry, video.size), seen.centre.round(1).tolist())
            rows.append((frame, time, seen.track, *place, coco.toBbox(outline).tolist(), outline))

    types = {"frame": int, "time": float, "track": int, "x": float, "y": float}
    table = pd.DataFrame(rows, columns=[*types, "side", "centre", "box", "outline"]).astype(types)
    table["tool"] = table.track.map({t.number: tools[t.tool] for t in tracker.tracks})
    seconds, _ = frame_seconds(video.time_of(np.array(frames, int)))
    in_view = pd.Series(seconds[np.searchsorted(frames, table.frame)]).groupby(table.track)
    if seconds.sum() > 5 * FLICKER:
        table = table[in_view.transform("sum") > FLICKER - 1e-6]
    table = table.assign(track=pd.factorize(table.track)[0] + 1)
    table = table.sort_values(["frame", "track"], ignore_index=True)
    return Tracks(video, np.array(frames, int), list(tools.values()), table)


def _side(entry: np.ndarray, size: Sequence[int]) -> str:
    x, y = entry / size[::-1] - 0.5
    if abs(x) >= abs(y):
        return "left" if x < 0 else "right"
    return "top" if y < 0 else "bottom"
