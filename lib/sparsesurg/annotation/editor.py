"""What the editors share: pictures, names, and edits that act only on what their author saw."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from filelock import FileLock

from sparsesurg.annotation import pictures
from sparsesurg.annotation.history import Change, History, Layer, Patch
from sparsesurg.annotation.items import Item
from sparsesurg.annotation.journal import Contents, Journal, content_of
from sparsesurg.annotation.widget import Reply, Widget
from sparsesurg.errors import InputError
from sparsesurg.metrics.timelines import segments
from sparsesurg.study.editing import stored_names
from sparsesurg.study.folder import Study, open_study

BATCH = 4  # pictures in one reply while playing
MINIATURE = 160  # columns of a video's bar in the list
VOCABULARIES = {"phase": "phases", "tool": "tools", "tissue": "mask_classes"}
STALE = "This was changed elsewhere. You now see it as it is: do it again if you still want to."


@dataclass(frozen=True)
class Place:
    """Who sent a command, and what they were looking at."""

    view: str
    number: int  # of the item
    item: Item
    index: int
    seen: Mapping[str, str]  # the version of each layer

    @property
    def frame(self) -> int:
        """Its number in the source video."""
        return int(self.item.frames[self.index])


class Editor(Widget):
    """Any number of views may share one, and any number of editors a study."""

    lanes: ClassVar = {
        "picture": "pictures",
        "stream": "pictures",
        "thumbnails": "thumbnails",
        "survey": "survey",
    }

    def __init__(self, study: Study, state: Path, items: Sequence[Item]) -> None:
        super().__init__()
        self.state, self.items = state, items
        self._study, self._settings = study, content_of(study.layout.file("study.yaml"))
        self._journal, self._pictures = Journal(), pictures.Pictures()
        self._histories = defaultdict[str, History](lambda: History(self._journal))  # by view
        self._writing = FileLock(state / ".editing.lock")
        self._picture_requests = 0

    @property
    def study(self) -> Study:
        """With the names that study.yaml has now."""
        if (settings := content_of(self._study.layout.file("study.yaml"))) != self._settings:
            self._study = replace(open_study(self._study.root), videos=self._study.videos)
            self._settings = settings
        return self._study

    def receive(self, request: dict[str, Any], send: Any) -> None:
        self._picture_requests += self.lanes.get(request["do"]) == "pictures"
        super().receive(request, send)

    def perform(  # type: ignore[override]
        self,
        do: str,
        view: str = "",
        item: int = 0,
        index: int = 0,
        seen: Mapping[str, str] | None = None,
        **details: Any,
    ) -> Reply | Iterator[Reply]:
        at = Place(view, item, self.items[item], index, seen or {})
        return getattr(self, f"do_{do}")(at, **details)

    # ---- Looking

    def do_list(self, _: Place) -> Reply:
        """The items' names."""
        return {"names": [item.name for item in self.items]}

    def do_survey(self, _: Place) -> Iterator[Reply]:
        """Each item's progress."""
        for number in range(len(self.items)):
            yield self._summary(number)

    def do_open(self, at: Place) -> Reply:
        """An item's steps, the time and number of each frame, and its key frames."""
        arrays = (at.item.times, at.item.frames, at.item.keyframes)
        return {
            "steps": at.item.steps.tolist(),
            "buffers": [a.astype("<f8").tobytes() for a in arrays],
        }

    def do_picture(self, at: Place, stride: str = "") -> Reply:
        """One frame. Those that will probably follow are decoded until another is asked for."""
        route, upcoming = pictures.itinerary(at.item, at.index, stride)
        video, frames, turn = at.item.video, at.item.frames[route], self._picture_requests
        picture = self._pictures.still(video, frames[frames >= at.frame])

        def prepare() -> None:
            for position in upcoming:
                if turn == self._picture_requests:
                    self._pictures.still(video, frames[position:])

        self.in_lane("pictures", prepare)
        return {"buffers": [picture]}

    def do_stream(self, at: Place, speed: float, skim: bool = False) -> Reply:
        """The next few pictures while playing, each followed by its overlay."""
        route = pictures.played(at.item, at.index, speed, skim)
        buffers, frames = [], at.item.frames[route]
        for position, index in enumerate(route[:BATCH]):
            picture = self._pictures.read(at.item.video, frames[position:])
            buffers += [pictures.jpeg(picture, pictures.MOVING), self.overlay(at.item, index)]
        return {"indexes": route[:BATCH].tolist(), "buffers": buffers}

    def do_thumbnails(self, at: Place, spans: list[list[int]]) -> Reply:
        """A small picture from each span of indexes."""
        return {"buffers": pictures.thumbnails(at.item, spans)}

    def overlay(self, item: Item, index: int) -> bytes:
        """A PNG to lay over a frame while playing, or nothing."""
        return b""

    def summarise(self, item: Item) -> Reply:
        """Its `progress` and any reason to `review` it, in words, and its miniature's `blocks`."""
        raise NotImplementedError

    # ---- Changing

    def do_name(self, at: Place, kind: str, text: str) -> Reply:
        """Add phases, tools or tissues to study.yaml."""
        self.add_names(**{VOCABULARIES[kind]: split_names(text)})
        return self.saved(at, "Saved in study.yaml.")

    def do_undo(self, at: Place) -> Reply:
        """Take back this view's last change, and say where it was."""
        with self._writing:
            return self._retraced("Undid", self._histories[at.view].undo())

    def do_redo(self, at: Place) -> Reply:
        """Make it again."""
        with self._writing:
            return self._retraced("Redid", self._histories[at.view].redo())

    def add_names(self, **names: Sequence[str]) -> None:
        """This is not undone, since labels may come to use the names."""
        with self._writing:
            self._journal.write(stored_names(self.study, **names))

    @contextmanager
    def editing(
        self, at: Place, layer: Layer, title: str, adds: bool = False
    ) -> Iterator[np.ndarray]:
        """A layer's values, to change in place. They are on the disk when the block ends.

        If the layer is no longer what the view showed, nothing is done, unless the command only
        `adds` to it.
        """
        with self._writing:
            before = layer.read()
            if not adds:
                self.check(at, layer.name, before)
            after = before.copy()
            yield after
            self.write(at, title, layer.files(after), Patch.between(layer, before, after))

    def check(self, at: Place, name: str, values: np.ndarray) -> None:
        """Refuse a command from a view that shows something else."""
        if at.seen.get(name) != self.version(values):
            raise InputError(STALE)

    def version(self, values: np.ndarray) -> str:
        """A digest of what a layer shows."""
        return f"{values.shape} {zlib.crc32(values.tobytes())}"

    def write(self, at: Place, title: str, files: Contents, patch: Patch | None = None) -> None:
        """Make one change that the view can undo."""
        with self._writing:
            before = self._journal.write(files)
            self._histories[at.view].record(
                Change(title, at.number, at.index, before, files, patch)
            )

    def saved(self, at: Place, status: str, warning: str = "") -> Reply:
        """The answer to a change, which the other views hear too."""
        return {"status": status, "warning": warning, "changed": True} | self._summary(at.number)

    def _retraced(self, verb: str, change: Change) -> Reply:
        status = f"{verb} the {change.title} in {self.items[change.item].name}."
        return {"status": status, "index": change.index, "changed": True} | self._summary(
            change.item
        )

    def _summary(self, number: int) -> Reply:
        summary = {"review": "can't be read: open it to see why"}
        with suppress(InputError, OSError):
            summary = self.summarise(self.items[number])
        return {"item": number, "summary": summary}


def split_names(text: str) -> list[str]:
    """Names that were typed with commas between them."""
    return [name.strip() for name in text.split(",") if name.strip()]


def miniature(labels: np.ndarray, colours: Sequence[str]) -> list[tuple[float, float, str]]:
    """Coloured runs, in shares of the length. A column takes its highest label, so clicks show."""
    starts = np.unique(np.arange(MINIATURE) * len(labels) // MINIATURE)
    columns = np.maximum.reduceat(labels, starts)
    return [
        (start / len(columns), end / len(columns), colours[label] if label >= 0 else "transparent")
        for start, end, label in segments(columns)
    ]
