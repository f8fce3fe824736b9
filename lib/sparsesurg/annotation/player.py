"""What the editors share: a frame on show, and commands from the browser."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets

from sparsesurg.annotation.journal import Journal
from sparsesurg.annotation.pictures import Pictures
from sparsesurg.errors import InputError
from sparsesurg.study.video import Video

SOURCES = Path(__file__).parent


def script(name: str) -> str:
    """An editor's browser code, after the part that all share."""
    return "\n".join((SOURCES / file).read_text("utf-8") for file in ("player.js", name))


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
