"""Fusing a segmenter's probabilities with the keys' masks, and carrying masks to the next frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from sparsesurg.kernels.warp import photometric_confidence, warp
from sparsesurg.models.flow import Flow
from sparsesurg.models.layers import resized

SPECK_AREA, SPECK_SUPPORT = 0.001, 0.6  # a smaller piece of a tool needs this much of the warps
GROUP = 5  # consecutive frames that may share the mask of the middle one
MOST_UNLIKE = 0.002  # of a picture, if it is to take its neighbour's mask


@dataclass(frozen=True)
class Alignment:
    """How N targets map onto one key."""

    flow: Tensor  # (N, 2, h, w)
    confidence: Tensor  # (N, 1, h/2, w/2)
    distances: Tensor  # (N,), in frames


def align(pictures: Tensor, tools: Tensor, distances: Tensor, flow: Flow) -> list[Alignment]:
    """For each key. The pictures and their tools' probabilities are N targets', then the keys'.

    With the tools lit up, the flow follows them even where they are dark.
    """
    count, halved = len(distances), avg_pool2d(pictures, 2)
    guides, alignments = (greyness(pictures) + 255 * tools) / 2, []
    for key, its_distances in enumerate(distances.T, start=count):
        to_key = flow(guides[:count], guides[key].expand_as(guides[:count]))
        confidence = _confidence(halved[key], halved[:count], _halved_flow(to_key))
        alignments.append(Alignment(to_key, confidence, its_distances))
    return alignments


def fuse(probs: Tensor, labels: Tensor, alignments: Sequence[Alignment]) -> tuple[Tensor, Tensor]:
    """The targets' (N, J, h, w) class scores: fused, and from the warped keys alone.

    `probs` are the targets', then the keys'. They and the keys' `labels` may be at half size.
    """
    probs, key_probs = probs.split([len(probs) - len(labels), len(labels)])
    fused, warped = torch.zeros_like(probs), torch.zeros_like(probs)
    total = torch.zeros_like(probs[:, :1])
    for alignment, maps in zip(alignments, torch.cat([labels, key_probs], 1), strict=True):
        flow, confidence = alignment.flow, resized(alignment.confidence, probs)
        flow = flow if flow.shape[-1] == probs.shape[-1] else _halved_flow(flow)
        mask, probs_at_key = warp(maps.expand(len(probs), -1, -1, -1), flow).chunk(2, 1)
        weight = (confidence + 0.01) / alignment.distances[:, None, None, None]
        fused += weight * probs.lerp(mask + (probs - probs_at_key) / 2, confidence)
        warped += weight * mask
        total += weight
    return fused / total, warped / total


def remove_specks(scores: np.ndarray, warped: np.ndarray) -> None:
    """From (J, h, w) scores, of which the first is no tool, unless the warps agree with them."""
    best = scores.max(0)
    for tool, support in zip(scores[1:], warped[1:], strict=True):
        _, pieces, stats, _ = cv2.connectedComponentsWithStats((tool >= best).view(np.uint8))
        for label, (x, y, width, height, area) in enumerate(stats):
            box = np.s_[y : y + height, x : x + width]
            if label and area < SPECK_AREA * tool.size:
                speck = pieces[box] == label
                if support[box][speck].mean() < SPECK_SUPPORT:
                    tool[box][speck] = -1


def neighbours(
    frames: Sequence[int], pictures: Tensor, flow: Flow
) -> dict[int, tuple[int, np.ndarray]]:
    """For each row that can take a neighbour's mask: that one's row, and the (h, w, 2) flow to it.

    In a `GROUP`, all but the middle one can, if the flow explains how they differ from it.
    """
    pairs = []
    for run in np.split(np.arange(len(frames)), np.flatnonzero(np.diff(frames) > 1) + 1):
        for group in batched(run.tolist(), GROUP, strict=False):
            middle = group[len(group) // 2]
            pairs += [(i, middle) for i in group if i != middle]
    if not pairs:
        return {}
    outer, middles = np.transpose(pairs).tolist()
    halved = avg_pool2d(pictures, 2)
    grey = greyness(halved)
    flows = flow(grey[outer], grey[middles])
    unlike = (_confidence(halved[middles], halved[outer], flows) < 0.5).float().mean((1, 2, 3))
    found = zip(outer, middles, flows.movedim(1, -1).cpu().numpy(), unlike.tolist(), strict=True)
    return {i: (middle, its) for i, middle, its, share in found if share < MOST_UNLIKE}


def greyness(pictures: Tensor) -> Tensor:
    """(N, 1, H, W): mostly the lack of red, with a little of the brightness.

    Tools are grey and tissue is not, so a flow that is estimated on this follows their outlines.
    """
    red, green, blue = pictures.split(1, 1)
    pallor = (100 * (green + blue + 16) / (red + 16)).clamp(max=255)
    return 0.7 * pallor + 75 * ((red + green + blue) / 765).sqrt()


def _confidence(sources: Tensor, targets: Tensor, flow: Tensor) -> Tensor:
    radius = max(1, targets.shape[-2] // 48)
    return photometric_confidence(warp(sources.expand_as(targets), flow), targets, radius)


def _halved_flow(flow: Tensor) -> Tensor:
    return avg_pool2d(flow, 2) / 2
