"""The editor for masks."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from sparsesurg.annotation import painting
from sparsesurg.annotation.editor import Editor, Place, miniature
from sparsesurg.annotation.frame_masks import FrameMask
from sparsesurg.annotation.items import Item
from sparsesurg.annotation.models import Models
from sparsesurg.annotation.outlining import PreparedFrames
from sparsesurg.annotation.painting import Points
from sparsesurg.annotation.rounds import clip_name, read_rounds
from sparsesurg.annotation.routes import TRACKED_RATE, legs
from sparsesurg.annotation.sketch import Sketch
from sparsesurg.annotation.timings import log_time
from sparsesurg.annotation.widget import JOBS, Reply, bundle
from sparsesurg.errors import InputError
from sparsesurg.study.editing import pin_mask_ids
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import UNLABELLED
from sparsesurg.study.masks import mask_classes, mask_files, png, tool_ids
from sparsesurg.study.video import numbered
from sparsesurg.views.theme import colour, tool_colour

if TYPE_CHECKING:
    from sparsesurg.annotation.carry import Carrier

SAVED = "Saved in masks/."
PREPARED_AHEAD = 2  # steps
REMEMBERED = 16  # frames on which the eraser knows what was painted over
REVIEWED = "#009E73"


class MaskEditor(Editor):
    """A frame is reviewed, and saved in the study, once it is drawn on or accepted."""

    _esm = bundle("masks.js")
    lanes: ClassVar = Editor.lanes | {"carry": JOBS, "prepare": "prepare"}

    def __init__(
        self,
        study: Study,
        state: Path,
        rate: float,
        from_scratch: bool = False,
        models: Models | None = None,
        rounds: Path | None = None,
    ) -> None:
        """`rounds` is the state folder that holds the rounds, if that is another one."""
        self.rounds, self.from_scratch, self.models = (
            rounds or state,
            from_scratch,
            models or Models(),
        )
        clips = [
            Item(f"round {one.number}: {clip_name(video, frames)}", video, rate, frames, one)
            for one in reversed(read_rounds(study, self.rounds))
            for video, frames in one.clips
        ]
        super().__init__(study, state, clips + [Item(v.name, v, rate) for v in study.videos])
        self._prepared = PreparedFrames(self.models)
        self._sketch = lru_cache(REMEMBERED)(lambda video, frame: Sketch(video.size))

    # ---- Looking

    def do_scene(self, at: Place) -> Reply:
        """A frame's mask, and the progress of its video or clip."""
        mask, (tools, tissues) = self._layer(at.item, at.index).read(), self._classes()
        return {
            "versions": {FrameMask.name: self.version(mask)},
            "tools": tools,
            "tissues": tissues,
            "steps": self._steps(at.item).tolist(),
            "reviewed": self._reviewed(at.item),
            "proposed": self._proposed(at.item),
            "timed": bool(at.item.round),
            "seconds": self._log(at.item, 0),
            "buffers": [self._overlay(mask)],
        }

    def overlay(self, item: Item, index: int) -> bytes:
        """The nearest mask, if it is close enough to bridge the frames that a carry skips."""
        masked = np.array([*self._reviewed(item), *self._proposed(item)], int)
        gaps = np.abs(item.times[masked] - item.times[index])
        if not len(masked) or gaps.min() > 0.6 / TRACKED_RATE:
            return b""
        return self._overlay(self._layer(item, masked[gaps.argmin()]).read())

    def summarise(self, item: Item) -> Reply:
        reviewed, states = self._reviewed(item), np.full(len(item.frames), UNLABELLED)
        states[reviewed] = 0
        progress, review = f"{len(reviewed)} reviewed" if reviewed else "not started", ""
        if item.round and (waiting := len(np.setdiff1d(item.steps, reviewed))):
            review = f"{waiting} of {len(item.steps)} frames wait"
        elif waiting := len(np.intersect1d(self._proposed(item), self._steps(item))):
            review = f"proposals to accept: {waiting}"
        return {"progress": progress, "review": review, "blocks": miniature(states, [REVIEWED])}

    # ---- Drawing

    def do_stroke(self, at: Place, label: int, points: Points, radius: float) -> Reply:
        """Paint with the brush."""
        with self._drawing(at, "stroke") as (sketch, mask):
            sketch.paint(mask, painting.stroke(points, radius, mask.shape), label)
        return self.saved(at, SAVED)

    def do_erase(self, at: Place, label: int, points: Points, radius: float) -> Reply:
        """Take off a tool, or the chosen tissue."""
        with self._drawing(at, "erasure") as (sketch, mask):
            stroke = painting.stroke(points, radius, mask.shape)
            sketch.erase(mask, stroke, label, tool_ids(self.study))
        return self.saved(at, SAVED)

    def do_polygon(self, at: Place, label: int, points: Points, shape: float) -> Reply:
        """Fill a polygon, in place of its earlier form."""
        with self._drawing(at, "polygon") as (sketch, mask):
            sketch.paint_shape(mask, painting.polygon(points, mask.shape), label, shape)
        return self.saved(at, SAVED)

    def do_outline(self, at: Place, label: int, points: Points, shape: float) -> Reply:
        """Paint what some clicks point to, in place of what the earlier ones did."""
        region = self._prepared.outline(at.item.video, at.frame, points)
        with self._drawing(at, "outline") as (sketch, mask):
            sketch.paint_shape(mask, region, label, shape)
        return self.saved(
            at, SAVED, "" if region.any() else "No object was found there: try a box."
        )

    def do_corners(self, at: Place, point: list[float], shape: float) -> Reply:
        """Lift the region under a point as a polygon. Nothing is saved until that is edited."""
        mask = self._layer(at.item, at.index).read()
        self.check(at, FrameMask.name, mask)
        label, points = self._sketch(at.item.video, at.frame).lift(mask, point, shape)
        if label not in self._colours():
            raise InputError("There is no region there.")
        return {"points": points, "label": label}

    def do_prepare(self, at: Place) -> Iterator[Reply]:
        """Get this frame and the next steps ready for outlining, until the view moves on."""
        steps, turn = self._steps(at.item), self._picture_requests
        for index in (at.index, *steps[steps > at.index][:PREPARED_AHEAD]):
            video, frame = at.item.video, int(at.item.frames[index])
            if turn == self._picture_requests and not self._prepared.ready(video, frame):
                yield {"progress": "Preparing this frame…" if index == at.index else ""}
                self._prepared.prepare(video, frame, ahead=index != at.index)

    # ---- Whole frames

    def do_accept(self, at: Place) -> Reply:
        """Review a frame as it is shown."""
        with self.editing(at, self._layer(at.item, at.index), "review of a frame"):
            pass
        return self.saved(at, SAVED)

    def do_clear(self, at: Place) -> Reply:
        """Review a frame as showing nothing."""
        with self.editing(at, self._layer(at.item, at.index), "emptying of a frame") as mask:
            mask[:] = 0
        return self.saved(at, SAVED)

    def do_carry(self, at: Place) -> Iterator[Reply]:
        """Propose this frame's mask for the unreviewed frames around it."""
        mask = self._layer(at.item, at.index).read()
        self.check(at, FrameMask.name, mask)
        if not mask.any():
            raise InputError("This frame's mask is blank, so there is nothing to carry.")
        runs = list(legs(at.item, at.index, self._reviewed(at.item), self._proposed(at.item)))
        yield {"progress": "Loading the model…"}
        proposals: dict[Path, bytes] = {}
        total = sum(len(leg) - 1 for leg in runs)
        try:
            for leg in runs:
                for layer, proposal in self._carried(at.item, leg):
                    proposals[layer.proposal] = png(proposal)
                    yield {"progress": f"Carrying: {len(proposals)} of {total} frames"}
        finally:  # a carry that is stopped keeps what it has done
            with self._writing:
                pin_mask_ids(self.study)
                self.write(at, "carry of a mask", proposals)
        yield self.saved(at, f"Proposed for {len(proposals)} frames. Accept or correct the steps.")

    def do_time(self, at: Place, seconds: float) -> Reply:
        """Log the time that the person has been active."""
        with self._writing:
            self._log(at.item, seconds)
        return {}

    # ---- Helpers

    def _carried(self, item: Item, leg: list[int]) -> Iterator[tuple[FrameMask, np.ndarray]]:
        """A class that the first frame never showed keeps what is proposed for it elsewhere."""
        from sparsesurg.annotation.carry import shrink

        first, *others = (self._layer(item, index) for index in leg)
        mask, rising = first.read(), sorted(leg)
        decided = np.setdiff1d([mask, first.unreviewed()], [0])
        pictures = dict(zip(rising, map(shrink, item.video.read(item.frames[rising])), strict=True))
        masks = self._carrier.carry(mask, [pictures[i] for i in leg], tool_ids(self.study))
        for layer, carried in zip(others, masks, strict=True):
            earlier = layer.unreviewed()
            yield layer, np.where((carried > 0) | np.isin(earlier, decided), carried, earlier)

    @cached_property
    def _carrier(self) -> Carrier:
        from sparsesurg.annotation.carry import Carrier

        return Carrier(self.models)

    @contextmanager
    def _drawing(self, at: Place, title: str) -> Iterator[tuple[Sketch, np.ndarray]]:
        with self.editing(at, self._layer(at.item, at.index), title) as mask:
            yield self._sketch(at.item.video, at.frame), mask

    def _layer(self, item: Item, index: int) -> FrameMask:
        frame = int(item.frames[index])
        predicted = item.round.predicted(item.video, frame) if item.round else None
        proposal = self._proposals(item) / f"{frame}.png"
        return FrameMask(
            self.study, item.video, frame, proposal, None if self.from_scratch else predicted
        )

    def _proposals(self, item: Item) -> Path:
        return self.state / "drafts" / item.video.name

    def _reviewed(self, item: Item) -> list[int]:
        return item.indexes(list(mask_files(self.study.refreshed("masks"), item.video))).tolist()

    def _proposed(self, item: Item) -> list[int]:
        carried = item.indexes(list(numbered(self._proposals(item), {".png"})))
        predicted = item.steps.tolist() if item.round and not self.from_scratch else []
        return sorted({*carried.tolist(), *predicted} - set(self._reviewed(item)))

    def _steps(self, item: Item) -> np.ndarray:
        return np.union1d(item.steps, [*self._reviewed(item), len(item.frames) - 1])

    def _classes(self) -> tuple[list[Reply], list[Reply]]:
        """Tools have the colours of their tracks. A new class changes no other's key or colour."""
        names, tools = mask_classes(self.study), tool_ids(self.study)
        tissues = [label for label in names if label and label not in tools]
        tool_classes, tissue_classes = (
            [{"label": i, "name": names[i], "colour": shade(n)} for n, i in enumerate(labels)]
            for labels, shade in ((tools, tool_colour), (tissues, colour))
        )
        return tool_classes, tissue_classes

    def _colours(self) -> dict[int, str]:
        return {one["label"]: one["colour"] for group in self._classes() for one in group}

    def _overlay(self, mask: np.ndarray) -> bytes:
        return painting.overlay(mask, self._colours(), tool_ids(self.study))

    def _log(self, item: Item, spent: float) -> float:
        """Only a round's clips are timed, since only they are comparable."""
        if not (item.round and item.clip):
            return 0
        workflow = "scratch" if self.from_scratch else "correcting"
        return log_time(
            self.rounds, item.round.number, clip_name(item.video, item.clip), workflow, spent
        )
