"""One video file: when its frames are shown, and their pictures."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice
from operator import attrgetter
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from sparsesurg.errors import InputError
from sparsesurg.limits import LONGEST, measure

INSTANT = 1e-3  # seconds; some containers round their time stamps to this
REORDERED = 16  # the most frames by which a codec shows one out of its stored order
LEAP = 24  # frames that a seek must spare to be worth it
THREADS = "AUTO" if (os.cpu_count() or 1) > 2 else "SLICE"  # frame threads need cores to spare
COLUMNS, KEY = ("timestamp", "flags"), 1  # of FFmpeg's index; a higher flag cuts the frame


class Container:
    """Reads the frames' times from the index or the packets, without decoding them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (container, stream):
            measure(path, stream.codec_context.width, stream.codec_context.height)
            if (container.duration or 0) > LONGEST * av.time_base:
                raise InputError(f"{path} lasts over {LONGEST // 3600} hours. Cut it into several.")
            packets = _packets(container, stream)
            marks, promised = packets[packets[:, 2] == 0, :2], stream.frames
            lasts = float((stream.duration or 0) * (stream.time_base or 0))
            kind, rate, unit = container.format.name, stream.guessed_rate, stream.time_base
        if not len(marks):
            raise InputError(f"{path} holds no frames. Replace or remove it.")
        # AVI and raw streams store a rate, and any stamps are FFmpeg's guesses.
        self._stated = kind != "avi" and not np.isnan(marks).any()
        self._step = 1 / float(rate or 25)
        self._stamps, self._keyframes = np.arange(len(marks)) * self._step, np.zeros(0)
        if self._stated:
            stamps, keys = marks.T
            stamps = stamps * float(unit or 1)
            indexed = kind.startswith(("mov", "matroska"))  # so seeking is exact
            self._stamps = np.unique(stamps)
            self._keyframes = np.sort(stamps[(keys == 1) & indexed])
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

    def read(self, frames: list[int]) -> Iterator[np.ndarray]:
        """RGB pictures of rising frame numbers, as displayed, in a single pass."""
        position, wanted = 0, set(frames)
        with self._open() as (container, stream):
            decoded = self._decode(container, stream, wanted)
            for number in frames:
                if (leap := self._leap(position, number)) is not None:
                    container.seek(int(leap * av.time_base))
                    decoded = self._decode(container, stream, wanted)
                found, frame = next((pair for pair in decoded if pair[0] >= number), (-1, None))
                position = number
                if frame is None or found != number:
                    raise InputError(
                        f"{self.path} is damaged: frame {number} can't be decoded. "
                        "Copy it again, or re-encode it with FFmpeg."
                    )
                rgb = frame.to_ndarray(format="rgb24")
                yield np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))

    def _decode(
        self, container: InputContainer, stream: av.VideoStream, wanted: set[int]
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Numbered frames. H.264 leaves out the unwanted ones that no other is built from."""
        codec, counted = stream.codec_context, count()
        selective = codec.name == "h264" and len(self._keyframes)
        for packet in container.demux(stream):
            if selective and packet.pts is not None:
                needed = self._number(float(packet.pts * packet.time_base)) in wanted
                codec.skip_frame = "DEFAULT" if needed else "NONREF"
            for frame in stream.decode(packet):
                yield self._number(frame.time or 0) if self._stated else next(counted), frame

    def _number(self, stamp: float) -> int:
        return int(self._stamps.searchsorted(stamp - 1e-6))

    def _leap(self, position: int, target: int) -> float | None:
        """A time to seek to, if that spares decoding many frames that nobody wants."""
        safe = self._stamps[max(0, target - REORDERED)]
        before = self._keyframes[: self._keyframes.searchsorted(safe)]
        worth = len(before) and self._number(before[-1]) > position + LEAP
        return before[-1] + INSTANT if worth else None

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            # A playlist disguised as a video must not reach the network.
            with av.open(str(self.path), options={"protocol_whitelist": "file"}) as container:
                if not container.streams.video:
                    raise InputError(f"{self.path} has no video stream. Remove it.")
                stream = container.streams.video[0]
                if stream.codec_context is None:
                    raise InputError(f"FFmpeg has no decoder for {self.path}. Re-encode it.")
                stream.codec_context.thread_type = THREADS
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not a readable video ({error.strerror}). Replace or remove it."
            ) from error


def _packets(container: InputContainer, stream: av.VideoStream) -> np.ndarray:
    """A row for each packet: when it is shown, whether it is a key frame, and whether it is cut.

    A whole MP4 at a constant rate says all this in its index, which spares reading the file.
    """
    rows = ((p.pts, p.is_keyframe, p.is_discard) for p in container.demux(stream) if p.size)
    first, index = list(islice(rows, 32)), stream.index_entries
    whole = container.format.name.startswith("mov") and len(first) < len(index) == stream.frames
    if whole and index[-1].pos + index[-1].size <= (container.size or 0):
        stamps, flags = (np.fromiter(map(attrgetter(name), index), int) for name in COLUMNS)
        step, shown = stamps[1] - stamps[0], np.sort(np.array(first, float)[:, 0])[:16]
        even = (np.diff(stamps) == step).all() and (np.diff(shown) == step).all()
        if even and flags.max() == KEY:
            return np.stack([stamps - stamps[0] + shown[0], flags, 0 * flags], 1)
    return np.array([*first, *rows], float).reshape(-1, 3)
