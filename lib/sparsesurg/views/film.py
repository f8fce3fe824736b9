"""A video with predictions drawn on it."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sparsesurg.study.border import resize
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import in_body
from sparsesurg.study.video import Video
from sparsesurg.views.theme import colour

HEIGHT = 360
IMAGES_A_SECOND = 5  # an image folder has gaps, so it is played evenly
Label = tuple[Sequence[float], int, str]  # a box in source pixels, its class's position, its text
Painter = Callable[[int, np.ndarray], tuple[np.ndarray, Sequence[str], Sequence[Label]]]


def write_film(path: Path, study: Study, video: Video, paint: Painter) -> None:
    """`paint(frame, picture)` gives the picture to show, lines of text, and boxes.

    Frames that are labelled out of the body stay black.
    """
    scale, font = HEIGHT / video.size[0], ImageFont.load_default(13)
    width, safe = 2 * round(video.size[1] * scale / 2), set(in_body(study, video, video.frames))
    times = np.arange(len(video.frames)) / IMAGES_A_SECOND if video.images else video.times
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, options={"preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height = width, HEIGHT
        stream.codec_context.time_base = Fraction(1, 1000)
        for number, time, picture in zip(
            video.frames, times, video.read(video.frames), strict=True
        ):
            painted, lines, labels = paint(number, picture)
            image = Image.fromarray(resize(painted * (number in safe), HEIGHT, width))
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
