"""The painter of a film: a video's masks, phase, countdown and instruments, frame by frame."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sparsesurg.views.film import Label, Painter
from sparsesurg.views.pictures import overlay

SOON = 0.9  # of the horizon; a longer countdown says only that the class is not near


def scene_painter(
    lines: Mapping[int, Sequence[str]],
    boxes: Mapping[int, Sequence[Label]],
    mask_of: Callable[[int], np.ndarray] | None,
    tools: Mapping[int, str],
) -> Painter:
    """Lines and boxes are given by frame, and stay on screen until the next ones."""
    lines_at, boxes_at = _held(lines), _held(boxes)

    def paint(frame: int, picture: np.ndarray) -> tuple[np.ndarray, Sequence[str], Sequence[Label]]:
        if mask_of:
            picture = overlay(picture, mask_of(frame), tools, grey=False)
        return picture, lines_at(frame), boxes_at(frame)

    return paint


def coming_next(seconds: np.ndarray, current: int, names: Sequence[str], horizon: float) -> str:
    """In words: the class, other than the current one, with the shortest countdown."""
    others = np.where(np.arange(len(names)) == current, np.inf, seconds)
    if (wait := others.min()) >= SOON * horizon:
        return f"next: nothing within {SOON * horizon:.0f} s"
    return f"next: {names[int(others.argmin())]}, in {wait:.0f} s"


def _held(values: Mapping[int, Sequence]) -> Callable[[int], Sequence]:
    frames = sorted(values)
    return lambda frame: values[frames[max(0, bisect_right(frames, frame) - 1)]] if frames else ()
