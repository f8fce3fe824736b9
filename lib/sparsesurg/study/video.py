"""One video: a file, a folder of parts or of numbered images, or precomputed features."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sparsesurg.errors import InputError
from sparsesurg.limits import measure
from sparsesurg.study.container import INSTANT, Container
from sparsesurg.study.vectors import ARRAYS, read_vectors

IMAGES = {".jpg", ".jpeg", ".png"}
CONTAINERS = {
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".mpg",
    ".mpeg",
    ".ts",
    ".mts",
    ".wmv",
}


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without what file managers and spreadsheets leave behind."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in entries if not path.name.startswith((".", "~$"))]


def frame_number(path: Path) -> int:
    """The frame that a file is named after: the last number in its name."""
    if numbers := re.findall(r"\d+", path.stem):
        return int(numbers[-1])
    raise InputError(f"{path} has no frame number in its name. Name it like 250{path.suffix}.")


def numbered(folder: Path, suffixes: set[str]) -> dict[int, Path]:
    """A folder's images by frame number, in order."""
    files: dict[int, Path] = {}
    for path in visible(folder):
        if path.suffix.lower() in suffixes and files.setdefault(frame_number(path), path) != path:
            twin = files[frame_number(path)]
            raise InputError(f"{twin} and {path.name} name the same frame. Remove one.")
    return dict(sorted(files.items()))


@contextmanager
def opened_image(path: Path) -> Iterator[Image.Image]:
    """An image file, whose faults are reported under its name."""
    try:
        with Image.open(path) as image:
            measure(path, *image.size)
            yield image
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable image ({error}). Replace it.") from error


def parts(folder: Path) -> list[Path]:
    """The files of a video that was recorded in several, with part2 before part10."""

    def natural(path: Path) -> list[tuple[str, int]]:
        pieces = re.findall(r"(\D*)(\d*)", path.stem.casefold())
        return [(text, int(number or -1)) for text, number in pieces]

    return sorted((p for p in visible(folder) if p.suffix.lower() in CONTAINERS), key=natural)


@dataclass(frozen=True)
class Video:
    """A recording. `frames` counts the source video from 0; `times` are seconds from its start."""

    name: str
    path: Path
    patient: str
    fps: float | None = None  # of the video that images were taken from, or of features
    whole: bool = True
    split: str = "train"
    columns: dict[str, str] = field(default_factory=dict, compare=False)  # its row of videos.csv

    @cached_property
    def images(self) -> dict[int, Path]:
        """The files of an image folder; otherwise empty."""
        return {} if parts(self.path) else numbered(self.path, IMAGES)

    @property
    def precomputed(self) -> bool:
        """Whether this is an array of features, which has no pictures."""
        return self.path.suffix.lower() in ARRAYS and self.path.is_file()

    @cached_property
    def files(self) -> list[Path]:
        """Everything that the video is made of, in order."""
        return list(self.images.values()) or parts(self.path) or [self.path]

    @cached_property
    def frames(self) -> np.ndarray:
        """The numbers of the frames that exist."""
        if self.precomputed:
            return np.arange(self.shape[0])
        return np.array(list(self.images)) if self.images else np.arange(len(self.times))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of precomputed features: frames, and values in each."""
        return read_vectors(self.path).shape

    @cached_property
    def times(self) -> np.ndarray:
        """When each of `frames` is shown."""
        if self.images or self.precomputed:
            return self.frames / (self.fps or 1.0)
        starts = np.cumsum([0, *(part.duration for part in self._parts[:-1])])
        return np.concatenate([t + part.times for t, part in zip(starts, self._parts, strict=True)])

    @cached_property
    def size(self) -> tuple[int, int]:
        """Height and width, as displayed."""
        height, width, _ = next(self.read(self.frames[:1])).shape
        return height, width

    def time_of(self, frames: np.ndarray) -> np.ndarray:
        """The time of any frame number, including those past the end."""
        if self.images or self.precomputed:
            return np.asarray(frames) / (self.fps or 1.0)
        last = self.frames[-1]
        beyond = np.maximum(np.asarray(frames) - last, 0) * self.times[-1] / max(last, 1)
        return self.times.take(np.asarray(frames, int), mode="clip") + beyond

    def lacks(self, frames: Iterable[int]) -> list[int]:
        """Those of some frame numbers that don't exist."""
        asked = np.array(sorted(frames))
        found = self.frames.take(self.frames.searchsorted(asked), mode="clip")
        return asked[found != asked].tolist()

    def nearest(self, times: np.ndarray, among: np.ndarray) -> np.ndarray:
        """The position in `among` (rising frame numbers) that is closest to each time."""
        known = self.time_of(among)
        return np.searchsorted((known[1:] + known[:-1]) / 2, times)

    def sample(self, rate: float) -> np.ndarray:
        """The frames on screen every 1/rate seconds; of an image folder, every image."""
        if self.images:
            return self.frames
        ticks = np.arange(int((self.times[-1] + INSTANT) * rate) + 1) / rate
        return np.unique(np.searchsorted(self.times, ticks + INSTANT) - 1)

    def read(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        """RGB pictures of rising frame numbers, one at a time, in a single pass."""
        if self.images:
            for number in frames:
                with opened_image(self.images[number]) as image:
                    yield np.array(ImageOps.exif_transpose(image).convert("RGB"))
            return
        if self.precomputed:
            raise InputError(f"{self.path} holds features, but this needs the video's pictures.")
        firsts = np.cumsum([0, *(len(part.times) for part in self._parts)])
        numbers = np.fromiter(frames, int)
        for i, own in enumerate(np.split(numbers, numbers.searchsorted(firsts[1:-1]))):
            yield from self._parts[i].read((own - firsts[i]).tolist()) if len(own) else ()

    def glimpses(self, count: int) -> Iterator[np.ndarray]:
        """A few pictures from all over the video."""
        picks = np.unique(np.linspace(0, len(self.frames) - 1, count).astype(int))
        return self.read(self.frames[picks])

    @cached_property
    def _parts(self) -> list[Container]:
        return [Container(path) for path in self.files]
