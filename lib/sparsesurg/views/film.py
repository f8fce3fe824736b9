"""A video with predictions drawn on it."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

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


def write_film(
    path: Path,
    study: Study,
    video: Video,
    paint: Painter,
    height: int = HEIGHT,
    legend: Sequence[str] = (),
) -> None:
    """`paint(frame, picture)` gives the picture to show, lines of text, and boxes.

    A `height` of 0 is the source's. `legend` names the colours. Frames that the gate withholds stay
    black.
    """
    scale = (height or video.size[0]) / video.size[0]
    height, width = (2 * max(1, round(side * scale / 2)) for side in video.size)  # as H.264 needs
    black = np.zeros((*video.size, 3), np.uint8)
    font_size = max(9, round(height / 28))
    font = ImageFont.load_default(font_size)
    pictures = gate.pictures(study, video, video.frames)
    upcoming, picture = next(pictures, (-1, black))
    times = np.arange(len(video.frames)) / IMAGES_A_SECOND if video.images else video.times
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, options={"preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = width, height
        stream.codec_context.time_base = Fraction(1, 1000)
        key = _legend(legend, font, (width, height))
        for number, time in zip(video.frames, times, strict=True):
            if number == upcoming:
                painted, lines, labels = paint(number, picture)
                upcoming, picture = next(pictures, (-1, black))
            else:
                painted, (_, lines, labels) = black, paint(number, black.copy())
            image = Image.fromarray(resize(painted, height, width))
            pen = ImageDraw.Draw(image)
            for box, index, words in labels:
                corners = [scale * edge for edge in box]
                pen.rectangle(corners, outline=colour(index), width=max(1, height // 180))
                left = min(corners[0] + 4, width - font.getlength(words))
                _write(pen, (left, min(corners[3], height - 1.25 * font_size)), words, font)
            _write(pen, (6, 4), "\n".join(lines), font)
            image.paste(key, mask=key)
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(1000 * time), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _legend(names: Sequence[str], font: Any, size: tuple[int, int]) -> Image.Image:
    """A clear sheet, with each name after a square of its colour in the top right corner."""
    sheet, side = Image.new("RGBA", size), font.size
    pen = ImageDraw.Draw(sheet)
    left = size[0] - 2 * side - max(map(font.getlength, names), default=0)
    for index, name in enumerate(names):
        top = 6 + 1.3 * side * index
        pen.rectangle((left, top, left + side, top + side), colour(index), "black")
        _write(pen, (left + 1.4 * side, top), name, font)
    return sheet


def _write(pen: ImageDraw.ImageDraw, place: tuple[float, float], words: str, font: Any) -> None:
    pen.text(place, words, "white", font, stroke_width=2, stroke_fill="black")
