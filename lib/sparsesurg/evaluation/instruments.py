"""Annotated instruments as tensors, and the region proposals that stand for them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from sparsesurg.evaluation.key_masks import KeyMasks, training_views
from sparsesurg.evaluation.tasks import Tasks
from sparsesurg.files import save
from sparsesurg.kernels.augment import cropped, recoloured
from sparsesurg.kernels.regions import boxes_of, match_regions, paint_instances
from sparsesurg.study.border import find_crop, resize
from sparsesurg.study.coco import Coco
from sparsesurg.study.instances import read_instances
from sparsesurg.study.intervals import Interval, thin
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
    tools: Tensor  # (n,), from 0
    weight: float = 1

    def moved_to(self, masks: Tensor, weight: float) -> Instances:
        """The same instruments with other masks, less those that have left the picture."""
        stays = (masks.amax((1, 2)) > 0.5).tolist()
        return Instances(
            list(compress(self.regions, stays)), masks[stays], self.tools[stays], weight
        )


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


class Instruments(KeyMasks):
    """A study's instances. `keys` are the annotated frames that `key_spacing` leaves.

    Only the training videos' are `given` to interpolation, with their tools as a mask's classes.
    """

    def __init__(self, tasks: Tasks) -> None:
        self.tasks, self.run = tasks, tasks.run
        self.kind, (self.channels, *_) = tasks.inputs_of(self.run.settings.proposer)
        self.regions = {video: read_instances(self.run.study, video) for video in tasks.videos}
        spacing = self.run.settings.key_spacing
        self.keys = {video: thin(frames, spacing) for video, frames in self.regions.items()}
        self.given = {video: self.keys[video] for video in tasks.train["instrument"]}
        self.train = [(video, key) for video, keys in self.given.items() for key in keys]
        self.class_ids = tuple(range(1 + len(tasks.names["instrument"])))

    @property
    def can_interpolate(self) -> bool:
        """Whether a training video has an unannotated frame near a key."""
        return any(len(self.near_keys(video)) for video in self.given)

    def annotated(self, video: Video, frame: int) -> Instances:
        """A box stands in for a mask that was not drawn."""
        regions, side = self.regions[video][frame], self.run.settings.mask_size
        masks = np.reshape([region.cover(side) for region in regions], (-1, side, side))
        tools = self.targets(regions)["instrument"].argmax(1)
        return Instances(regions, torch.from_numpy(masks).float(), tools)

    def mask(self, video: Video, frame: int) -> np.ndarray:
        """(S, S): each pixel's tool from 1, or 0."""
        instances = self.annotated(video, frame)
        tools = self.targets(instances.regions)["instrument"]
        return paint_instances(instances.masks > 0.5, tools).numpy()

    def near_keys(self, video: Video) -> np.ndarray:
        """The frames to interpolate: near a given key with an instrument, and not keys themselves.

        Near is within half the usual spacing. They are the sampled frames there, and for each key
        `frames_per_key` of all the video's, evenly spread.
        """
        keys, count = np.array(self.given.get(video, [])), self.run.settings.frames_per_key
        if len(keys) < 2:
            return np.zeros(0, int)
        frames = np.setdiff1d(video.frames, keys)
        nearest = np.searchsorted((keys[1:] + keys[:-1]) / 2, frames)
        near = abs(frames - keys[nearest]) <= np.median(np.diff(keys)) / 2
        near &= np.array([bool(self.regions[video][key]) for key in keys])[nearest]
        _, starts, sizes = np.unique(nearest[near], return_index=True, return_counts=True)
        spread = (starts[:, None] + np.outer(sizes, (np.arange(count) + 0.5) / count)).astype(int)
        sampled = np.intersect1d(frames[near], self.tasks.frames[video])
        return np.union1d(sampled, frames[near][spread])

    def to_interpolate(self, video: Video) -> Iterator[Interval]:
        """`near_keys`, with their keys."""
        if len(frames := self.near_keys(video)):
            yield from self.intervals(video, frames)

    def training_batch(self, count: int, rng: np.random.Generator) -> tuple:
        """Random views of random key frames, for the proposer: their inputs, masks and classes."""
        batch = [self.train[i] for i in rng.choice(len(self.train), count)]
        views, send = training_views(self.run, count, rng), self.run.send
        inputs = [self.run.features.read(self.kind, video, np.array([n])) for video, n in batch]
        crops = cropped(torch.cat(inputs), send(views))
        masks, tools = [], []
        for place, view in zip(batch, views, strict=True):
            whole, classes = self._training_masks[place]
            cut = cropped(whole[None], view[None])[0]
            visible = cut.sum((1, 2)) > 0
            masks.append(send(cut[visible]))
            tools.append(send(classes[visible]))
        return recoloured(crops, send(views)) if self.kind == "pixels" else crops, masks, tools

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
        interpolated: Mapping[Video, Mapping[int, Instances]],
    ) -> RegionCache:
        """Run a proposer over every frame.

        `select(scores, masks)` gives the indices of the proposals to predict with. The keys' and
        the `interpolated` instances are exported, and matched with proposals for training.
        """
        cache, tasks = RegionCache(), self.tasks
        extra = {video: np.array(list(labels), int) for video, labels in interpolated.items()}
        self.run.features.prepare(extra, self.kind)
        for video, sampled in tasks.frames.items():
            labels = {key: self.annotated(video, key) for key in self.keys[video]}
            labels |= interpolated.get(video, {})
            if any(self.regions[video].values()):
                self._export(video, labels)
            frames = np.union1d(sampled, extra.get(video, sampled))
            for batch in np.split(frames, range(BATCH, len(frames), BATCH)):
                outputs = propose(self.run.features.read(self.kind, video, batch), SIDE)
                rows = zip(batch.tolist(), *(part.cpu() for part in outputs), strict=True)
                for frame, scores, masks, embeddings in rows:
                    best, place = select(scores, masks), (video, frame)
                    is_scored = frame in self.regions[video] and video in tasks.scored
                    cache.proposed[place] = _boxed(video, masks[best], embeddings[best], is_scored)
                    if frame in labels and video in self.given:
                        cache.matched[place] = self._match(video, masks, embeddings, labels[frame])
                    if is_scored:
                        truth = self.annotated(video, frame)
                        cache.oracle[place] = self._match(video, masks, embeddings, truth)
        return cache

    @cached_property
    def _training_masks(self) -> dict[Place, tuple[Tensor, Tensor]]:
        keys = ((place, self.annotated(*place)) for place in self.train)
        return {place: (in_scene(place[0], key.masks).half(), key.tools) for place, key in keys}

    def _match(self, video: Video, masks: Tensor, embeddings: Tensor, truth: Instances) -> Regions:
        queries, order = match_regions(masks, in_scene(video, truth.masks))
        regions = [truth.regions[i] for i in order]
        boxes = corners(video, regions)
        return Regions(embeddings[queries], boxes, self.targets(regions), truth.weight)

    def _export(self, video: Video, labels: Mapping[int, Instances]) -> None:
        coco = Coco(self.tasks.names["instrument"])
        for frame, instances in labels.items():
            coco.add_image(f"{frame}.jpg", video.size)
            for region, mask in zip(instances.regions, instances.masks.numpy(), strict=True):
                about = {"actions": region.actions, "interpolated": frame not in self.keys[video]}
                coco.add_mask(region.tool, resize(mask, *video.size)[..., 0] > 0.5, **about)
        save(self.run.out / "exports" / "instances" / f"{video.name}.json", coco.text())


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
