"""Video with a real recorder's size and rate, for timing."""

from itertools import pairwise
from pathlib import Path

import av
import cv2
import numpy as np

from sparsesurg.study.border import resize
from sparsesurg.study.video import Video

RATE = 25
SECONDS = 10  # that are encoded; x264 starts afresh about this often anyway


def footage(path: Path, source: Video, height: int, seconds: float) -> Video:
    """16:9 H.264 from x264: the source's first frames, blended, with grain, in a loop."""
    width, rng = 2 * round(height * 8 / 9), np.random.default_rng(0)
    pictures = [resize(picture, height, width) for picture in source.read(source.frames[:51])]
    grain = rng.integers(6, size=(height + 50, width, 3), dtype=np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, options={"preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = width, height
        packets, between = [], RATE * SECONDS // (len(pictures) - 1)
        for first, second in pairwise(pictures):
            for share in np.arange(between) / between:
                blend = cv2.addWeighted(first, 1 - share, second, share, 0)
                picture = cv2.add(blend, grain[rng.integers(50) :][:height])
                packets += stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24"))
        packets += stream.encode()
        stored = [(bytes(p), p.pts, p.dts, p.is_keyframe, p.time_base) for p in packets]
        for start in range(0, round(seconds * RATE), len(stored)):
            for data, pts, dts, is_keyframe, unit in stored:
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, unit, is_keyframe
                packet.pts, packet.dts, packet.duration = (pts or 0) + start, (dts or 0) + start, 1
                container.mux(packet)
    return Video(path.stem, path, path.stem)
