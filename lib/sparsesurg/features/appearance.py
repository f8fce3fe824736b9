"""What each second of a video looks like: its colour and its CLIP embedding, computed once."""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch

from sparsesurg.errors import InputError
from sparsesurg.features.cache import FeatureStore, digest, model_key, video_key
from sparsesurg.models import scenes
from sparsesurg.models.text import CLIP
from sparsesurg.progress import progress
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.video import Video

VERSION = 1  # raise it when what is stored changes
LOCAL_CLIP = "SPARSESURG_CLIP"  # a variable that may name a local copy of CLIP
CHUNK = 64  # frames per file
THUMBNAIL = 56  # pixels a side
LIT = 30  # the brightest channel of a pixel whose colour can be told, out of 255
WARM = 1.15  # red over blue, in the palest tissue
SAME_COLOURS = 0.2  # the share of a colour histogram that may move within one shot
LONGEST_SHOT = 3.5  # seconds
CPU = torch.device("cpu")


class NoClip(InputError):
    """CLIP's weights could not be loaded."""


class Appearance:
    """One video's cached measurements. Reading those that are missing computes them."""

    def __init__(self, video: Video, device: torch.device = CPU) -> None:
        self.video, self.device, self.model = video, device, os.environ.get(LOCAL_CLIP) or CLIP
        self.frames = np.union1d(video.sample(1), video.frames[-1:])  # those that are measured
        self._folder = Path("appearance", digest(VERSION, model_key(self.model)))
        self._store = FeatureStore(self._folder / video_key(video))

    def read(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N,) shares of pixels that lack the colour of tissue, and (N, D) embeddings."""
        missing = self._store.missing(np.unique(frames))
        pictures = self._measuring(missing, missing)
        for _ in progress(pictures, "screen frames", len(missing), len(missing) < 4 * CHUNK):
            pass
        values = self._store.get(frames).astype(np.float32)
        return values[:, 0], values[:, 1:]

    def outward(self) -> np.ndarray:
        """(D,): the direction in which embeddings leave the body."""
        prompts = digest(scenes.TEMPLATES, scenes.INSIDE, scenes.OUTSIDE)
        store, row = FeatureStore(self._folder / prompts), np.zeros(1, int)
        if store.missing(row):
            store.put([0], self._encoder().outward()[None].cpu().numpy())
        return store.get(row)[0]

    def decode(self, frames: Sequence[int]) -> Iterator[np.ndarray]:
        """`Video.read`, which measures what it passes, so that no second decoding is needed."""
        passed = self.frames[(self.frames >= min(frames)) & (self.frames <= max(frames))]
        return self._measuring(frames, self._store.missing(passed))

    def _measuring(self, wanted: Sequence[int], missing: list[int]) -> Iterator[np.ndarray]:
        if missing:
            self._encoder()  # fail before any decoding
        return self._pictures(set(wanted), set(missing))

    def _pictures(self, wanted: set[int], missing: set[int]) -> Iterator[np.ndarray]:
        every = sorted(wanted | missing)
        squares: dict[int, np.ndarray] = {}
        for frame, picture in zip(every, self.video.read(every), strict=True):
            if frame in missing:
                squares[frame] = find_crop(self.video).cut(picture, self._encoder().side)
            if squares and (len(squares) == CHUNK or frame == every[-1]):
                self._put(list(squares), np.stack(list(squares.values())))
                squares = {}
            if frame in wanted:
                yield picture

    def _put(self, frames: list[int], squares: np.ndarray) -> None:
        thumbnails = [resize(square, THUMBNAIL, THUMBNAIL) for square in squares]
        starts = shot_starts(thumbnails, self.video.time_of(np.array(frames)))
        embedded, shot = np.unique(starts, return_inverse=True)
        embeddings = self._encoder().embed(squares[embedded]).cpu().numpy()[shot]
        cold = [cold_share(thumbnail) for thumbnail in thumbnails]
        self._store.put(frames, np.column_stack([cold, embeddings]).astype(np.float16))

    def _encoder(self) -> scenes.SceneEncoder:
        encoder = load_encoder(self.model, self.device)
        if isinstance(encoder, str):
            raise NoClip(encoder)
        return encoder


@lru_cache(1)
def load_encoder(name: str, device: torch.device) -> scenes.SceneEncoder | str:
    """The encoder, or why there is none: without a network, each attempt takes a while."""
    try:
        return scenes.SceneEncoder(name, device, LOCAL_CLIP)
    except InputError as error:
        return str(error)


def cold_share(picture: np.ndarray) -> float:
    """The share of lit pixels that aren't red, pink, brown or yellow; 1 for a dark picture."""
    red, green, blue = picture[picture.max(-1) > LIT].T
    return 1 - float(((red > WARM * blue) & (red > green)).sum()) / max(len(red), 1)


def shot_starts(pictures: Sequence[np.ndarray], times: np.ndarray) -> list[int]:
    """For each picture, the position of the first of its shot, whose embedding it shares.

    A shot is a few seconds in which the colour histogram hardly changes.
    """
    counts = [cv2.calcHist([p], [0, 1, 2], None, [8] * 3, [0, 256] * 3) for p in pictures]
    starts = [0]
    for position in range(1, len(pictures)):
        start = starts[-1]
        moved = np.abs(counts[position] - counts[start]).sum() / (2 * counts[start].sum())
        same = moved < SAME_COLOURS and times[position] - times[start] < LONGEST_SHOT
        starts.append(start if same else position)
    return starts
