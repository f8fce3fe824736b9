"""One video, as a container file or a folder of numbered images."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from sparsesurg.errors import InputError

IMAGES = {".jpg", ".jpeg", ".png"}
INSTANT = 1e-3  # seconds; some containers round their time stamps to this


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
            yield image
    except OSError as error:
        raise InputError(f"{path} is not a readable image ({error}). Replace it.") from error


@dataclass(frozen=True)
class _Clock:
    """When each frame of a container is shown, read from its packets without decoding them."""

    stamps: np.ndarray
    stated: bool  # whether the container holds these times, or only a rate
    keyframes: np.ndarray  # the times that a seek can land on

    def number(self, frames: Iterable[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Decoded frames with their numbers."""
        for count, frame in enumerate(frames):
            yield int(self.stamps.searchsorted(frame.time - 1e-6)) if self.stated else count, frame

    def leap(self, position: int, target: int) -> float | None:
        """A time to seek to, if that spares decoding many seconds that nobody wants."""
        before = self.keyframes[: self.keyframes.searchsorted(self.stamps[target] - 1)]
        return (
            before[-1] + INSTANT
            if len(before) and before[-1] > self.stamps[position] + 10
            else None
        )


@dataclass(frozen=True)
class Video:
    """A recording. `frames` counts the source video from 0; `times` are seconds from its start."""

    name: str
    path: Path
    patient: str
    fps: float | None = None  # of the video that an image folder was taken from
    whole: bool = True
    split: str = "train"
    columns: dict[str, str] = field(default_factory=dict, compare=False)  # its row of videos.csv

    @cached_property
    def images(self) -> dict[int, Path]:
        """The files of an image folder; empty for a container."""
        return numbered(self.path, IMAGES)

    @cached_property
    def frames(self) -> np.ndarray:
        """The numbers of the frames that exist."""
        return np.array(list(self.images)) if self.images else np.arange(len(self._clock.stamps))

    @cached_property
    def times(self) -> np.ndarray:
        """When each of `frames` is shown."""
        if self.images:
            return self.frames / (self.fps or 1.0)
        return self._clock.stamps - self._clock.stamps[0]

    @cached_property
    def size(self) -> tuple[int, int]:
        """Height and width, as displayed."""
        height, width, _ = next(self.read(self.frames[:1])).shape
        return height, width

    def time_of(self, frames: np.ndarray) -> np.ndarray:
        """The time of any frame number, including those past the end."""
        if self.images:
            return np.asarray(frames) / (self.fps or 1.0)
        last = self.frames[-1]
        beyond = np.maximum(np.asarray(frames) - last, 0) * self.times[-1] / max(last, 1)
        return np.interp(frames, self.frames, self.times) + beyond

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
        clock, position = self._clock, 0
        with self._open() as (container, stream):
            decoded = clock.number(container.decode(stream))
            for number in frames:
                if (leap := clock.leap(position, number)) is not None:
                    container.seek(int(leap * av.time_base))
                    decoded = clock.number(container.decode(stream))
                found, frame = next((pair for pair in decoded if pair[0] >= number), (-1, None))
                position = number
                if frame is None or found != number:
                    raise InputError(
                        f"{self.path} is damaged: frame {number} can't be decoded. "
                        "Copy it again, or re-encode it with FFmpeg."
                    )
                yield _picture(frame)

    def glimpses(self, count: int) -> Iterator[np.ndarray]:
        """A few pictures from all over the video."""
        picks = np.unique(np.linspace(0, len(self.frames) - 1, count).astype(int))
        return self.read(self.frames[picks])

    @cached_property
    def _clock(self) -> "_Clock":
        with self._open() as (container, stream):
            packets = container.demux(stream)
            marks = [(p.pts, p.is_keyframe) for p in packets if p.size and not p.is_discard]
            if not marks:
                raise InputError(f"{self.path} holds no frames. Replace or remove it.")
            # AVI and raw streams store a rate, and any stamps are FFmpeg's guesses.
            if any(pts is None for pts, _ in marks) or container.format.name == "avi":
                stamps = np.arange(len(marks)) / float(stream.guessed_rate or 25)
                return _Clock(stamps, False, stamps[:0])
            stamps, keys = np.array(marks).T
            stamps = stamps * float(stream.time_base or 1)
            indexed = container.format.name.startswith(("mov", "matroska"))  # so seeking is exact
            return _Clock(np.unique(stamps), True, np.sort(stamps[(keys == 1) & indexed]))

    @contextmanager
    def _open(self) -> Iterator[tuple["av.container.InputContainer", av.VideoStream]]:
        try:
            # A playlist disguised as a video must not reach the network.
            with av.open(str(self.path), options={"protocol_whitelist": "file"}) as container:
                if not container.streams.video:
                    raise InputError(f"{self.path} has no video stream. Remove it.")
                stream = container.streams.video[0]
                stream.thread_type = "AUTO"
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not a readable video ({error.strerror}). Replace or remove it."
            ) from error


def _picture(frame: av.VideoFrame) -> np.ndarray:
    rgb = frame.to_ndarray(format="rgb24")
    return np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))
