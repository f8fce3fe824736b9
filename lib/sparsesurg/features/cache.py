"""A cache keyed by content. Every entry checks itself, and a damaged one is computed again."""

import hashlib
import io
import json
import os
import shutil
import zlib
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import torch

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.files import atomic
from sparsesurg.models.weights import is_spare, local_folder
from sparsesurg.speed.precision import compute_dtype, has_int8, rounds
from sparsesurg.study.video import Video, visible

DECODING = ("study/container.py", "study/video.py", "study/border.py")
ENCODING = ("models/encoder.py", "speed/int8.py", "kernels/parts.py", "kernels/packing.py")


def digest(*parts: object) -> str:
    """A short name for these values."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def content_key(files: Sequence[Path]) -> str:
    """A digest of the files' bytes, remembered for as long as they are untouched."""
    stats = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, files)]
    memo = defaults.cache() / "digests" / digest("sealed", files, stats)
    key, _, seal = (memo.read_text("ascii", "replace") if memo.is_file() else "").partition(" ")
    if seal != digest(memo.name, key):  # it is missing, damaged, or another file's
        hashes = []
        for path in files:
            with path.open("rb") as file:
                hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
        key = digest(hashes)
        _store(memo, f"{key} {digest(memo.name, key)}".encode())
    return key


def video_key(video: Video) -> str:
    """A digest of a video's content."""
    return digest(content_key(video.files), list(video.images))


def model_key(name: str) -> str:
    """A model's hub name, or the digest of its folder without the weights that were not named."""
    if not (folder := local_folder(name)):
        return name
    return content_key([p for p in visible(folder) if p.is_file() and not is_spare(p, name)])


def feature_folder(video: Video, kind: str, encoder: str, size: int, device: torch.device) -> Path:
    """Where in the cache a kind of feature lies: a digest of all that decides its values."""
    if kind == "motion":
        recipe: tuple = (_code_key(*DECODING, "features/motion.py"), video.fps)
    elif kind == "pixels":
        recipe = (_code_key(*DECODING), size)
    else:
        precision = compute_dtype(device), has_int8(device), rounds()
        recipe = (_code_key(*DECODING, *ENCODING), size, encoder, *precision)
    return Path("features", digest(video_key(video), recipe), kind)


def _code_key(*modules: str) -> str:
    return content_key([defaults.PACKAGE / module for module in modules])


def _store(path: Path, content: bytes) -> None:
    try:
        with atomic(path) as partial:
            partial.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"The cache in {defaults.cache()} can't be written: {error.strerror}. "
            "Set SPARSESURG_CACHE to a folder that has room and may be written to."
        ) from error


class FeatureStore:
    """One array per frame of one video, kept in chunks on disk and read as needed."""

    def __init__(self, name: Path, elsewhere: Path | None = None) -> None:
        """`name` is its folder in the cache; `elsewhere` is an export to read as well."""
        self.name = name
        self.places: dict[int, tuple[Path, int]] = {}  # each frame's file, and its offset there
        self._kind = np.dtype("u1")  # of one frame's array
        for root in filter(None, (defaults.cache(), elsewhere)):
            for chunk in sorted((root / name).glob("*.npy")):
                if chunk.stem == self._checksum(chunk.read_bytes()):
                    self._index(chunk)

    def missing(self, frames: np.ndarray) -> list[int]:
        """The frames that are not stored yet."""
        return [frame for frame in frames.tolist() if frame not in self.places]

    def put(self, frames: list[int], values: np.ndarray) -> None:
        """Store one chunk."""
        chunk = np.empty(len(frames), [("frame", "i8"), ("value", values.dtype, values.shape[1:])])
        chunk["frame"], chunk["value"] = frames, values
        np.save(content := io.BytesIO(), chunk)
        path = defaults.cache() / self.name / f"{self._checksum(content.getvalue())}.npy"
        _store(path, content.getvalue())
        self._index(path)

    def get(self, frames: np.ndarray) -> np.ndarray:
        """The stacked arrays of these frames, in any order and with repeats."""
        values = np.empty(len(frames), self._kind)
        places = zip((self.places[frame] for frame in frames.tolist()), values, strict=True)
        for chunk, rows in groupby(places, lambda pair: pair[0][0]):
            with chunk.open("rb", buffering=0) as file:
                for (_, offset), value in rows:
                    file.seek(offset)
                    file.readinto(value.data)
        return values

    def export(self, root: Path) -> None:
        """Link or copy every chunk into another folder, which can then serve as `elsewhere`."""
        for chunk in dict(self.places.values()):
            with atomic(root / self.name / chunk.name) as partial:
                try:
                    partial.hardlink_to(chunk)
                except OSError:  # another file system
                    shutil.copyfile(chunk, partial)

    def _checksum(self, content: bytes) -> str:
        """A chunk's name. It covers the store's too, so another video's chunk won't pass."""
        return digest(self.name, len(content), zlib.crc32(content))

    def _index(self, chunk: Path) -> None:
        stored = np.load(chunk, mmap_mode="r")
        self._kind, first = stored.dtype["value"], stored.offset + stored.dtype.fields["value"][1]
        for row, frame in enumerate(stored["frame"].tolist()):
            self.places[frame] = chunk, first + row * stored.itemsize
