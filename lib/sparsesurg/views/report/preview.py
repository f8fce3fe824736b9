"""The small video that a case's page plays: its k-th picture is the k-th of the frames shown."""

import hashlib
import shutil
import zlib
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from sparsesurg import defaults
from sparsesurg.files import atomic
from sparsesurg.study.border import resize
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video
from sparsesurg.views.gate import pictures

RATE = 10  # pictures a second in the file; the page sets the speed
AREA = 480 * 270  # pixels, at most
# H.264 in 4:2:0 is what every browser plays. Without B-frames the file's times need no edit list,
# which browsers read differently. The ceiling is 3 kB a picture.
ENCODING = {"preset": "veryfast", "crf": "28", "profile": "main", "bf": "0", "g": "30"}
ENCODING |= {"maxrate": "240k", "bufsize": "960k"}
BT601 = 6  # the colour matrix of the conversion, which a browser would otherwise guess


def preview_size(video: Video) -> tuple[int, int]:
    """Height and width, both even."""
    scale = min(1.0, (AREA / np.prod(video.size)) ** 0.5)
    height, width = (2 * max(1, round(side * scale / 2)) for side in video.size)
    return height, width


def write_preview(
    path: Path, study: Study, video: Video, frames: np.ndarray, allowed: np.ndarray
) -> None:
    """Encode `frames`, with black for those not `allowed`, unless the cache has just that."""
    stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in video.files]
    # One picture stands for whatever the gate blanks in them all.
    first = [picture.tobytes() for _, picture in pictures(study, video, allowed[:1])]
    folder = defaults.cache() / "previews" / _digest([bytes(video.path)])
    recipe = repr((stamps, RATE, AREA, ENCODING)).encode()
    key = _digest([recipe, frames.tobytes(), allowed.tobytes(), *first])
    for cached in folder.glob(f"{key}-*.mp4"):
        if cached.stem == f"{key}-{_checksum(cached)}":
            shutil.copyfile(cached, path)
            return
    _encode(path, preview_size(video), frames, pictures(study, video, allowed))
    shutil.rmtree(folder, ignore_errors=True)  # an older one may show what is now withheld
    with atomic(folder / f"{key}-{_checksum(path)}.mp4") as partial:
        shutil.copyfile(path, partial)


def _encode(
    path: Path, size: tuple[int, int], frames: np.ndarray, shown: Iterable[tuple[int, np.ndarray]]
) -> None:
    black, shown = np.zeros((*size, 3), np.uint8), iter(shown)
    upcoming = next(shown, None)
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", RATE, options=ENCODING)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width = size
        codec.pix_fmt, codec.colorspace = "yuv420p", BT601
        for position, number in enumerate(frames):
            picture = black
            if upcoming and upcoming[0] == number:
                picture, upcoming = resize(upcoming[1], *size), next(shown, None)
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = position, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()[:24]


def _checksum(path: Path) -> str:
    return f"{zlib.crc32(path.read_bytes()):08x}"
