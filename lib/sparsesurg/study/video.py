"""One video: a file, a folder of parts or of numbered images, or precomputed features."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import Image, ImageOps

from sparsesurg.errors import InputError
from sparsesurg.limits import measure
from sparsesurg.study.container import INSTANT, Container
from sparsesurg.study.filenames import copies, distinct, frame_numbers
from sparsesurg.study.vectors import ARRAYS, read_vectors

IMAGES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
CONTAINERS = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"),
    *(".mpg", ".mpeg", ".m2v", ".vob", ".mod", ".tod", ".ts", ".mts", ".m2ts", ".m2t", ".mxf"),
    *(".ogv", ".dv", ".h264", ".264", ".h265", ".hevc", ".mjpeg", ".y4m"),
}
LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r", "@eadir", "$recycle.bin"}


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without what file managers and spreadsheets leave behind."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    return [
        path
        for path in entries
        if not path.name.startswith((".", "~$")) and path.name.casefold() not in LITTER
    ]


def numbered(folder: Path, suffixes: set[str]) -> dict[int, Path]:
    """A folder's images by frame number, in order, without a file manager's copies of them."""
    paths = [path for path in visible(folder) if path.suffix.lower() in suffixes]
    spare = copies(paths)
    paths = [path for path in paths if path not in spare]
    files: dict[int, Path] = {}
    for frame, path in zip(frame_numbers(paths), paths, strict=True):
        if files.setdefault(frame, path) != path:
            raise InputError(f"{files[frame]} and {path.name} name the same frame. Remove one.")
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

    paths = distinct([path for path in visible(folder) if path.suffix.lower() in CONTAINERS])
    paths.sort(key=natural)
    for first, second in pairwise(paths):
        if first.stem == second.stem:
            raise InputError(f"{first} and {second.name} are the same part. Remove one.")
    return paths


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
    absent: ClassVar[bool] = False  # true of a video that is known only by its labels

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
        """Height and width, as its first frame is displayed."""
        height, width, _ = next(self._pictures(self.frames[:1])).shape
        return height, width

    @property
    def pixel_aspect(self) -> float:
        """How many times wider than high its stored pixels are."""
        return 1.0 if self.images or self.precomputed else self._parts[0].pixel_aspect

    @property
    def rate(self) -> float | None:
        """Frames a second, where that is known."""
        if self.images or self.precomputed or len(self.times) < 2:
            return self.fps
        steps = np.diff(self.times)
        return float(1 / steps[steps < 1.5 * np.median(steps)].mean())

    @property
    def clock(self) -> str:
        """Either "frame" or "time" if, for want of a rate, its labels can give only that."""
        return "frame" if self.images and not self.fps else ""

    @cached_property
    def keyframes(self) -> np.ndarray:
        """The frames that are quick to reach. A container that can't seek exactly has none."""
        if self.images or self.precomputed:
            return self.frames
        pairs = zip(self._firsts, self._parts, strict=False)
        return np.concatenate([first + part.keyframes for first, part in pairs])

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
        nearest = self.frames.take(self.frames.searchsorted(asked), mode="clip")
        return asked[nearest != asked].tolist()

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
        """RGB pictures of rising frame numbers, one at a time, in a single pass; all of `size`."""
        for picture in self._pictures(frames):
            if picture.shape[:2] != self.size:
                picture = np.array(Image.fromarray(picture).resize(self.size[::-1]))
            yield picture

    def glimpses(self, count: int, quickly: bool = False) -> Iterator[np.ndarray]:
        """A few pictures from all over the video; `quickly`, key frames if there are enough."""
        among = self.keyframes if quickly and len(self.keyframes) >= count else self.frames
        return self.read(among[np.unique(np.linspace(0, len(among) - 1, count).astype(int))])

    @cached_property
    def _parts(self) -> list[Container]:
        return [Container(path) for path in self.files]

    @cached_property
    def _firsts(self) -> np.ndarray:
        return np.cumsum([0, *(len(part.times) for part in self._parts)])

    def _pictures(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        if self.images:
            yield from (_read_image(self.images[number]) for number in frames)
            return
        if self.precomputed:
            raise InputError(f"{self.path} holds features, but this needs the video's pictures.")
        numbers = np.fromiter(frames, int)
        by_part = np.split(numbers, numbers.searchsorted(self._firsts[1:-1]))
        for part, first, wanted in zip(self._parts, self._firsts, by_part, strict=False):
            if len(wanted):
                yield from part.read((wanted - first).tolist())


def _read_image(path: Path) -> np.ndarray:
    with opened_image(path) as image:
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith("I;16"):  # which Pillow would clip to white
            upright = Image.fromarray((np.array(upright) >> 8).astype(np.uint8))
        return np.array(upright.convert("RGB"))
