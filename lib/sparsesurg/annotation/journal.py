"""Changes to a study's label files: saved at once, and never losing what was there."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sparsesurg.files import save

ORIGINALS = ".originals"
Contents = Mapping[Path, bytes | None]  # None is "no such file"


@dataclass
class Journal:
    """Writes files, and remembers which contents it wrote itself."""

    _written: dict[Path, str] = field(default_factory=dict)

    def write(self, contents: Contents) -> Contents:
        """Give what the files held before. One that was not ours is copied to `.originals`."""
        before = {path: content_of(path) for path in contents}
        changed = [path for path in contents if before[path] != contents[path]]
        for path in changed:
            if (old := before[path]) is not None and _mark(old) != self._written.get(path):
                save(path.parent / ORIGINALS / f"{path.stem}.{_mark(old)}{path.suffix}", old)
        for path in sorted(changed, key=lambda path: contents[path] is None):  # deletions last
            if (new := contents[path]) is None:
                path.unlink(missing_ok=True)
            else:
                save(path, new)
                self._written[path] = _mark(new)
        return before


def content_of(path: Path) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    return path.read_bytes() if path.is_file() else None


def _mark(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:8]
