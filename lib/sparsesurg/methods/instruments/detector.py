"""Each instrument's box, tool and actions, on top of the segmenter."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torchvision.ops import box_iou, nms

from sparsesurg.methods.base import Method
from sparsesurg.methods.instruments.data import Frame, by_clip
from sparsesurg.methods.instruments.segmenter import ToolSegmenter
from sparsesurg.methods.training import train
from sparsesurg.models.tools import BoxHead
from sparsesurg.speed.gpu import send
from sparsesurg.speed.threads import thread_map

BATCH = 16  # frames
CANDIDATES, MOST = 24, 6  # cells that propose a box, and boxes that are kept of a frame
SPREAD = 0.2  # of a box's sides: the deviation of the cells that learn it
OWN_SAY = 0.5  # the head's weight in naming a tool, beside the segmenter's


class Boxes(NamedTuple):
    """One frame's instruments. Labels are 1, 0, or −1 if unknown; guesses are probabilities."""

    corners: Tensor  # (n, 4), as shares of the scene
    tools: Tensor  # (n, C)
    actions: Tensor  # (n, A)


class InstrumentDetector(Method):
    """Boxes are learned from few frames, so the segmenter says where and what an instrument is.

    Each cell near the middle of a box predicts its edges, as in FCOS (Tian et al., ICCV 2019).
    """

    @dataclass(frozen=True, kw_only=True)
    class Config(ToolSegmenter.Config):
        action_count: int
        box_steps: int = 600
        max_frames: int = 1000

    habits: Tensor  # (C, A): how often each tool does each action

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.segmenter = ToolSegmenter(config)
        self.parts = [1, 4, config.tool_count, config.action_count]
        self.head = BoxHead(config.feature_size, sum(self.parts))
        self.register_buffer("habits", torch.zeros(self.parts[2:]))
        self.eval()

    def fit(self, boxed: Mapping[Frame, Boxes], rng: np.random.Generator) -> list[float]:
        """After the segmenter is fitted, train the head. Gives each step's loss."""
        frames = list(boxed)
        clips = by_clip(frames[i] for i in rng.permutation(len(frames))[: self.config.max_frames])
        labels = [boxed[clip, t] for clip, at in clips.items() for t in at]
        patches = torch.cat([clip.patches(at).half() for clip, at in clips.items()])
        frozen = self.frozen()
        outlines = thread_map(lambda c: frozen._outlines(c.pictures(clips[c])).half(), clips)
        foreground, side = torch.cat(list(outlines)), patches.shape[-1]
        targets = send(torch.stack([_targets(one, side) for one in labels]), patches.device)
        self.habits[:] = _habits(*(torch.cat(part) for part in list(zip(*labels, strict=True))[1:]))

        def batch(_: float) -> list[Tensor]:
            rows = send(rng.choice(len(labels), BATCH), patches.device)
            maps = [patches[rows].float(), foreground[rows].float(), targets[rows]]
            return _turned(maps, *rng.integers([4, 2]))

        def loss(patches: Tensor, foreground: Tensor, targets: Tensor) -> Tensor:
            guess = self.head(patches, foreground).split(self.parts, 1)
            return detection_loss(guess, targets.split(self.parts, 1))

        return train(self.head, batch, loss, self.config.box_steps, 4e-3, "boxes")

    def frozen(self) -> Self:
        copy = deepcopy(self)
        copy.segmenter = self.segmenter.frozen()
        return copy

    @torch.no_grad()
    def predict(self, patches: Tensor, pictures: Tensor) -> list[Boxes]:
        """For each frame of a clip, on the host."""
        maps = self.head(patches, self._outlines(pictures)).cpu()
        votes = self.segmenter.namer.classify(patches)[1].cpu()
        weights = self.segmenter.namer.probe(patches.movedim(1, -1))[..., 0].cpu()
        return [self._decode(*frame) for frame in zip(maps, votes, weights, strict=True)]

    def _outlines(self, pictures: Tensor) -> Tensor:
        return self.segmenter.foreground(self.segmenter.resized(pictures))[:, None].sigmoid()

    def _decode(self, maps: Tensor, votes: Tensor, saliency: Tensor) -> Boxes:
        """Non-maximum suppression. A kept box is the weighted mean of those that overlap it."""
        centred, edges, tools, actions = maps.flatten(1).T.split(self.parts, 1)
        cells = _cells(maps.shape[-1])
        scores, best = centred[:, 0].sigmoid().topk(min(CANDIDATES, len(cells)))
        corners = cells[best].repeat(1, 2) + _reach(edges[best]) * torch.tensor([-1, -1, 1, 1])
        kept = nms(corners, scores, 0.3)[:MOST]
        voters = scores * (box_iou(corners[kept], corners) > 0.5)
        voters = voters / voters.sum(1, keepdim=True).clamp(min=1e-9)
        corners = (voters @ corners).clamp(0, 1)

        near = _closeness(corners, cells, 2 * SPREAD)
        sure = near @ (3 * (saliency.flatten() - 1.5)).sigmoid()
        named = near @ votes.flatten(1).T / (sure[:, None] + 1e-3)
        tools = (named + OWN_SAY * (voters @ tools[best]).log_softmax(1)).softmax(1)
        habit = tools @ self.habits.cpu()
        actions = ((voters @ actions[best]).sigmoid() * habit).sqrt()
        return Boxes(corners, scores[kept, None] * tools, scores[kept, None] * actions)


def detection_loss(guess: tuple[Tensor, ...], truth: tuple[Tensor, ...]) -> Tensor:
    """Both are (N, ·, h, h) maps of closeness to a box's middle, its edges, tools and actions."""
    centred, edges, tools, actions = guess
    closeness, true_reach, true_tools, true_actions = truth
    reach = _reach(edges)
    shared = _area(reach.minimum(true_reach))
    overlap = shared / (_area(reach) + _area(true_reach) - shared)
    action = binary_cross_entropy_with_logits(actions, true_actions.clamp(min=0), reduction="none")
    of_box = (
        4 * (1 - overlap)
        - (true_tools * tools.log_softmax(1)).sum(1, keepdim=True)
        + (action * (true_actions >= 0)).sum(1, keepdim=True) / 2
    )
    of_cell = binary_cross_entropy_with_logits(centred, closeness, reduction="none")
    return (closeness * of_box + of_cell).sum() / closeness.sum().clamp(min=1)


def _targets(boxes: Boxes, side: int) -> Tensor:
    """(1 + 4 + C + A, side, side). Each cell learns the box whose middle it is closest to."""
    corners, tools, actions = (pad(part, (0, 0, 0, 1)) for part in boxes)  # a frame may have none
    cells = _cells(side)
    near = _closeness(corners[:-1], cells, SPREAD)
    near = pad(near / near.amax(1, keepdim=True), (0, 0, 0, 1))
    closeness, box = near.max(0)
    reach = (corners[box] - cells.repeat(1, 2)) * torch.tensor([-1, -1, 1, 1])
    parts = [closeness[:, None], reach.clamp(min=1e-3), tools[box], actions[box]]
    return torch.cat(parts, 1).T.unflatten(1, (side, side))


def _turned(maps: list[Tensor], turns: int, mirrored: int) -> list[Tensor]:
    """Quarter turns and a mirror image. In the last maps, 1 to 4 reach left, up, right and down."""
    *inputs, targets = (part.rot90(turns, (2, 3)) for part in maps)
    targets = torch.cat([targets[:, :1], targets[:, 1:5].roll(-turns, 1), targets[:, 5:]], 1)
    if not mirrored:
        return [*inputs, targets]
    left, up, right = targets[:, 1:4].split(1, 1)
    targets = torch.cat([targets[:, :1], right, up, left, targets[:, 4:]], 1)
    return [part.flip(3) for part in (*inputs, targets)]


def _habits(tools: Tensor, actions: Tensor) -> Tensor:
    """With one more box for each tool, which does what all tools do on average."""
    done, known = (actions == 1).float(), (actions >= 0).float()
    return (tools.T @ done + done.sum(0) / known.sum(0).clamp(min=1)) / (tools.T @ known + 1)


def _cells(side: int) -> Tensor:
    """(side², 2): x and y of each cell's middle."""
    axis = (torch.arange(side) + 0.5) / side
    return torch.cartesian_prod(axis, axis).flip(1)


def _closeness(corners: Tensor, cells: Tensor, spread: float) -> Tensor:
    """(n, cells): a Gaussian around each box's middle."""
    low, high = corners[:, None].chunk(2, -1)
    deviation = (spread * (high - low)).clamp(min=0.4 / len(cells) ** 0.5)
    return (-((cells - (low + high) / 2) / deviation).square().sum(-1) / 2).exp()


def _reach(logits: Tensor) -> Tensor:
    return (logits - 2).sigmoid()


def _area(reach: Tensor) -> Tensor:
    return (reach[:, 0:1] + reach[:, 2:3]) * (reach[:, 1:2] + reach[:, 3:4])
