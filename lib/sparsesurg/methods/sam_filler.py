"""SAM 2 as a method of label interpolation."""

import numpy as np
import torch
from torch.nn.functional import pad

from sparsesurg.methods.rescaling import stack_pictures
from sparsesurg.models.sam import Tracker
from sparsesurg.speed.gpu import send
from sparsesurg.study.intervals import Interval


def track_tools(
    tracker: Tracker, tool_ids: tuple[int, ...], interval: Interval
) -> list[np.ndarray]:
    """Follow the nearest key's tools outwards from it. Its other classes are copied."""
    masks, distances = dict[int, np.ndarray](), interval.distances
    for side, key in enumerate(interval.keys):
        order = [i for i in distances[:, side].argsort() if interval.nearest[i] is key]
        tools = np.intersect1d(key.mask, tool_ids).astype(np.uint8)
        tissue = np.where(np.isin(key.mask, tools), 0, key.mask)
        masks |= dict.fromkeys(order, tissue)
        if order and len(tools):
            frames = [key.picture, *(interval.pictures[i] for i in order)]
            pictures = send(stack_pictures(frames, key.mask.shape), tracker.model.device)
            prompts = send(
                torch.tensor(key.mask == tools[:, None, None]), tracker.model.device
            ).float()
            tracked = tracker.follow(pictures[0], prompts, pictures[1:])
            for i, logits in zip(order, tracked, strict=True):
                best = pad(logits, (0, 0, 0, 0, 1, 0)).argmax(0).cpu().numpy()  # 0 is no tool
                masks[i] = np.where(best > 0, tools[best - 1], tissue)
    return [masks[i] for i in range(len(interval.frames))]
