"""Recognition during an operation. Nothing here depends on a later frame, not even the crop."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from sparsesurg.errors import InputError
from sparsesurg.features.camera import Camera
from sparsesurg.features.chunks import CHUNK
from sparsesurg.features.motion import recent
from sparsesurg.features.recording import Recording
from sparsesurg.methods.recogniser import PhaseRecogniser
from sparsesurg.models.encoder import Encoder
from sparsesurg.pipeline.features import Features, encode
from sparsesurg.progress import progress
from sparsesurg.speed.gpu import send
from sparsesurg.study.container import INSTANT
from sparsesurg.study.video import Video

View = tuple[np.ndarray, np.ndarray]  # the camera's square, and its motion
LONGEST_PAUSE = 3600  # seconds between two pictures


@dataclass(frozen=True)
class State:
    """What is happening now, and what comes next."""

    label: str
    confidence: float
    probabilities: dict[str, float]
    countdown: dict[str, float]  # seconds until each class; the horizon means that or more


class Stream:
    """Feed it every picture, at any rate. It encodes as many a second as the model learned from."""

    def __init__(
        self,
        method: PhaseRecogniser,
        names: Sequence[str],
        network: Encoder,
        sample_rate: float,
        horizon: float,
    ) -> None:
        self.names, self.horizon = names, horizon
        self._network, self._rate = network, sample_rate
        self._camera, self._filter = Camera(), method.live(horizon)
        self._times: tuple[float, float] | None = None  # of the first picture, and of the last
        self._sample, self._unread = -1, False

    def step(self, picture: np.ndarray, time: float) -> State:
        """The state after an (H, W, 3) RGB array of bytes, taken at `time` seconds."""
        picture = np.array(picture, order="C")  # a capture card may reuse its buffer
        if picture.ndim != 3 or picture.shape[2] != 3 or picture.dtype != "u1" or not picture.size:
            raise InputError(
                f"A picture should be (height, width, 3) RGB bytes, not {picture.shape} "
                f"{picture.dtype}."
            )
        first, last = self._times or (time, time)
        if not (math.isfinite(time) and 0 <= time - last <= LONGEST_PAUSE):
            raise InputError(
                f"The time went from {last} to {time}. Give rising seconds, and start a new "
                "stream for each operation."
            )
        self._times, elapsed = (first, time), time - first
        sample = int((elapsed + INSTANT) * self._rate)
        due, self._sample = sample > self._sample, sample
        if due and self._unread and elapsed > sample / self._rate + INSTANT:
            self._read(last - first)  # it was on screen at the tick, so a file's sample has it
            due = False
        self._camera.see(picture, elapsed)
        if due:
            self._read(elapsed)
        self._unread = not due
        return self._state

    def _read(self, elapsed: float) -> None:
        square = self._camera.square(self._network.size)
        with ThreadPoolExecutor(1) as beside:
            motion = beside.submit(self._camera.motion)
            seen = _encoded(self._network, [square])
        recording = _recording(np.array([elapsed]), [seen], [motion.result()])
        probs, waits = (values[0].tolist() for values in self._filter.read(recording))
        by_name = (dict(zip(self.names, values, strict=True)) for values in (probs, waits))
        self._state = State(self.names[probs.index(max(probs))], max(probs), *by_name)


def live_recording(video: Video, frames: np.ndarray, features: Features) -> Recording:
    """Some rising frames of a file, as a `Stream` would see them."""
    if video.precomputed:
        return features.recording(video, frames)
    views = progress(_views(video, frames, features.size), "encode live", len(frames))
    chunks, grids = [], list[np.ndarray]()
    for chunk in batched(views, CHUNK, strict=False):
        chunks.append(_encoded(features.network, [square for square, _ in chunk]))
        grids += [grid for _, grid in chunk]
    return _recording(video.time_of(frames), chunks, grids)


def _views(video: Video, frames: np.ndarray, side: int) -> Iterator[View]:
    camera, sampled = Camera(), set(video.frames.searchsorted(frames).tolist())
    needed = np.unique(np.concatenate([recent(video.times, position) for position in sampled]))
    for position, picture in zip(needed, video.read(video.frames[needed]), strict=True):
        camera.see(picture, video.times[position])
        if position in sampled:
            yield camera.square(side), camera.motion()


def _encoded(network: Encoder, squares: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    values = encode(network, np.stack(squares), next(network.parameters()).device)
    return values["frames"].float(), values["parts"]


def _recording(
    times: np.ndarray, chunks: Sequence[tuple[Tensor, Tensor]], grids: Sequence[np.ndarray]
) -> Recording:
    frames, parts = map(torch.cat, zip(*chunks, strict=True))
    seconds, motion = (send(x, frames.device) for x in (times.astype("f"), np.stack(grids)))
    return Recording.of_pictures(seconds, frames, parts, motion)
