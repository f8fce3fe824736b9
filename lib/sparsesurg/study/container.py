"""One video file: when its frames are shown, and their pictures."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from sparsesurg.errors import InputError
from sparsesurg.limits import LONGEST, measure

INSTANT = 1e-3  # seconds; some containers round their time stamps to this


class Container:
    """Reads the frames' times from the packets, without decoding them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (container, stream):
            measure(path, stream.width, stream.height)
            if (container.duration or 0) > LONGEST * av.time_base:
                raise InputError(f"{path} lasts over {LONGEST // 3600} hours. Cut it into several.")
            packets = [
                (p.pts, p.is_keyframe, p.is_discard) for p in container.demux(stream) if p.size
            ]
            marks, promised = [packet[:2] for packet in packets if not packet[2]], stream.frames
            lasts = float((stream.duration or 0) * (stream.time_base or 0))
            kind, rate, unit = container.format.name, stream.guessed_rate, stream.time_base
        if not marks:
            raise InputError(f"{path} holds no frames. Replace or remove it.")
        # AVI and raw streams store a rate, and any stamps are FFmpeg's guesses.
        self._stated = kind != "avi" and all(pts is not None for pts, _ in marks)
        self._step = 1 / float(rate or 25)
        self._stamps, self._keyframes = np.arange(len(marks)) * self._step, np.zeros(0)
        if self._stated:
            stamps, keys = np.array(marks).T
            stamps = stamps * float(unit or 1)
            indexed = kind.startswith(("mov", "matroska"))  # so seeking is exact
            self._stamps, self._keyframes = (
                np.unique(stamps),
                np.sort(stamps[(keys == 1) & indexed]),
            )
        self.times = self._stamps - self._stamps[0]
        if kind.startswith("mov") and len(packets) < promised and self.duration < lasts - 1:
            raise InputError(
                f"{path} is cut short: it holds {self.duration:.0f} s of its {lasts:.0f} s. "
                "Copy it again, or re-encode what is left with FFmpeg."
            )

    @property
    def duration(self) -> float:
        """Seconds until a next frame would be shown."""
        return float(self.times[-1] + self._step)

    def read(self, frames: Iterable[int]) -> Iterator[np.ndarray]:
        """RGB pictures of rising frame numbers, as displayed, in a single pass."""
        position = 0
        with self._open() as (container, stream):
            decoded = self._number(container.decode(stream))
            for number in frames:
                if (leap := self._leap(position, number)) is not None:
                    container.seek(int(leap * av.time_base))
                    decoded = self._number(container.decode(stream))
                found, frame = next((pair for pair in decoded if pair[0] >= number), (-1, None))
                position = number
                if frame is None or found != number:
                    raise InputError(
                        f"{self.path} is damaged: frame {number} can't be decoded. "
                        "Copy it again, or re-encode it with FFmpeg."
                    )
                rgb = frame.to_ndarray(format="rgb24")
                yield np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))

    def _number(self, frames: Iterable[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        for count, frame in enumerate(frames):
            yield (
                int(self._stamps.searchsorted(frame.time - 1e-6)) if self._stated else count,
                frame,
            )

    def _leap(self, position: int, target: int) -> float | None:
        """A time to seek to, if that spares decoding many seconds that nobody wants."""
        before = self._keyframes[: self._keyframes.searchsorted(self._stamps[target] - 1)]
        worth = len(before) and before[-1] > self._stamps[position] + 10
        return before[-1] + INSTANT if worth else None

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
