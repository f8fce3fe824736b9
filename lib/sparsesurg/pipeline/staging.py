"""A run works in a folder of its own, and replaces earlier results only when it is complete.

Renaming that folder to OUT/.finished is the moment of completion. Moving its contents into OUT can
then be interrupted and taken up again, so one whole set of results always exists.

OUT/.written.json lists what the runs wrote, with checksums. Any other file is a person's: it stays
where it is or, if a result needs its place, moves to OUT/kept/<time>/.
"""

import json
import re
import shutil
import time
import zlib
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from sparsesurg.files import save

STAGING, FINISHED, MANIFEST, KEPT = ".unfinished", ".finished", ".written.json", "kept"
FORMAT = 1
EDITED = "edited"  # in place of a checksum: the file is a person's
CHUNK = re.compile(r"features/[0-9a-f]+/\w+/[^/]+\.npy")  # is large, and checks itself


def stage(out: Path, resume: bool = False) -> Path:
    """A folder in OUT for a run's work: empty, or to `resume`, a copy of its published results."""
    staging, published = out / STAGING, _manifest(out)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    if resume:
        for entry in _entries(published):
            if (out / entry).is_dir():
                shutil.copytree(out / entry, staging / entry, True, copy_function=shutil.copyfile)
            elif (out / entry).is_file():
                shutil.copyfile(out / entry, staging / entry)
        copied = _checksums(staging).items()
        _save_manifest(staging, {name: crc for name, crc in copied if crc != published.get(name)})
    return staging


def commit(out: Path, expected: Iterable[str]) -> None:
    """Declare the staged results complete. What is `expected`, but was not written, is empty."""
    staging = out / STAGING
    for path in (staging / name for name in expected):
        if not path.exists():
            path.touch() if path.suffix else path.mkdir()
    edits, staged = _manifest(staging), _checksums(staging).items()
    _save_manifest(staging, {name: EDITED if edits.get(name) == c else c for name, c in staged})
    staging.rename(out / FINISHED)


def publish(out: Path) -> Path | None:
    """Replace the earlier results by the committed ones. Gives where a person's files went."""
    finished, aside = out / FINISHED, _new_kept_folder(out)
    earlier, written = _manifest(out), _manifest(finished)
    arriving = {path.name for path in finished.glob("[!.]*")}
    for entry in sorted(arriving | (_entries(earlier) - _entries(written))):
        replaced = _files(out, entry)
        for name in replaced:
            checksum = _checksum(out, name)
            unedited = checksum and checksum in (earlier.get(name), _checksum(finished, name))
            if unedited or CHUNK.fullmatch(name):
                (out / name).unlink()
            else:
                _move(out / name, aside / name)
        if replaced or entry in arriving:
            shutil.rmtree(out / entry, ignore_errors=True)  # only empty folders are left in it
        if entry in arriving:
            (finished / entry).rename(out / entry)
    _save_manifest(out, written)
    return aside if aside.exists() else None


def clear(out: Path) -> None:
    """Remove the working folders, the committed one in a single step."""
    shutil.rmtree(out / STAGING, ignore_errors=True)
    if (out / FINISHED).exists():
        shutil.rmtree((out / FINISHED).rename(out / STAGING), ignore_errors=True)


def protect(out: Path) -> None:
    """Treat the published results as a person's: the next ones move them aside."""
    _save_manifest(out, dict.fromkeys(_manifest(out), EDITED))


def add_file(out: Path, source: Path, name: str) -> None:
    """Move one more result into OUT, such as the executed notebook."""
    files = _manifest(out)
    if (out / name).exists() and _checksum(out, name) != files.get(name):
        _move(out / name, _new_kept_folder(out) / name)
    source.replace(out / name)
    _save_manifest(out, files | {name: _checksum(out, name)})


def _manifest(folder: Path) -> dict[str, str]:
    try:
        files = json.loads((folder / MANIFEST).read_text("utf-8"))["files"]
        return {name: checksum for name, checksum in files.items() if re.match(r"[^./]", name)}
    except OSError, ValueError, KeyError, TypeError, AttributeError:
        return {}  # then nothing is known to be ours, so all is kept


def _save_manifest(folder: Path, files: Mapping[str, str]) -> None:
    save(folder / MANIFEST, json.dumps({"format": FORMAT, "files": files}))


def _entries(manifest: Mapping[str, str]) -> set[str]:
    """The files and folders at the top of OUT that hold these."""
    return {name.partition("/")[0] for name in manifest}


def _files(folder: Path, entry: str) -> list[str]:
    """The files at or under an entry. A link counts as a file, and is never followed."""
    path = folder / entry
    if path.is_symlink() or path.is_file():
        return [entry]
    inside = path.iterdir() if path.is_dir() else ()
    return [name for child in inside for name in _files(folder, f"{entry}/{child.name}")]


def _checksums(folder: Path) -> dict[str, str]:
    names = (name for path in folder.glob("[!.]*") for name in _files(folder, path.name))
    return {name: _checksum(folder, name) for name in names}


def _checksum(folder: Path, name: str) -> str:
    if CHUNK.fullmatch(name) or not (folder / name).is_file():
        return ""
    checksum = 0
    with (folder / name).open("rb") as file:
        while block := file.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return f"{checksum:08x}"


def _new_kept_folder(out: Path) -> Path:
    now = time.strftime("%Y-%m-%d_%H-%M-%S")
    folders = (out / KEPT / (f"{now}_{number}" if number else now) for number in count())
    return next(folder for folder in folders if not folder.exists())


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
