"""A video with predictions drawn on it."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sparsesurg.study.border import resize
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video
from sparsesurg.views import gate
from sparsesurg.views.theme import colour

HEIGHT = 360
IMAGES_A_SECOND = 5  # an image folder has gaps, so it is played evenly
Label = tuple[Sequence[float], int, str]  # a box in source pixels, its class's position, its text
Painter = Callable[[int, np.ndarray], tuple[np.ndarray, Sequence[str], Sequence[Label]]]


def write_film(path: Path, study: Study, video: Video, paint: Painter) -> None:
    """`paint(frame, picture)` gives the picture to show, lines of text, and boxes.

    Frames that the gate withholds stay black.
    """
    scale, font = HEIGHT / video.size[0], ImageFont.load_default(13)
    width, black = 2 * round(video.size[1] * scale / 2), np.zeros((*video.size, 3), np.uint8)
    pictures = gate.pictures(study, video, video.frames)
    upcoming, picture = next(pictures, (-1, black))
    times = np.arange(len(video.frames)) / IMAGES_A_SECOND if video.images else video.times
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, options={"preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = width, HEIGHT
        stream.codec_context.time_base = Fraction(1, 1000)
        for number, time in zip(video.frames, times, strict=True):
            if number == upcoming:
                painted, lines, labels = paint(number, picture)
                upcoming, picture = next(pictures, (-1, black))
            else:
                painted, (_, lines, labels) = black, paint(number, black.copy())
            image = Image.fromarray(resize(painted, HEIGHT, width))
            pen = ImageDraw.Draw(image)
            for box, index, words in labels:
                corners = [scale * edge for edge in box]
                pen.rectangle(corners, outline=colour(index), width=2)
                place = (
                    min(corners[0] + 4, width - font.getlength(words)),
                    min(corners[3], HEIGHT - 16),
                )
                pen.text(place, words, "white", font, stroke_width=2, stroke_fill="black")
            pen.text((6, 4), "\n".join(lines), "white", font, stroke_width=2, stroke_fill="black")
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
