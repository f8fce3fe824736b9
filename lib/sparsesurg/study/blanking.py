"""The pixels that may be shown: the endoscope's picture, less lettering that stays in place."""

from collections.abc import Iterable, Sequence
from functools import reduce

import cv2
import numpy as np

from sparsesurg.study.border import lit_pixels, resize

HEIGHT = 540  # rows, at most, at which pictures are compared
GLIMPSES = 32  # pictures from all over a video
RUN = 5  # glimpses in a row through which lettering stays, at the least
RUN_SECONDS = 4  # and the time that they span; tissue too keeps still for less
FAINT, STRONG = 20, 80  # contrasts of an edge, out of 255
ABOVE_SCENE = 1.3  # how much stronger a letter's edge is than the scene's own lasting edges
TILES = 6  # a side, in which those are measured
# These are shares of the picture's height.
STROKE_LENGTHS = 0.01, 0.025  # the least, in small and in large letters
WORD_WIDTH = 0.15
THICKEST_STROKE = 0.06
LINE_REACH = 0.25  # from a word, to the rest of its line
PADDING = 0.02


def visible_pixels(glimpses: Iterable[np.ndarray], seconds: float) -> np.ndarray:
    """An (h, w) mask, 1 where a video may be shown, from pictures spread evenly over its length."""
    pictures = [_shrunk(glimpse) for glimpse in glimpses]
    field = _field_of_view(lit_pixels(pictures))
    run = min(len(pictures), max(RUN, round(len(pictures) * RUN_SECONDS / max(seconds, 1))))
    across = _lettering(pictures, field, run, len(field))
    down = _lettering([cv2.transpose(picture) for picture in pictures], field.T, run, len(field))
    return field & ~(across | down.T)


def blank(picture: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """An (H, W, 3) picture, black wherever a mask of any size is 0."""
    mask = cv2.resize(visible, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.copyTo(picture, mask)


def _shrunk(picture: np.ndarray) -> np.ndarray:
    height = min(HEIGHT, len(picture))
    return resize(picture, height, round(picture.shape[1] * height / len(picture)))


def _field_of_view(lit: np.ndarray) -> np.ndarray:
    """The convex hulls of the large lit areas, of which a stereo recording has two."""
    stroke = _pixels(THICKEST_STROKE, len(lit))
    solid = _opened(lit.astype(np.uint8), stroke, stroke)
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas, field = [cv2.contourArea(outline) for outline in outlines], np.zeros_like(solid)
    for outline, area in zip(outlines, areas, strict=True):
        if area >= max(areas) / 2:
            cv2.fillConvexPoly(field, cv2.convexHull(outline), 1)
    return field


def _lettering(
    pictures: Sequence[np.ndarray], field: np.ndarray, run: int, height: int
) -> np.ndarray:
    """1 around each horizontal line of text that stays through `run` pictures in a row."""
    rising, falling = (_lasting_edges(pictures, field, run, sign) for sign in (1, -1))
    distinct, strong = zip(rising, falling, strict=True)
    lengths = [_pixels(share, height) for share in STROKE_LENGTHS]
    words = _words(distinct, 3, _pixels(WORD_WIDTH, height), lengths[0])
    for length in lengths:  # among glints as bright as itself, a word shows by its even strokes
        words |= _words([_opened(edges, length) for edges in strong], 4, 8 * length, length)
    lines = cv2.dilate(words, np.ones((lengths[0], _pixels(2 * LINE_REACH, height))))
    letters = lines & reduce(np.bitwise_or, (*distinct, *strong))
    padding = _pixels(2 * PADDING, height)
    return cv2.dilate(letters, np.ones((padding, 2 * padding + 1)))


def _lasting_edges(
    pictures: Sequence[np.ndarray], field: np.ndarray, run: int, sign: int
) -> np.ndarray:
    """Two masks of where a channel steps up (or down) to the right, through a run of pictures.

    The first has the edges that stand out from the scene's, and the second the strong ones.
    """
    steps = [cv2.Sobel(picture, cv2.CV_8U, 1, 0, ksize=1, scale=sign) for picture in pictures]
    distinct, strong = edges = np.zeros((2, *field.shape), np.uint8)
    for start in range(len(steps) - run + 1):
        strength = reduce(cv2.max, cv2.split(reduce(cv2.min, steps[start : start + run])))
        distinct |= strength > max(FAINT, int(ABOVE_SCENE * _scene_strength(strength, field)))
        strong |= strength > STRONG
    return edges


def _words(sides: Sequence[np.ndarray], strokes: int, width: int, height: int) -> np.ndarray:
    """1 where `height` rows each cross both sides of `strokes` strokes within `width` pixels."""
    crossed = np.minimum.reduce([_count_in_row(edges, width) for edges in sides])
    return _opened((crossed >= strokes).astype(np.uint8), height)


def _scene_strength(strength: np.ndarray, field: np.ndarray) -> float:
    """Before a still camera, glints last too. But unlike lettering, they are in most tiles."""
    rows, columns = (np.arange(TILES) * side // TILES for side in field.shape)

    def by_tile(reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        return reduction.reduceat(reduction.reduceat(values, columns, 1), rows, 0)

    peaks = by_tile(np.maximum, strength)[by_tile(np.minimum, field) > 0]
    return float(np.quantile(peaks, 0.3)) if len(peaks) else 0.0


def _count_in_row(edges: np.ndarray, width: int) -> np.ndarray:
    """How many separate edges each pixel's row has, in a window around it."""
    starts = (np.diff(edges.astype(np.int8), prepend=0) > 0).astype(np.uint8)
    return cv2.boxFilter(starts, -1, (width, 1), normalize=False, borderType=cv2.BORDER_CONSTANT)


def _opened(values: np.ndarray, height: int, width: int = 1) -> np.ndarray:
    """Without whatever is too small to hold such a rectangle."""
    return cv2.morphologyEx(values, cv2.MORPH_OPEN, np.ones((height, width), np.uint8))


def _pixels(share: float, height: int) -> int:
    """An odd number, so that a kernel has a centre."""
    return 2 * max(1, round(share * height / 2)) + 1
