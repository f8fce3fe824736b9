"""A study's instruments as `InstrumentDetector` takes them: clips, with boxes on their keys."""

from dataclasses import replace

import numpy as np
import torch

from sparsesurg.evaluation.detection import Found
from sparsesurg.evaluation.instruments import Instruments, corners
from sparsesurg.inference.instruments import CLIP_FRAMES, detect
from sparsesurg.methods.instruments.data import Frame
from sparsesurg.methods.instruments.detector import Boxes, InstrumentDetector
from sparsesurg.pipeline.clips import VideoClip, video_clips
from sparsesurg.progress import progress
from sparsesurg.study.border import find_crop
from sparsesurg.study.intervals import thin
from sparsesurg.study.labels import UNLABELLED
from sparsesurg.study.masks import mask_tools
from sparsesurg.study.video import Video


class BoxedClips:
    """`training` has the training videos' presence, and the masks that `key_spacing` leaves."""

    def __init__(self, instruments: Instruments) -> None:
        self.instruments, self.tasks, self.run = instruments, instruments.tasks, instruments.run
        self.run.features.prepare(self.tasks.frames, "patches")
        self.clips = {video: self._cut(video) for video in self.tasks.videos}
        self.training = [self._labelled(c) for v in self.tasks.training for c in self.clips[v]]

    def boxed(self) -> dict[Frame, Boxes]:
        """The instruments on each key frame of the training clips."""
        return {
            (clip, t): self._boxes(clip.video, frame)
            for clip in self.training
            for t, frame in self._keys(clip)
        }

    def detector(self) -> InstrumentDetector | None:
        """An earlier model's, or else a new one if there is anything to learn from."""
        run, settings, names = self.run, self.run.settings, self.tasks.names
        if run.earlier and "detector" in run.earlier:
            detector = run.earlier.method("detector", InstrumentDetector)
        elif self.instruments.train:
            config = settings.into(
                InstrumentDetector.Config,
                feature_size=self.training[0].patches(np.s_[:1]).shape[1],
                tool_count=len(names["instrument"]),
                action_count=len(names["action"]),
                size=settings.our_size,
                steps=settings.our_steps,
            )
            detector = InstrumentDetector(config)
        else:
            return None
        run.model.keep(detector=detector.to(run.device))
        return detector

    def predict(self, detector: InstrumentDetector) -> Found:
        """In every video, or without `predict_all` in the scored ones."""
        videos = self.tasks.videos if self.run.settings.predict_all else self.tasks.scored
        found: Found = {task: {} for task in self.tasks.regional}
        detector = detector.frozen()
        for video in progress(videos, "detect"):
            detections = detect(detector, self.clips[video])
            for task in found:
                found[task] |= {(video, frame): one for frame, one in detections[task].items()}
        return found

    def _cut(self, video: Video) -> list[VideoClip]:
        run, frames = self.run, self.tasks.frames[video]
        rate, ids = run.timeline_rate(), list(mask_tools(run.study))
        return video_clips(run.features, video, frames, CLIP_FRAMES, rate, ids)

    def _labelled(self, clip: VideoClip) -> VideoClip:
        """A key's boxes say which tools it shows, whatever any table of presence says."""
        presence = np.full((len(clip.frames), len(self.tasks.names["instrument"])), UNLABELLED)
        if clip.presence.size:
            presence[:] = clip.presence
        for t, frame in self._keys(clip):
            presence[t] = self._boxes(clip.video, frame).tools.any(0).numpy()
        given = thin(clip.mask_files, self.run.settings.key_spacing)
        return replace(clip, presence=presence, masked=np.flatnonzero(np.isin(clip.frames, given)))

    def _keys(self, clip: VideoClip) -> list[tuple[int, int]]:
        keys = self.instruments.given.get(clip.video, [])
        return [(t, frame) for t, frame in enumerate(clip.frames.tolist()) if frame in keys]

    def _boxes(self, video: Video, frame: int) -> Boxes:
        regions = self.instruments.regions[video][frame]
        low, high = find_crop(video).restore_boxes(np.array([[0] * 4, [1] * 4]))  # of the scene
        shares = ((corners(video, regions).numpy() - low) / (high - low)).clip(0, 1)
        labels = self.instruments.targets(regions)
        return Boxes(torch.tensor(shares).float(), labels["instrument"], labels["action"])
