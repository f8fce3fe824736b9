"""The painter of a film: a video's masks, phase, countdown and instruments, frame by frame."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sparsesurg.pipeline.tracks import Tracks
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


def track_labels(tracks: Tracks, actions: Mapping[int, Sequence[Label]]) -> dict[int, list[Label]]:
    """Every frame's boxes around its tracks. Each takes the words of the action box most on it."""
    sightings, actions_at = tracks.by_frame(), _held(actions)
    labels: dict[int, list[Label]] = {frame: [] for frame in tracks.frames.tolist()}
    for frame, rows in sightings.items():
        for row in rows:
            box, words = np.cumsum(np.reshape(row.box, (2, 2)), 0).ravel(), row.tool
            shares = [(_share_inside(other, box), does) for other, _, does in actions_at(frame)]
            if shares and max(shares)[0] > 0.5:
                words = f"{words}: {max(shares)[1]}"
            index = tracks.tools.index(row.tool)
            labels[frame].append((box.tolist(), index, f"#{row.track} {words}"))
    return labels


def coming_next(seconds: np.ndarray, current: int, names: Sequence[str], horizon: float) -> str:
    """In words: the class, other than the current one, with the shortest countdown."""
    others = np.where(np.arange(len(names)) == current, np.inf, seconds)
    if (wait := others.min()) >= SOON * horizon:
        return f"next: nothing within {SOON * horizon:.0f} s"
    return f"next: {names[int(others.argmin())]}, in {wait:.0f} s"


def _share_inside(inner: Sequence[float], outer: np.ndarray) -> float:
    sides = np.minimum(inner[2:], outer[2:]) - np.maximum(inner[:2], outer[:2])
    return sides.clip(0).prod() / max(np.subtract(inner[2:], inner[:2]).prod(), 1)


def _held(values: Mapping[int, Sequence]) -> Callable[[int], Sequence]:
    frames = sorted(values)
    return lambda frame: values[frames[max(0, bisect_right(frames, frame) - 1)]] if frames else ()
