"""The instruments of a recording: their boxes, tools and actions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparsesurg.methods.instruments.detector import InstrumentDetector
from sparsesurg.pipeline.clips import VideoClip
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.border import find_crop

CLIP_FRAMES = 29  # that share a prior on their tools
Detections = dict[int, tuple[Tensor, Tensor]]  # by frame: (n, 4) corners in pixels, (n, C) scores


def detect(detector: InstrumentDetector, clips: Sequence[VideoClip]) -> dict[str, Detections]:
    """For `instrument` and for `action`, on every frame of one video's clips."""
    found: dict[str, Detections] = {"instrument": {}, "action": {}}
    by_clip = thread_map(lambda clip: detector.predict(clip.patches(), clip.pictures()), clips)
    for clip, of_clip in zip(clips, by_clip, strict=True):
        for frame, boxes in zip(clip.frames.tolist(), of_clip, strict=True):
            corners = torch.tensor(find_crop(clip.video).restore_boxes(boxes.corners.numpy()))
            found["instrument"][frame] = corners.float(), boxes.tools
            found["action"][frame] = corners.float(), boxes.actions
    return found
