"""A run works in a folder of its own, and replaces earlier results only when it is complete.

OUT/.written.json lists what the runs wrote, with checksums. Any other file is a person's: it stays
where it is or, if a result needs its place, moves to OUT/kept/<time>/.
"""

import json
import shutil
import time
import zlib
from collections.abc import Iterable
from pathlib import Path

from sparsesurg.files import save

STAGING, MANIFEST, KEPT = ".unfinished", ".written.json", "kept"
FORMAT = 1
CACHE = "features/"  # is large, is never edited, and checks itself


def stage(out: Path, resume: bool = False) -> Path:
    """A folder in OUT for a run's work: empty, or to `resume`, a copy of its published results."""
    shutil.rmtree(out / STAGING, ignore_errors=True)
    (out / STAGING).mkdir()
    for name in _manifest(out) if resume else ():
        if (out / name).is_file():
            (out / STAGING / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(out / name, out / STAGING / name)
    return out / STAGING


def publish(out: Path, expected: Iterable[str]) -> Path | None:
    """Replace the earlier results with the staged ones. Gives where a person's files went, if any.

    What is `expected`, but was not written, is left empty.
    """
    staging, earlier = out / STAGING, _manifest(out)
    for path in (staging / name for name in expected):
        if not path.exists():
            path.touch() if path.suffix else path.mkdir()
    written = {name: _checksum(staging, name) for name in _files(staging)}
    folders = [path.name for path in staging.iterdir() if path.is_dir()]
    inside = [f"{folder}/{name}" for folder in folders for name in _files(out / folder)]
    aside = out / KEPT / time.strftime("%Y-%m-%d_%H-%M-%S")
    for name in dict.fromkeys([*earlier, *written, *inside]):
        if not (out / name).is_file():
            continue
        if name.startswith(CACHE) or _checksum(out, name) in (earlier.get(name), written.get(name)):
            (out / name).unlink()
        else:
            (aside / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).rename(aside / name)
    save(out / MANIFEST, json.dumps({"format": FORMAT, "files": written}))
    for path in list(staging.iterdir()):
        shutil.rmtree(out / path.name, ignore_errors=True)  # only empty folders are left in it
        path.rename(out / path.name)
    staging.rmdir()
    return aside if aside.exists() else None


def add_file(out: Path, source: Path, name: str) -> None:
    """Move one more result into OUT, such as the executed notebook."""
    files = _manifest(out)
    if (out / name).is_file() and _checksum(out, name) != files.get(name):
        aside = out / KEPT / time.strftime("%Y-%m-%d_%H-%M-%S")
        aside.mkdir(parents=True, exist_ok=True)
        (out / name).rename(aside / name)
    source.replace(out / name)
    files[name] = _checksum(out, name)
    save(out / MANIFEST, json.dumps({"format": FORMAT, "files": files}))


def _manifest(out: Path) -> dict[str, str]:
    try:
        files = json.loads((out / MANIFEST).read_text("utf-8"))["files"]
    except (OSError, ValueError, KeyError):  # then nothing is known to be ours, so all is kept
        return {}
    return {name: checksum for name, checksum in files.items() if not _escapes(name)}


def _escapes(name: str) -> bool:
    return Path(name).is_absolute() or ".." in Path(name).parts


def _files(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _checksum(folder: Path, name: str) -> str:
    return "" if name.startswith(CACHE) else f"{zlib.crc32((folder / name).read_bytes()):08x}"
