"""The tool masks of a new recording."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sparsesurg.inference.model import Model
from sparsesurg.inference.result import Result
from sparsesurg.methods.instruments.segmenter import Encoded, InstrumentSegmenter
from sparsesurg.models.high_res import HighResEncoder
from sparsesurg.models.sam import Redrawer
from sparsesurg.pipeline.clips import VideoClip, video_clips
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.saved import SavedModel
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.video import Video


class MaskPredictor:
    """The pretrained networks around a segmenter: its encoder and, if one is named, SAM 2."""

    def __init__(self, encoder: str, image_size: int, sam: str, device: torch.device) -> None:
        self.encoder = HighResEncoder(encoder, image_size).to(device)
        self.sam = Redrawer(sam, device) if sam else None

    def masks(self, segmenter: InstrumentSegmenter, clip: VideoClip) -> list[np.ndarray]:
        """Each frame's class ids."""
        pictures = clip.pictures()
        encoded = segmenter.encode(clip.patches(), pictures, self.encoder)
        return [clip.to_mask(probs) for probs in self.probs(segmenter, encoded, pictures)]

    def probs(
        self, segmenter: InstrumentSegmenter, encoded: Encoded, pictures: Tensor
    ) -> Iterator[Tensor]:
        """Each frame's (C, S, S) probabilities, for a clip that is encoded already."""
        for picture, probs in zip(pictures, segmenter.predict(encoded), strict=True):
            yield self.sam.redraw(picture.movedim(-1, 0), probs) if self.sam else probs


class ActiveMasksModel(Model):
    """Its result has `masks()`, which are computed a few clips at a time as they are read."""

    def __init__(self, saved: SavedModel, device: torch.device, encoder: str) -> None:
        super().__init__(saved, device, encoder)
        self.segmenter = saved.method("ours", InstrumentSegmenter).to(device)
        size, sam = saved.settings["image_size"], saved.model_name("sam")
        self.predictor = MaskPredictor(encoder, size, sam, device)

    def predict_video(self, video: Video, features: Features) -> Result:
        """The video is cut into clips as the run cut its own."""
        length, rate = self.saved.settings["clip_frames"], self.saved.settings["sample_rate"]
        tools = dict(zip(self.saved.facts["tool ids"], self.saved.facts["tools"], strict=True))
        frames = video.sample(rate)
        features.prepare({video: frames}, "patches")
        clips = video_clips(features, video, frames, length, rate, list(tools))

        def masks() -> Iterator[tuple[int, np.ndarray]]:
            by_clip = thread_map(lambda clip: self.predictor.masks(self.segmenter, clip), clips)
            for clip, clip_masks in zip(clips, by_clip, strict=True):
                yield from zip(clip.frames.tolist(), clip_masks, strict=True)

        return Result(video, frames, mask_classes=tools, mask_source=masks)
