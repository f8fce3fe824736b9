"""One video file: when its frames are shown, and their pictures."""

import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count, islice
from operator import attrgetter
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from sparsesurg.errors import InputError
from sparsesurg.limits import LONGEST, measure
from sparsesurg.speed.cores import cores

INSTANT = 1e-3  # seconds; some containers round their time stamps to this
REORDERED = 16  # the most frames by which a codec shows one out of its stored order
LEAP = 12  # frames that a seek must spare to be worth it
MOST_THREADS = 8
JOINABLE = ("mpegts", "mpeg")  # streams that are joined end to end, each with its own clock
OPEN_ENDED = ("matroska", "flv", "asf")  # whose header gives one length for all their streams
CLOCK_JUMP = 3600  # seconds forwards that mean another clock, not a pause
COVER = av.stream.Disposition.attached_pic
ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
COLUMNS, KEY = ("timestamp", "flags"), 1  # of FFmpeg's index; any other flag cuts the frame


class Container:
    """Reads the frames' times from the index or the packets, without decoding them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as (container, stream):
            measure(path, stream.codec_context.width, stream.codec_context.height)
            kind, unit = container.format.name, float(stream.time_base or 1)
            if kind not in JOINABLE:
                self._check_length((container.duration or 0) / av.time_base)
            self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self._step = 1 / float(stream.guessed_rate or 25)
            packets = _packets(container, stream)
            promised = _promised(container, stream, packets)
        shown, stored, keys = packets[packets[:, 3] == 0, :3].T
        if not len(shown):
            raise InputError(f"{path} holds no frames. Replace or remove it.")
        # AVI and raw streams store a rate, and any stamps are FFmpeg's guesses.
        self._stated = kind != "avi" and not np.isnan(shown).any()
        self._stamps = np.arange(len(shown)) * self._step
        if self._stated:
            self._stamps = np.unique(shown * unit)
        elif kind == "avi" and np.ptp(stored * unit - self._stamps) > self._step / 2:
            self._stamps = stored * unit  # its recorder dropped frames
        if len(self._stamps) < 0.9 * len(shown):
            raise InputError(
                f"{path} shows several frames at the same times, as recordings that were joined "
                "do. Put them in a folder as parts, or re-encode it with FFmpeg."
            )
        if not keys[0] or (self._stated and shown[0] > shown.min()):
            self._stamps = self._stamps[self._undecodable(int(keys.argmax())) :]
        self.times = self._stamps - self._stamps[0]
        self._check_length(self.times[-1])
        self._check_whole(promised, kind)
        indexed = self._stated and kind.startswith(("mov", "matroska"))  # so seeking is exact
        starts = np.sort(shown[keys == 1] * unit) if indexed else np.zeros(0)
        self.keyframes = np.unique(self._stamps.searchsorted(starts - 1e-6))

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
                frame = None
                for leap in self._leaps(position, number):
                    if leap is not None:
                        container.seek(int((self._stamps[leap] + INSTANT) * av.time_base))
                        decoded = self._decode(container, stream, wanted)
                    shown, frame = next((pair for pair in decoded if pair[0] >= number), (-1, None))
                    if shown == number:
                        break
                if frame is None or shown != number:
                    raise InputError(
                        f"{self.path} is damaged: frame {number} can't be decoded. "
                        "Copy it again, or re-encode it with FFmpeg."
                    )
                position = number
                yield self._displayed(frame)

    def _displayed(self, frame: av.VideoFrame) -> np.ndarray:
        """With square pixels, and the right way up."""
        rgb = frame.to_ndarray(format="rgb24", threads=1)
        width = round(frame.width * self.pixel_aspect)
        if width != frame.width:
            measure(self.path, width, frame.height)
            rgb = np.array(Image.fromarray(rgb).resize((width, frame.height)))
        return np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))

    def _decode(
        self, container: InputContainer, stream: av.VideoStream, wanted: set[int]
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Numbered frames. H.264 leaves out the unwanted ones that no other is built from."""
        codec, counted = stream.codec_context, count()
        selective = codec.name == "h264" and len(self.keyframes)

        def packets() -> Iterator[av.Packet]:
            for packet in _demux(container, stream):
                if selective and packet.pts is not None:
                    needed = self._number(float(packet.pts * packet.time_base)) in wanted
                    codec.skip_frame = "DEFAULT" if needed else "NONREF"
                yield packet

        for frame in _frames(stream, packets()):
            yield self._number(frame.time or 0) if self._stated else next(counted), frame

    def _number(self, stamp: float) -> int:
        return int(self._stamps.searchsorted(stamp + 1e-6)) - 1

    def _leaps(self, position: int, target: int) -> list[int | None]:
        """The key frames to try decoding from, where that spares many frames; None is no seek."""
        latest, surest = (
            int(self.keyframes[self.keyframes <= frame].max(initial=0))
            for frame in (target, target - REORDERED - 1)  # an open group's index can mislead
        )
        return [latest, surest] if latest > position + LEAP else [None]

    def _undecodable(self, first_key: int) -> int:
        """How many frames, at the start of a file that was cut, are built from missing ones."""
        with self._open() as (container, stream):
            packets = (packet for packet in _demux(container, stream) if packet.size)
            if self._stated:
                first = next(_frames(stream, chain(packets, [None])), None)
                lost = self._number(first.time or 0) if first else len(self._stamps)
            else:
                start = list(islice(packets, first_key + 2 * REORDERED))
                lost = len(start) - sum(1 for _ in _frames(stream, [*start, None]))
        if lost >= len(self._stamps):
            raise InputError(f"{self.path} holds no frame that can be decoded. Replace it.")
        return max(lost, 0)

    def _check_length(self, seconds: float) -> None:
        if seconds > LONGEST:
            raise InputError(
                f"{self.path} lasts over {LONGEST // 3600} hours. Cut it into several."
            )

    def _check_whole(self, promised: float, kind: str) -> None:
        """Refuse a file that holds over a second less than its header promises."""
        held = self.duration
        if kind == "asf":  # whose length FFmpeg drops if the file is short
            promised = _asf_length(self.path)
        if held < promised - 1 and kind.startswith(OPEN_ENDED):
            with self._open() as (container, _):  # its sound may go on for longer
                ends = (
                    float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    for packet in container.demux()
                    if packet.pts is not None
                )
                held = max(ends, default=held)
        if held < promised - 1:
            raise InputError(
                f"{self.path} is cut short: it holds {held:.0f} s of its {promised:.0f} s. "
                "Copy it again, or re-encode what is left with FFmpeg."
            )

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        try:
            # A playlist disguised as a video must not reach the network.
            with av.open(str(self.path), options={"protocol_whitelist": "file"}) as container:
                films = (s for s in container.streams.video if COVER not in s.disposition)
                if (stream := next(films, None)) is None:
                    raise InputError(f"{self.path} has no video stream. Remove it.")
                if stream.codec_context is None:
                    raise InputError(f"FFmpeg has no decoder for {self.path}. Re-encode it.")
                codec = stream.codec_context  # frame threads need cores to spare
                codec.thread_type = "AUTO" if cores() > 2 else "SLICE"
                codec.thread_count = min(cores(), MOST_THREADS)
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not a readable video ({error.strerror}). Replace or remove it."
            ) from error


def _demux(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """The packets. Where the clock of a joined stream restarts, it is made to run on."""
    if container.format.name not in JOINABLE:
        ends_cleanly = not container.format.name.startswith("mov")  # else a crash may cut a packet
        yield from (p for p in container.demux(stream) if ends_cleanly or not p.is_corrupt)
        return
    second = round(1 / (stream.time_base or 1))
    step = round(second / (stream.guessed_rate or 25))
    last, latest, shift = None, 0, 0
    for packet in container.demux(stream):
        if packet.pts is not None and packet.dts is not None:
            if last is not None and not -step <= packet.dts - last < CLOCK_JUMP * second:
                shift = latest + step - packet.pts
            last, latest = packet.dts, max(latest, packet.pts + shift)
            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
        yield packet


def _frames(stream: av.VideoStream, packets: Iterable[av.Packet | None]) -> Iterator[av.VideoFrame]:
    """Decode. A file that was cut may start with packets that the decoder rejects."""
    started = False
    for packet in packets:
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            if started:
                raise
            continue
        started = started or bool(frames)
        yield from frames


def _packets(container: InputContainer, stream: av.VideoStream) -> np.ndarray:
    """A row for each packet: when it is shown and decoded, if it is a key frame, and if it is cut.

    A whole MP4 at a constant rate says all this in its index, which spares reading the file.
    """
    rows = (
        (p.pts, p.dts, p.is_keyframe, p.is_discard) for p in _demux(container, stream) if p.size
    )
    first, index = list(islice(rows, 32)), stream.index_entries
    whole = container.format.name.startswith("mov") and len(first) < len(index) == stream.frames
    if whole and index[-1].pos + index[-1].size <= (container.size or 0):
        stamps, flags = (np.fromiter(map(attrgetter(name), index), int) for name in COLUMNS)
        step, shown = stamps[1] - stamps[0], np.sort(np.array(first, float)[:, 0])[:16]
        even = (np.diff(stamps) == step).all() and (np.diff(shown) == step).all()
        uncut = flags.min() >= 0 and flags.max() == KEY and first[0][0] == shown[0]
        if even and uncut:
            return np.stack([stamps - stamps[0] + shown[0], stamps, flags, 0 * flags], 1)
    return np.array([*first, *rows], float).reshape(-1, 4)


def _promised(container: InputContainer, stream: av.VideoStream, packets: np.ndarray) -> float:
    """The seconds that the header promises, or 0 if it is plainly kept or makes no promise."""
    kind, unit = container.format.name, float(stream.time_base or 0)
    if kind.startswith("mov") and len(packets) < stream.frames:
        return (stream.duration or 0) * unit
    if kind == "avi" and len(packets) and (stream.frames - packets[-1, 1]) * unit > 1:
        return stream.frames * unit
    return (container.duration or 0) / av.time_base if kind.startswith(OPEN_ENDED) else 0


def _asf_length(path: Path) -> float:
    """The seconds in a Windows Media file's header, or 0."""
    with path.open("rb") as file:
        header = file.read(2**16)
    if (start := header.find(ASF_PROPERTIES)) < 0:
        return 0
    ticks, _, preroll, flags = struct.unpack_from("<3QI", header.ljust(2**16 + 92), start + 64)
    return 0 if flags & 1 else ticks / 1e7 - preroll / 1e3  # a live broadcast has no length
