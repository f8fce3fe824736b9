"""Baselines for `sparsesurg score`, which have seen other patients' labels and no picture."""

from collections.abc import Iterable, Mapping, Sequence

import cv2
import numpy as np

from sparsesurg.study.video import Video

STRETCHES = 20  # of a video
GRID = 64  # cells along each side of an average mask


def donors(video: Video, labelled: Iterable[Video], scored: Sequence[Video]) -> list[Video]:
    """The other patients' videos that aren't scored or, if there are none, those that are."""
    others = [other for other in labelled if other.patient != video.patient]
    return [other for other in others if other not in scored] or others


def timeline_baselines(
    truth: Mapping[Video, np.ndarray], scored: Sequence[Video], classes: int
) -> dict[str, dict[Video, np.ndarray]]:
    """The `commonest` class, and the commonest at each `position` in an operation.

    A lone patient gets only the first, from its own labels.
    """
    shares = {video: np.zeros((STRETCHES, classes)) for video in truth}
    for video, labels in truth.items():
        known = labels >= 0
        np.add.at(shares[video], (_stretch(video)[known], labels[known]), 1 / known.sum())
    guesses: dict[str, dict[Video, np.ndarray]] = {"commonest": {}}
    for video in scored:
        others = donors(video, truth, scored)
        seen = np.sum([shares[other] for other in others or [video]], axis=0)
        guesses["commonest"][video] = np.full(len(video.frames), seen.sum(0).argmax())
        if others:
            usual = (seen + 1e-9 * seen.sum(0)).argmax(1)  # an empty stretch takes the commonest
            guesses.setdefault("position", {})[video] = usual[_stretch(video)]
    return guesses


def coverage(masks: Iterable[np.ndarray], ids: Sequence[int]) -> np.ndarray:
    """(GRID, GRID, classes): in how many masks each class covers each place."""
    counts = np.zeros((GRID, GRID, len(ids)))
    for mask in masks:
        counts += cv2.resize(mask, (GRID, GRID), interpolation=cv2.INTER_NEAREST)[..., None] == ids
    return counts


def mean_mask(counts: np.ndarray, ids: Sequence[int], size: tuple[int, int]) -> np.ndarray:
    """The commonest class at each place, wherever it is at least half as common as anywhere."""
    likely = counts * (counts >= counts.max((0, 1)) / 2)
    mask = np.where(likely.any(-1), np.array(ids)[likely.argmax(-1)], 0).astype(np.uint8)
    return cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST)


def _stretch(video: Video) -> np.ndarray:
    progress = (video.times - video.times[0]) / max(float(np.ptp(video.times)), 1e-6)
    return (progress * STRETCHES).astype(int).clip(max=STRETCHES - 1)
