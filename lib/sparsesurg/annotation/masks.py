"""The editor for masks: brush, eraser and polygon."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import traitlets
from PIL import ImageColor

from sparsesurg.annotation.carry import carry, grey
from sparsesurg.annotation.pictures import WIDEST
from sparsesurg.annotation.player import Player, script
from sparsesurg.annotation.rounds import Round, clip_name, read_rounds
from sparsesurg.annotation.timings import log_time
from sparsesurg.study.folder import Study
from sparsesurg.study.masks import (
    IGNORE,
    mask_classes,
    mask_files,
    mask_path,
    mask_tools,
    png,
    read_mask,
)
from sparsesurg.study.video import Video
from sparsesurg.views.theme import colour

REACH = 28  # steps that a correction is carried each way, which spans any usual clip


@dataclass
class Item:
    """A round's clip, or a whole video whose frames are found when it is opened."""

    video: Video
    name: str
    frames: np.ndarray | None = None
    round: Round | None = None


class MaskEditor(Player):
    """A frame is reviewed, and saved in the study, once it is drawn on or accepted."""

    _esm = script("masks.js")
    overlay = traitlets.Bytes().tag(sync=True)

    def __init__(self, study: Study, state: Path, rate: float, from_scratch: bool = False) -> None:
        self.study, self.state, self.rate, self.from_scratch = study, state, rate, from_scratch
        asked = [(one, *clip) for one in reversed(read_rounds(study, state)) for clip in one.clips]
        self._items = [
            Item(v, clip_name(v, frames), np.array(frames), one) for one, v, frames in asked
        ]
        self._items += [Item(video, video.name) for video in study.videos]
        self._classes = mask_tools(study) | {i: n for i, n in mask_classes(study).items() if i}
        self._colours = np.zeros((256, 4), np.uint8)
        for index, label in enumerate(self._classes):
            self._colours[label] = (*ImageColor.getrgb(colour(index))[::-1], 255)
        super().__init__(
            [f"round {i.round.number}: {i.name}" if i.round else i.name for i in self._items]
        )
        self.handle("open", item=0)

    def handle(self, do: str, **details: Any) -> None:
        """Each command brings the seconds that the person was active since the one before."""
        self._spent = (self._items[self.item], details.pop("seconds", 0))
        super().handle(do, **details)

    def on_show(self) -> tuple[Video, np.ndarray]:
        item = self._items[self.item]
        if item.frames is None:
            drawn = list(mask_files(self.study.refreshed("masks"), item.video))
            item.frames = np.union1d(item.video.sample(self.rate), np.array(drawn, int))
        return item.video, item.frames

    def describe(self, moved: bool) -> dict[str, Any]:
        video, frames = self.on_show()
        frame, done = int(frames[self.position]), mask_files(self.study.refreshed("masks"), video)
        mask, scale = self._mask(frame), min(1, WIDEST / video.size[1])
        small = cv2.resize(mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST_EXACT)
        self.overlay = cv2.imencode(".png", self._colours[small])[1].tobytes()
        self._log(*self._spent)
        return {
            "length": len(frames),
            "frame": frame,
            "reviewed": np.flatnonzero(np.isin(frames, list(done))).tolist(),
            "classes": [(i, name, colour(n)) for n, (i, name) in enumerate(self._classes.items())],
            "seconds": self._log(self._items[self.item], 0),
        }

    def do_draw(self, position: int, label: int, points: list[list[float]], radius: float) -> str:
        """A stroke, or with no radius a polygon. Lengths are shares of the picture's sides."""
        video, frames = self.on_show()
        mask, (height, width) = self._mask(frames[position]), video.size
        line = np.round(np.multiply(points, (width, height)) - 0.5).astype(np.int32)
        if radius:
            thickness = max(1, round(2 * radius * width))
            cv2.polylines(mask, [np.vstack([line[:1], line])], False, label, thickness)
        else:
            cv2.fillPoly(mask, [line], label)
        return self._review(frames[position], mask)

    def do_accept(self, position: int) -> str:
        """Review a frame as it is shown."""
        frame = self.on_show()[1][position]
        return self._review(frame, self._mask(frame))

    def do_clear(self, position: int) -> str:
        """Review a frame as showing nothing."""
        video, frames = self.on_show()
        return self._review(frames[position], np.zeros(video.size, np.uint8))

    def do_carry(self, position: int) -> str:
        """Propose what was changed on this frame for the unreviewed frames around it."""
        video, frames = self.on_show()
        first, mask = max(0, position - REACH), self._mask(frames[position])
        near, here = frames[first : position + REACH + 1], position - first
        change = np.where(mask != self._start(frames[position]), mask, IGNORE).astype(np.uint8)
        greys, drafts = [grey(picture) for picture in video.read(near)], {}
        for way in (slice(here, None), slice(here, None, -1)):
            for frame, moved in zip(near[way][1:], carry(change, greys[way]), strict=True):
                if not self._path(frame).is_file():
                    drafts[self._draft(frame)] = png(
                        np.where(moved == IGNORE, self._start(frame), moved)
                    )
        self.journal.write(drafts)
        return f"Proposed for {len(drafts)} frames. Accept or correct each of them."

    def do_tick(self) -> None:
        """Only log the time."""

    def _review(self, frame: int, mask: np.ndarray) -> str:
        self.journal.write({self._path(frame): png(mask)})
        return "Saved in masks/."

    def _path(self, frame: int) -> Path:
        return mask_path(self.study.refreshed("masks"), self.on_show()[0], frame)

    def _draft(self, frame: int) -> Path:
        return self.state / "drafts" / self.on_show()[0].name / f"{frame}.png"

    def _mask(self, frame: int) -> np.ndarray:
        """What is shown: the reviewed mask, or else a carried one, or else the start."""
        for path in (self._path(frame), self._draft(frame)):
            if path.is_file():
                return read_mask(self.study, self.on_show()[0], path)
        return self._start(frame)

    def _start(self, frame: int) -> np.ndarray:
        item = self._items[self.item]
        path = item.round and item.round.predicted(item.video, frame)
        if path and path.is_file() and not self.from_scratch:
            return read_mask(self.study, item.video, path)
        return np.zeros(item.video.size, np.uint8)

    def _log(self, item: Item, spent: float) -> float:
        """Only a round's clips are timed, since only they are comparable."""
        if not item.round:
            return 0
        workflow = "scratch" if self.from_scratch else "correcting"
        return log_time(self.state, item.round.number, item.name, workflow, spent)
