"""Key frames with class masks, as label interpolation reads them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sparsesurg.kernels.augment import cropped, random_views, recoloured
from sparsesurg.methods.rescaling import likeliest_mask, one_hot_mask, stack_pictures
from sparsesurg.metrics.masks import IGNORE
from sparsesurg.pipeline.experiment import Experiment
from sparsesurg.study.intervals import Interval, KeyFrame, read_intervals, read_keys
from sparsesurg.study.video import Video

Sample = tuple[Tensor, Tensor]  # a (3, S, S) picture and its (J, S, S) targets, both as bytes


class KeyMasks:
    """The `given` keys of some videos. A subclass says where their masks come from."""

    run: Experiment
    given: dict[Video, list[int]]
    class_ids: tuple[int, ...]

    def mask(self, video: Video, frame: int) -> np.ndarray:
        """An annotated frame's class ids."""
        raise NotImplementedError

    def intervals(self, video: Video, targets: Iterable[int]) -> Iterator[Interval]:
        """Some frames, between the given keys."""
        return read_intervals(video, self.given[video], targets, partial(self.mask, video))

    def training_keys(self, patient: str | None = None) -> Iterator[KeyFrame]:
        """The given keys of one patient or of all, thinned evenly to about `fpn_keys`."""
        for video, keys in self._training_frames(patient).items():
            yield from read_keys(video, keys, partial(self.mask, video))

    def neighbours(self, rng: np.random.Generator) -> Iterator[Interval]:
        """A random frame near each training key, at most half the usual spacing away."""
        for video, keys in self._training_frames(None).items():
            gaps = np.diff(self.given[video]) if len(self.given[video]) > 1 else [2]
            radius = max(1, round(np.median(gaps) / 2))
            nearby = video.frames.searchsorted(keys + rng.integers(-radius, radius + 1, len(keys)))
            yield from self.intervals(video, video.frames.take(nearby, mode="clip"))

    def samples(
        self, warped: Callable[[Tensor, Tensor, Tensor], Tensor], rng: np.random.Generator
    ) -> tuple[list[Sample], list[Sample]]:
        """The training keys with their masks, and their `neighbours` with `warped(*tensors)`."""
        keys, neighbours = list[Sample](), list[Sample]()
        for key in self.training_keys():
            pictures, labels = self.key_tensors([key])
            keys += zip(pictures, (255 * labels).byte(), strict=True)
        for interval in self.neighbours(rng):
            pictures, *nearest = self.tensors(interval)
            targets = 255 * warped(pictures, *nearest)
            neighbours += zip(pictures.cpu(), targets.byte().cpu(), strict=True)
        return keys, neighbours

    def key_tensors(self, keys: Sequence[KeyFrame]) -> tuple[Tensor, Tensor]:
        """(N, 3, S, S) pictures and (N, J, S, S) one-hot masks, at `mask_size` and on the host."""
        size = (self.run.settings.mask_size,) * 2
        distinct = {key.frame: key.mask for key in keys}
        labels = {n: one_hot_mask(mask, self.class_ids, size) for n, mask in distinct.items()}
        pictures = stack_pictures([key.picture for key in keys], size)
        return pictures, torch.stack([labels[key.frame] for key in keys])

    def tensors(self, interval: Interval) -> list[Tensor]:
        """On the device: the targets' pictures, and their nearest keys' `key_tensors`."""
        keys, labels = self.key_tensors(interval.nearest)
        pictures = stack_pictures(interval.pictures, keys.shape[-2:])
        return [self.run.send(part) for part in (pictures, keys, labels)]

    def _training_frames(self, patient: str | None) -> dict[Video, list[int]]:
        given = {v: keys for v, keys in self.given.items() if patient in (None, v.patient)}
        every = 1 + (sum(map(len, given.values())) - 1) // self.run.settings.fpn_keys
        return {video: keys[::every] for video, keys in given.items()}


def as_fill(
    keys: KeyMasks, probs_of: Callable[[Tensor, Tensor, Tensor], Tensor]
) -> Callable[[Interval], list[np.ndarray]]:
    """The method that takes the likeliest class of `probs_of(*tensors)`.

    What a pixel's probabilities lack of 1 goes to IGNORE.
    """

    @torch.no_grad()
    def fill(interval: Interval) -> list[np.ndarray]:
        probs, size = probs_of(*keys.tensors(interval)), interval.keys[0].mask.shape
        probs = torch.cat([probs, 1 - probs.sum(1, keepdim=True)], 1)
        return [likeliest_mask(frame, [*keys.class_ids, IGNORE], size) for frame in probs]

    return fill


def training_views(run: Experiment, count: int, rng: np.random.Generator) -> Tensor:
    """`random_views` as the run's settings ask for them, on the host."""
    return random_views(count, rng, run.settings.augmentation, run.settings.flips)


def augmented(
    run: Experiment, samples: Sequence[Sample], rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """A batch on the device: pictures in 0–255 and targets in 0–1, cropped alike."""
    pictures, targets = (run.send(torch.stack(part)) for part in zip(*samples, strict=True))
    views = run.send(training_views(run, len(samples), rng))
    return recoloured(cropped(pictures, views), views), cropped(targets, views) / 255
