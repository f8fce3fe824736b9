"""What the editors share: a frame on show, and commands from the browser."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import anywidget
import cv2
import numpy as np
import traitlets

from sparsesurg.annotation.journal import Journal
from sparsesurg.errors import InputError
from sparsesurg.study.video import Video

SOURCES = Path(__file__).parent
WIDEST = 960  # pixels that a picture is sent at
AROUND = 8  # frames decoded ahead of time on either side
KEPT = 600  # pictures


def script(name: str) -> str:
    """An editor's browser code, after the part that all share."""
    return "\n".join((SOURCES / file).read_text("utf-8") for file in ("player.js", name))


class Pictures:
    """JPEGs of frames. Those near the last one asked for are decoded in the background."""

    def __init__(self) -> None:
        self._kept: dict[tuple[Video, int], bytes] = {}
        self._worker, self._wanted = ThreadPoolExecutor(1), 0

    def get(self, video: Video, frames: np.ndarray, position: int) -> bytes:
        """The picture of `frames[position]`."""
        self._wanted += 1
        wanted = (video, int(frames[position]))
        picture = self._kept.get(wanted) or _jpeg(next(video.read([wanted[1]])))
        for old in list(self._kept)[:-KEPT]:
            del self._kept[old]
        self._kept[wanted] = picture
        self._worker.submit(self._ahead, video, frames, position, self._wanted)
        return picture

    def _ahead(self, video: Video, frames: np.ndarray, position: int, asked: int) -> None:
        def missing(reach: int) -> list[int]:
            near = frames[max(0, position - reach) : position + reach + 1].tolist()
            return [frame for frame in near if (video, frame) not in self._kept]

        if asked == self._wanted and missing(AROUND):
            further = missing(2 * AROUND)
            for frame, picture in zip(further, video.read(further), strict=True):
                self._kept[video, frame] = _jpeg(picture)


class Player(anywidget.AnyWidget):
    """The browser sends `{do, …}`, and the method `do_<name>` acts. `scene` is what it draws."""

    _css = (SOURCES / "player.css").read_text("utf-8")
    scene = traitlets.Dict().tag(sync=True)
    picture = traitlets.Bytes().tag(sync=True)

    def __init__(self, items: Sequence[str]) -> None:
        super().__init__()
        self.items, self.item, self.position = list(items), 0, 0
        self.journal, self._pictures = Journal(), Pictures()
        self.on_msg(lambda _, message, __: self.handle(**message))

    def handle(self, do: str, **details: Any) -> None:
        """Act on one command. A fault is shown to the person, since nobody reads a kernel's log."""
        scene, picture, status, failed = self.scene, self.picture, "", False
        try:
            status = getattr(self, f"do_{do}")(**details) or ""
        except (InputError, OSError) as error:
            status, failed = f"Not done. {error}", True
        try:
            video, frames = self.on_show()
            picture = self._pictures.get(video, frames, self.position)
            scene = scene | self.describe(moved=do == "show")
        except (InputError, OSError) as error:
            status, failed, picture, scene = str(error), True, b"", {}
        where = {"items": self.items, "item": self.item, "position": self.position}
        said = {"status": status, "failed": failed, "turn": self.scene.get("turn", 0) + 1}
        with self.hold_sync():
            self.picture, self.scene = picture, scene | where | said

    def do_open(self, item: int) -> None:
        """Go to the start of another video or clip."""
        self.item, self.position = item, 0

    def do_show(self, position: int) -> None:
        """Go to one of its frames."""
        self.position = min(max(position, 0), len(self.on_show()[1]) - 1)

    def do_undo(self) -> str:
        """Take back the last change, in whichever video it was."""
        path = self.journal.undo()[0]
        return f"Undid the last change to {path.parent.name}/{path.name}."

    def on_show(self) -> tuple[Video, np.ndarray]:
        """The open video, and the frames that can be stepped through."""
        raise NotImplementedError

    def describe(self, moved: bool) -> dict[str, Any]:
        """What the browser draws; after a mere move, only what that changes."""
        raise NotImplementedError


def _jpeg(picture: np.ndarray) -> bytes:
    scale = min(1, WIDEST / picture.shape[1])
    small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", small[..., ::-1])[1].tobytes()
