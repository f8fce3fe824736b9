"""The masks of a new recording."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from threading import Lock

import cv2
import numpy as np
import torch
from torch import Tensor

from sparsesurg.inference.model import Model
from sparsesurg.inference.result import Result
from sparsesurg.kernels.following import warp_mask
from sparsesurg.methods.instruments.segmenter import ToolSegmenter
from sparsesurg.migrations.probed_masks import InstrumentSegmenter
from sparsesurg.models.sam import Redrawer
from sparsesurg.pipeline.clips import VideoClip, video_clips
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.saved import SavedModel
from sparsesurg.speed.threads import thread_map
from sparsesurg.study.video import Video

Segmenter = ToolSegmenter | InstrumentSegmenter
Numbered = tuple[int, np.ndarray]  # a frame, and its picture or mask
KEY_RATE = 5  # frames a second that are segmented, when every frame is asked for
FLOW_SIDE = 192


def saved_segmenter(saved: SavedModel, encoder: str, device: torch.device) -> Segmenter:
    """`ours` of an `active_masks` run. `encoder` is where its pretrained network is now."""
    if saved.holds_a("ours", InstrumentSegmenter):
        released = saved.method("ours", InstrumentSegmenter).to(device)
        released.use_encoder(encoder, saved.settings["image_size"], device)
        return released
    return saved.method("ours", ToolSegmenter, encoder=encoder).to(device)


class MaskPredictor:
    """From a trained segmenter to class ids at the source's size, redrawn by SAM 2 if named."""

    def __init__(self, sam: str, device: torch.device) -> None:
        self.sam = Redrawer(sam, device) if sam else None
        self._frozen, self._freezing = cache(lambda segmenter: segmenter.frozen()), Lock()

    def masks(
        self,
        segmenter: Segmenter,
        clip: VideoClip,
        positions: Sequence[int] | None = None,
        pictures: Tensor | None = None,
    ) -> Iterator[np.ndarray]:
        """At some positions, or at all. Give the clip's `pictures` if they are decoded already."""
        with self._freezing:
            segmenter = self._frozen(segmenter)
        positions = range(len(clip.frames)) if positions is None else positions
        patches, pictures = clip.patches(), clip.pictures() if pictures is None else pictures
        tissue = segmenter.tissue(patches)
        for t, probs in zip(
            positions, segmenter.predict(patches, pictures, positions), strict=True
        ):
            if self.sam:
                probs = self.sam.redraw(pictures[t].movedim(-1, 0), probs.to(pictures.device))
            yield clip.to_mask(probs, None if tissue is None else tissue[t])


class ActiveMasksModel(Model):
    """Its result has `masks()`, which are computed a few clips at a time as they are read."""

    def __init__(self, saved: SavedModel, device: torch.device, encoder: str) -> None:
        super().__init__(saved, device, encoder)
        self.segmenter = saved_segmenter(saved, encoder, device)
        self.predictor = MaskPredictor(saved.model_name("sam"), device)

    def predict_video(self, video: Video, features: Features) -> Result:
        """The video is cut into clips as the run cut its own."""
        return self._sampled(video, features, self.saved.settings["sample_rate"])

    def predict_every_frame(self, video: Video, features: Features) -> Result:
        """A few frames a second are segmented, and optical flow carries the nearest to the rest."""
        keys = self._sampled(video, features, max(KEY_RATE, self.saved.settings["sample_rate"]))

        def masks() -> Iterator[tuple[int, np.ndarray]]:
            shown = zip(video.frames.tolist(), video.read(video.frames), strict=True)
            nearest = video.nearest(video.times, keys.frames)
            groups = ([*islice(shown, count)] for count in np.bincount(nearest).tolist())
            for group in thread_map(_carried, zip(keys.masks(), groups, strict=True)):
                yield from group

        return replace(keys, frames=video.frames, mask_source=masks)

    def _sampled(self, video: Video, features: Features, rate: float) -> Result:
        facts, frames = self.saved.facts, video.sample(rate)
        tools = dict(zip(facts["tool ids"], facts["tools"], strict=True))
        tissue, length = dict(facts.get("tissue", [])), self.saved.settings["clip_frames"]
        features.prepare({video: frames}, "patches")
        clips = video_clips(features, video, frames, length, rate, list(tools), list(tissue))

        def masks() -> Iterator[tuple[int, np.ndarray]]:
            by_clip = thread_map(lambda clip: [*self.predictor.masks(self.segmenter, clip)], clips)
            for clip, clip_masks in zip(clips, by_clip, strict=True):
                yield from zip(clip.frames.tolist(), clip_masks, strict=True)

        classes = tools | tissue
        return Result(video, frames, mask_classes=classes, mask_source=masks, tool_ids=list(tools))


def _carried(work: tuple[Numbered, list[Numbered]]) -> list[Numbered]:
    """From a key's mask, those of the pictures around it, among which is its own."""
    (key, mask), pictures = work
    small = {frame: _small_grey(picture) for frame, picture in pictures}
    return [
        (frame, mask if frame == key else warp_mask(mask, small[key], picture))
        for frame, picture in small.items()
    ]


def _small_grey(picture: np.ndarray) -> np.ndarray:
    """Halving and then interpolating is several times as quick as averaging over areas."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    while min(grey.shape) >= 2 * FLOW_SIDE:
        grey = cv2.pyrDown(grey)
    return cv2.resize(grey, (FLOW_SIDE, FLOW_SIDE))
