"""Changes to a study's label files: saved at once, undoable, and never losing what was there."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sparsesurg.errors import InputError
from sparsesurg.files import save

ORIGINALS = ".originals"
Contents = Mapping[Path, bytes | None]  # None is "no such file"


@dataclass
class Journal:
    """Writes files, and remembers how to put them back."""

    _steps: list[tuple[Contents, Contents]] = field(default_factory=list)
    _written: dict[Path, bytes | None] = field(default_factory=dict)

    def write(self, contents: Contents) -> None:
        """Make one undoable change. A file that was not ours is first copied to `.originals`."""
        before = {path: _read(path) for path in contents}
        if before == contents:
            return
        for path, content in before.items():
            if content is not None and content not in (self._written.get(path), contents[path]):
                mark = hashlib.sha256(content).hexdigest()[:8]
                save(path.parent / ORIGINALS / f"{path.stem}.{mark}{path.suffix}", content)
        self._apply(contents)
        self._steps.append((before, contents))

    def undo(self) -> list[Path]:
        """Take back the last change, and give the files that it touched."""
        if not self._steps:
            raise InputError("There is nothing to undo.")
        before, after = self._steps[-1]
        for path, content in after.items():
            if _read(path) != content:
                raise InputError(
                    f"{path} has been changed elsewhere since, so it is left as it is."
                )
        self._apply(before)
        return list(self._steps.pop()[0])

    def _apply(self, contents: Contents) -> None:
        for path, content in sorted(contents.items(), key=lambda item: item[1] is None):
            if content is None:
                path.unlink(missing_ok=True)
            else:
                save(path, content)
            self._written[path] = content


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
