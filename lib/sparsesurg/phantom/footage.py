"""Video with a real recorder's size and rate, for timing."""

from pathlib import Path

import av
import cv2
import numpy as np

from sparsesurg.study.border import resize
from sparsesurg.study.video import Video

RATE = 25
LOOP = 4  # seconds that are encoded of each scene, and between its key frames
BLENDED = 5  # frames from one of the source's pictures to the next


def footage(
    path: Path,
    source: Video,
    height: int,
    seconds: float,
    scenes: int = 1,
    rate: int = RATE,
    aspect: float = 16 / 9,
) -> Video:
    """H.264 from x264. Each scene loops over a few of the source's frames, with grain."""
    width, rng = 2 * round(height * aspect / 2), np.random.default_rng(0)
    grain = rng.integers(6, size=(height + 50, width, 3), dtype=np.uint8)
    length, total = LOOP * RATE, round(seconds * rate)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        options = {"preset": "veryfast", "x264-params": f"keyint={length}:scenecut=0"}
        stream = container.add_stream("libx264", rate, options=options)
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = width, height
        packets = []
        for part in np.array_split(source.frames, scenes):
            pictures = [
                resize(p, height, width) for p in source.read(part[: length // BLENDED + 1])
            ]
            for position in np.linspace(0, len(pictures) - 1, length, endpoint=False):
                (first, second), share = pictures[int(position) :][:2], position % 1
                blend = cv2.addWeighted(first, 1 - share, second, share, 0)
                picture = cv2.add(blend, grain[rng.integers(50) :][:height])
                packets += stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24"))
        packets += stream.encode()
        stored = [(bytes(p), p.pts, p.dts, p.is_keyframe, p.time_base) for p in packets]
        for start in range(0, total, length):
            first_packet = start * scenes // total * length
            for data, pts, dts, is_keyframe, unit in stored[first_packet:][:length]:
                packet, shift = av.Packet(data), start - first_packet
                packet.stream, packet.time_base, packet.is_keyframe = stream, unit, is_keyframe
                packet.pts, packet.dts, packet.duration = (pts or 0) + shift, (dts or 0) + shift, 1
                container.mux(packet)
    return Video(path.stem, path, path.stem)


def unblended(source: Video, scenes: int) -> dict[int, int]:
    """With one loop a scene: the frames that show just one of the source's, and which."""
    length = LOOP * RATE
    return {
        scene * length + BLENDED * i: frame
        for scene, part in enumerate(np.array_split(source.frames, scenes))
        for i, frame in enumerate(part[: length // BLENDED].tolist())
    }
