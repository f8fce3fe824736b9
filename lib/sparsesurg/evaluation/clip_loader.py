"""Clips for SurgMINT's video network: batches to train on, and whole videos to predict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from sparsesurg.evaluation.instruments import Place, RegionCache, Regions
from sparsesurg.evaluation.key_masks import training_views
from sparsesurg.evaluation.tasks import REGIONAL, Tasks
from sparsesurg.kernels.augment import cropped_clips, recoloured
from sparsesurg.progress import progress
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.context import clip_around
from sparsesurg.study.video import Video

BATCH = 16  # clips that are predicted at once


@dataclass(frozen=True)
class RegionBatch:
    """Each clip's region embeddings, padded to one number."""

    embeddings: Tensor  # (B, n, E)
    padding: Tensor  # (B, n); a clip without regions keeps one blank, for attention to have a key
    real: tuple[Tensor, ...]  # the indices of the regions into (B, n)


Network = Callable[[Tensor, RegionBatch | None], Mapping[str, Tensor]]


@dataclass(frozen=True)
class ClipLoader:
    """A clip is the frames at some `offsets`, in seconds, around a sampled frame."""

    tasks: Tasks
    kind: str  # `patches` or `pixels`
    offsets: np.ndarray
    regions: RegionCache

    @cached_property
    def targets(self) -> dict[Place, dict[str, np.ndarray]]:
        """The training frames that have any label, with those of the whole frame."""
        tasks, targets = self.tasks, {}
        heads = [task for task in tasks.heads if task not in REGIONAL]
        for video in tasks.training:
            matched = np.array([n for other, n in self.regions.matched if other == video], int)
            frames = np.union1d(tasks.frames[video], matched)  # interpolation reaches further
            tasks.run.features.prepare({video: frames}, self.kind)
            labels = {task: tasks.labels(task, video, frames) for task in heads}
            for i, frame in enumerate(frames.tolist()):
                row = {task: values[i] for task, values in labels.items()}
                if (video, frame) in self.regions.matched or any(
                    np.any(y >= 0) for y in row.values()
                ):
                    targets[video, frame] = row
        return targets

    @cached_property
    def samples(self) -> list[Place]:
        """Those frames."""
        return list(self.targets)

    def clips(self, places: Sequence[Place]) -> Tensor:
        """(B, T, C, H, W)."""
        sampled = self.tasks.sampled
        clips = [(v, clip_around(v, frame, self.offsets, sampled[v])) for v, frame in places]
        return self.tasks.run.features.batch(self.kind, clips)

    def training_batch(self, count: int, rng: np.random.Generator) -> tuple:
        """Augmented clips, their regions, each head's targets, and each region's weight."""
        places = [self.samples[i] for i in rng.choice(len(self.samples), count)]
        matched = [self.regions.matched[place] for place in places if place in self.regions.matched]
        targets = {}
        for task in self.tasks.heads:
            if task in REGIONAL:
                none = torch.zeros(0, len(self.tasks.names[task]))
                values = torch.cat([none, *(regions.targets[task] for regions in matched)])
            else:
                values = torch.from_numpy(np.stack([self.targets[place][task] for place in places]))
            targets[task] = self._send(values.float() if values.is_floating_point() else values)
        weights = torch.tensor([float(r.weight) for r in matched for _ in r.embeddings])
        regions = self._padded(places, self.regions.matched)
        views = self._send(training_views(self.tasks.run, count, rng))
        clips = cropped_clips(self.clips(places), views)
        clips = recoloured(clips, views) if self.kind == "pixels" else clips
        return clips, regions, targets, self._send(weights)

    def predict(self, network: Network) -> dict[str, dict[Place, Tensor]]:
        """Each head's logits in every frame: (classes,), or (regions, classes)."""
        places = [(v, n) for v, frames in self.tasks.frames.items() for n in frames.tolist()]
        return self._predict(network, places, self.regions.proposed)

    def predict_oracle(self, network: Network) -> dict[str, dict[Place, Tensor]]:
        """The same in the annotated test frames, for the regions that match the true ones."""
        return self._predict(network, list(self.regions.oracle), self.regions.oracle)

    def answers(
        self, logits: Mapping[str, Mapping[Place, Tensor]]
    ) -> dict[str, dict[Video, Tensor]]:
        """Each whole-frame head's (T, C) probabilities or seconds, on each video's sample."""
        answers: dict[str, dict[Video, Tensor]] = {t: {} for t in logits if t not in REGIONAL}
        for task, by_video in answers.items():
            for video, frames in self.tasks.sampled.items():
                rows = torch.stack([logits[task][video, frame] for frame in frames.tolist()])
                if task == "anticipation":  # each class's r / h is followed by its three logits
                    by_video[video] = self.tasks.horizon * rows[:, ::4].clamp(0, 1)
                else:
                    by_video[video] = rows.softmax(1)
        return answers

    def class_tokens(
        self, backbone: Callable[[Tensor], Tensor], video: Video, frames: np.ndarray
    ) -> np.ndarray:
        """(frames, width)."""
        read = torch.no_grad()(lambda batch: backbone(self.clips(batch))[:, 0].cpu())
        batches = _batches([(video, frame) for frame in frames.tolist()])
        return torch.cat(list(thread_map(read, batches))).numpy()

    def _predict(
        self, network: Network, places: Sequence[Place], regions: Mapping[Place, Regions]
    ) -> dict[str, dict[Place, Tensor]]:
        @torch.no_grad()
        def read(batch: list[Place]) -> Mapping[str, Tensor]:
            outputs = network(self.clips(batch), self._padded(batch, regions))
            return {task: logits.cpu() for task, logits in outputs.items()}

        rows: dict[str, dict[Place, Tensor]] = {task: {} for task in self.tasks.heads}
        batches = list(_batches(places))
        done = progress(thread_map(read, batches), "predict", len(batches), len(batches) < 100)
        for batch, outputs in zip(batches, done, strict=True):
            for task, logits in outputs.items():
                if task in REGIONAL:
                    split = logits.split([len(regions[place].embeddings) for place in batch])
                rows[task] |= zip(batch, split if task in REGIONAL else logits, strict=True)
        return rows

    def _padded(
        self, places: Sequence[Place], regions: Mapping[Place, Regions]
    ) -> RegionBatch | None:
        if not self.regions.proposed:
            return None
        none = next(iter(self.regions.proposed.values())).embeddings[:0]
        embeddings = [regions[place].embeddings if place in regions else none for place in places]
        padded = pad(pad_sequence(embeddings, batch_first=True), (0, 0, 0, 1))
        counts, slots = torch.tensor([[len(e)] for e in embeddings]), torch.arange(padded.shape[1])
        real = tuple(map(self._send, torch.where(slots < counts)))
        return RegionBatch(self._send(padded), self._send(slots >= counts.clamp(min=1)), real)

    def _send(self, values: Tensor) -> Tensor:
        return self.tasks.run.send(values)


def _batches(places: Sequence[Place]) -> Iterator[list[Place]]:
    """No batch spans two videos, so a video's results don't depend on the others."""
    for _, of_video in groupby(places, lambda place: place[0]):
        while batch := list(islice(of_video, BATCH)):
            yield batch
