"""Annotated instruments as tensors, and the region proposals that stand for them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from sparsesurg.evaluation.tasks import Tasks
from sparsesurg.files import save
from sparsesurg.kernels.regions import boxes_of, match_regions
from sparsesurg.methods.rescaling import stack_pictures
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.coco import Coco
from sparsesurg.study.instances import read_instances
from sparsesurg.study.intervals import read_intervals, thin
from sparsesurg.study.regions import Region
from sparsesurg.study.video import Video

SIDE = 64  # of a proposal's mask, over the scene that the encoder sees
BATCH = 32  # frames that the proposer reads at once
Place = tuple[Video, int]  # a frame of a video


@dataclass(frozen=True)
class Instances:
    """One frame's instruments: annotated, or interpolated from a key with a smaller weight."""

    regions: Sequence[Region]
    masks: Tensor  # (n, S, S), over the whole frame
    weight: float = 1

    def moved_to(self, masks: Tensor, weight: float) -> "Instances":
        """The same instruments with other masks, less those that have left the picture."""
        stays = (masks.amax((1, 2)) > 0.5).tolist()
        return Instances(list(compress(self.regions, stays)), masks[stays], weight)


@dataclass(frozen=True)
class Regions:
    """One frame's cached regions."""

    embeddings: Tensor  # (n, E)
    boxes: Tensor  # (n, 4) corners, in source pixels
    targets: dict[str, Tensor] = field(default_factory=dict)  # (n, classes) for each head
    weight: float = 0
    masks: Tensor | None = None  # (n, SIDE, SIDE), kept only where they are scored


@dataclass(frozen=True)
class RegionCache:
    """What the frozen proposer found."""

    proposed: dict[Place, Regions] = field(default_factory=dict)  # the best, in every frame
    matched: dict[Place, Regions] = field(default_factory=dict)  # with training labels
    oracle: dict[Place, Regions] = field(default_factory=dict)  # with the test patients' boxes


class Instruments:
    """A study's instances. `keys` are the annotated frames that `key_spacing` leaves."""

    def __init__(self, tasks: Tasks) -> None:
        self.tasks, self.run = tasks, tasks.run
        self.kind, (self.channels, *_) = tasks.inputs_of(self.run.settings.proposer)
        self.regions = {video: read_instances(self.run.study, video) for video in tasks.videos}
        spacing = self.run.settings.key_spacing
        self.keys = {video: thin(frames, spacing) for video, frames in self.regions.items()}
        self.train = [(v, key) for v in tasks.train["instrument"] for key in self.keys[v]]

    def annotated(self, video: Video, frame: int) -> Instances:
        """A box stands in for a mask that was not drawn."""
        regions, side = self.regions[video][frame], self.run.settings.mask_size
        masks = np.reshape([region.cover(side) for region in regions], (-1, side, side))
        return Instances(regions, torch.from_numpy(masks).float())

    def near_keys(self, video: Video) -> Iterator[tuple[int, int, Tensor, Tensor]]:
        """The sampled frames within half the usual spacing of a key that shows an instrument.

        Each comes as its number, its nearest key's, and their two (1, 3, S, S) pictures.
        """
        keys, frames = self.keys[video], self.tasks.frames[video]
        if len(keys) < 2:
            return
        nearest = np.take(keys, video.nearest(video.time_of(frames), np.array(keys)))
        near = frames[abs(frames - nearest) <= np.median(np.diff(keys)) / 2]
        size = (self.run.settings.mask_size,) * 2
        for interval in read_intervals(video, keys, near, lambda _: np.empty((0, 0))):
            for i, key in enumerate(interval.nearest):
                if self.regions[video][key.frame]:
                    pair = self.run.send(stack_pictures([interval.pictures[i], key.picture], size))
                    yield interval.frames[i], key.frame, pair[:1], pair[1:]

    def training_batch(self, count: int, rng: np.random.Generator) -> tuple:
        """Random key frames for the proposer: their inputs, masks and classes."""
        batch = [self.train[i] for i in rng.choice(len(self.train), count)]
        inputs = [self.run.features.read(self.kind, video, np.array([n])) for video, n in batch]
        masks = [in_scene(video, self.annotated(video, n).masks) for video, n in batch]
        tools = [self.targets(self.regions[video][n])["instrument"].argmax(1) for video, n in batch]
        return torch.cat(inputs), [*map(self.run.send, masks)], [*map(self.run.send, tools)]

    def targets(self, regions: Sequence[Region]) -> dict[str, Tensor]:
        """(n, tools) one-hot; and (n, actions) of 1 or 0, or −1 where none were annotated."""
        tools, actions = self.tasks.names["instrument"], self.tasks.names["action"]
        is_tool = [[region.tool == tool for tool in tools] for region in regions]
        does = [[-1 if r.actions is None else a in r.actions for a in actions] for r in regions]
        return {
            "instrument": torch.tensor(is_tool, dtype=torch.float).view(len(regions), len(tools)),
            "action": torch.tensor(does, dtype=torch.float).view(len(regions), len(actions)),
        }

    @torch.no_grad()
    def cache_regions(
        self,
        propose: Callable[[Tensor, int], tuple[Tensor, Tensor, Tensor]],
        select: Callable[[Tensor, Tensor], Tensor],
        label: Callable[[Video], Mapping[int, Instances]],
    ) -> RegionCache:
        """Run a proposer over every frame.

        `select(scores, masks)` gives the indices of the proposals to predict with. `label(video)`
        gives the instances by frame, which are exported, and matched with proposals for training.
        """
        cache, tasks = RegionCache(), self.tasks
        for video, frames in tasks.frames.items():
            labels = (
                self._exported(video, label(video)) if any(self.regions[video].values()) else {}
            )
            for batch in np.split(frames, range(BATCH, len(frames), BATCH)):
                outputs = propose(self.run.features.read(self.kind, video, batch), SIDE)
                rows = zip(batch.tolist(), *(part.cpu() for part in outputs), strict=True)
                for frame, scores, masks, embeddings in rows:
                    best, place = select(scores, masks), (video, frame)
                    is_scored = frame in self.regions[video] and video in tasks.scored
                    cache.proposed[place] = _boxed(video, masks[best], embeddings[best], is_scored)
                    if frame in labels and video in tasks.train["instrument"]:
                        cache.matched[place] = self._match(video, masks, embeddings, labels[frame])
                    if is_scored:
                        truth = self.annotated(video, frame)
                        cache.oracle[place] = self._match(video, masks, embeddings, truth)
        return cache

    def _match(self, video: Video, masks: Tensor, embeddings: Tensor, truth: Instances) -> Regions:
        queries, order = match_regions(masks, in_scene(video, truth.masks))
        regions = [truth.regions[i] for i in order]
        boxes = corners(video, regions)
        return Regions(embeddings[queries], boxes, self.targets(regions), truth.weight)

    def _exported(self, video: Video, labels: Mapping[int, Instances]) -> Mapping[int, Instances]:
        coco = Coco(self.tasks.names["instrument"])
        for frame, instances in labels.items():
            coco.add_image(f"{frame}.jpg", video.size)
            for region, mask in zip(instances.regions, instances.masks.numpy(), strict=True):
                about = {"actions": region.actions, "interpolated": frame not in self.keys[video]}
                coco.add_mask(region.tool, resize(mask, *video.size)[..., 0] > 0.5, **about)
        save(self.run.out / "exports" / "instances" / f"{video.name}.json", coco.text())
        return labels


def corners(video: Video, regions: Sequence[Region]) -> Tensor:
    """(n, 4), in source pixels."""
    shares = torch.tensor([region.box for region in regions]).view(-1, 4).float()
    return shares * torch.tensor(video.size[::-1]).repeat(2)


def in_scene(video: Video, masks: Tensor) -> Tensor:
    """Masks over the whole frame, cropped as the encoder's input is: (n, SIDE, SIDE)."""
    cut = [find_crop(video).cut(resize(mask, *video.size), SIDE) for mask in masks.numpy()]
    return torch.from_numpy(np.reshape(cut, (-1, SIDE, SIDE))).float()


def _boxed(video: Video, masks: Tensor, embeddings: Tensor, with_masks: bool) -> Regions:
    boxes = torch.from_numpy(find_crop(video).restore_boxes(boxes_of(masks > 0.5).numpy()))
    return Regions(embeddings, boxes.float(), masks=masks > 0.5 if with_masks else None)
