"""A format 1 checkpoint of `surgmint`, and what its `ours` needs to go on predicting timelines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sparsesurg.kernels.discriminant import evidence
from sparsesurg.kernels.markov import markov_posterior
from sparsesurg.methods.base import Method
from sparsesurg.models.descriptor import Descriptor, moving_average
from sparsesurg.models.mvit import VideoBackbone
from sparsesurg.study.context import clip_around, clip_offsets
from sparsesurg.study.tables import key
from sparsesurg.study.video import Video

BATCH = 16  # clips


class ReleasedReader(Method):
    """The paper's head and a linear discriminant, decoded together by a hidden Markov model."""

    @dataclass(frozen=True)
    class Config:
        """The run's settings, and the sizes of its tensors."""

        classes: int
        feature_width: int
        patch_side: int
        video_model: str
        clip_frames: int
        clip_stride: float
        causal: bool
        horizon: float

    summed: Tensor
    position: Tensor
    changes: Tensor
    ends: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        shape = (config.feature_width, config.clip_frames, config.patch_side)
        self.backbone = VideoBackbone(config.video_model, *shape)
        self.head = nn.Linear(self.backbone.width, config.classes)
        self.descriptor = Descriptor(config.feature_width)
        for name in ("summed", "position", "changes", "ends"):
            self.register_buffer(name, torch.zeros(0))

    @torch.no_grad()
    def predict(self, video: Video, frames: np.ndarray, features: Any) -> Tensor:
        """(T, C) probabilities of the sampled frames, from a `pipeline.features.Features`."""
        config = self.config
        kind = "patches" if config.video_model == "small" else "pixels"
        features.prepare({video: frames}, kind, "frames", "parts")
        offsets = clip_offsets(config.clip_frames, config.clip_stride, config.causal)
        clips = [(video, clip_around(video, frame, offsets, frames)) for frame in frames]
        batches = (features.batch(kind, clips[i : i + BATCH]) for i in range(0, len(clips), BATCH))
        probs = torch.cat([self.head(self.backbone(batch)[:, 0]) for batch in batches]).softmax(1)

        shares = normalize(self.position.sum(0), p=1, dim=0)
        log_ratio = ((probs + 0.01) / (shares + 0.01)).log()
        is_long = video.whole or np.ptp(video.time_of(frames)) > 4 * config.horizon
        if self.summed.any() and is_long:
            points = self.descriptor(
                *(features.read(k, video, frames) for k in ("frames", "parts"))
            )
            points = moving_average(points, max(1, round(len(points) / 192)))
            log_ratio = log_ratio / 4 + evidence(points, self.summed, 0.25) / 2
        log_ratio *= min(1, 100 / len(frames))  # neighbouring clips are not independent
        return markov_posterior(log_ratio, shares * len(frames), self.changes, *self.ends)


def upgrade(about: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Change both in place."""
    settings, facts = about["settings"], about["facts"]
    learned = [task for task in facts.pop("tasks") if task != "mask_fill"]
    if any(name.startswith("detailer/") for name in tensors):
        learned.append("mask_fill")
        _upgrade_filler(about, tensors)
    about["automatic"] = {name: settings[name] for name in ("learn", "horizon")}
    settings |= {"learn": ", ".join(learned), "horizon": float(facts.pop("horizon"))}
    for task in ("phase", "step"):
        if task in learned:
            _upgrade_reader(task, about, tensors)


def _upgrade_filler(about: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    facts, settings = about["facts"], about["settings"]
    tensors |= _moved(tensors, "detailer/", "mask_filler/segmenter.")
    tools, classes = set(map(key, facts["instruments"])), facts["mask ids"]
    named = [
        i for i, name in zip(classes, facts["mask classes"], strict=True) if key(name) in tools
    ]
    facts["mask tools"] = named or [i for i in classes if i]
    kept = ("fpn_encoder", "fill_height", "detail_steps", "patient_steps")
    config = {"class_ids": classes, "tool_ids": facts["mask tools"]} | {
        n: settings[n] for n in kept
    }
    about["methods"]["mask_filler"] = {"class": "MaskFiller", "config": config}


def _upgrade_reader(task: str, about: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """The reader gets a copy of the paper's backbone, since `load` has no notebook to build it."""
    ours, settings = f"{task} recogniser", about["settings"]
    tensors[f"{task} position/position"] = tensors[f"{task}/position"]
    tensors |= _moved(tensors, f"{task}/", f"{ours}/")
    tensors |= _moved(tensors, f"{task} reader/", f"{ours}/")
    tensors |= _moved(dict(tensors), "mvit/backbone.", f"{ours}/backbone.")
    tensors |= _moved(dict(tensors), f"mvit/heads.{task}.1.", f"{ours}/head.")
    positions = len(tensors["mvit/backbone.mvit.pos_encoding.spatial_pos"])
    kept = ("video_model", "clip_frames", "clip_stride", "causal", "horizon")
    config = {name: settings[name] for name in kept} | {
        "classes": len(about["facts"][f"{task}s"]),
        "feature_width": tensors[f"{ours}/descriptor.words"].shape[1],
        "patch_side": 2 * round(positions**0.5) if settings["video_model"] == "small" else 224,
    }
    about["methods"][ours] = {"class": "ReleasedReader", "config": config}


def _moved(tensors: dict[str, Tensor], old: str, new: str) -> dict[str, Tensor]:
    """Take out the tensors under one prefix, and give them under another."""
    names = [name for name in tensors if name.startswith(old)]
    return {new + name.removeprefix(old): tensors.pop(name) for name in names}
