"""What the four notebooks' models share: a recording in, a result out."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from sparsesurg.errors import InputError
from sparsesurg.features.cache import model_key
from sparsesurg.inference.result import Result
from sparsesurg.inference.skimming import SkimmedFeatures, can_skim
from sparsesurg.models.encoder import Encoder, frozen_encoder
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.saved import SavedModel
from sparsesurg.speed.precision import has_int8
from sparsesurg.study.folder import lone_study
from sparsesurg.study.sampling import SLOW
from sparsesurg.study.video import Video


class Model:
    """`ours`, as a run saved it."""

    def __init__(self, saved: SavedModel, device: torch.device, encoder: str) -> None:
        self.saved, self.device, self.encoder = saved, device, encoder

    @cached_property
    def network(self) -> Encoder:
        """The frozen encoder, loaded when it is first needed."""
        return self._load_encoder()

    @cached_property
    def live_network(self) -> Encoder:
        """The same for one picture at a time, which in 8-bit integers gets all the cores."""
        return self._load_encoder(callers=1) if has_int8(self.device) else self.network

    def predict(
        self,
        video: str | Path,
        fps: float | None = None,
        live: bool = False,
        thorough: bool = False,
        every_frame: bool = False,
    ) -> Result:
        """Read a file, or a folder of parts or of images whose source had `fps` frames a second.

        The timeline of a long file is skimmed, unless that is `live` or `thorough`. Masks are of
        the sampled frames, unless they are of `every_frame`.
        """
        if live and every_frame:
            raise InputError("Masks for every frame use later frames, so they can't be live.")
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"fps={fps}: a rate is a number above 0.")
        study, size = lone_study(video, fps), self.saved.settings["image_size"]
        (source,) = study.videos
        closely = live or thorough or every_frame
        kind = SkimmedFeatures if self.skims(source) and not closely else Features
        features = kind(study, self.encoder, size, self.device, kinds=("frames", "parts"))
        self._expect(features.identity, video)
        features.load = lambda: self.live_network if live else self.network
        with torch.no_grad():
            if every_frame:
                return self.predict_every_frame(source, features)
            result = (self.predict_live if live else self.predict_video)(source, features)
            if isinstance(features, SkimmedFeatures) and features.look_closer(result):
                return self.predict_video(source, features)
        return result

    def skims(self, video: Video) -> bool:
        """Whether a timeline of this video is skimmed by default. A causal one never is."""
        settings = self.saved.settings
        causal = self.saved.notebook == "timestamps" and settings["causal"]
        return not causal and can_skim(video, settings.get("sample_rate", SLOW))

    def predict_video(self, video: Video, features: Features) -> Result:
        """Each notebook's model has its own."""
        raise NotImplementedError

    def predict_live(self, video: Video, features: Features) -> Result:
        """What `stream` says as the recording is played to it."""
        raise self._not_live()

    def predict_every_frame(self, video: Video, features: Features) -> Result:
        """A result with a mask for each frame of the source."""
        raise InputError(
            f"This {self.saved.notebook} model has no masks for every frame. Train active_masks."
        )

    def stream(self) -> Any:
        """A live reader, which sees no later frame."""
        raise self._not_live()

    def _load_encoder(self, callers: int = 0) -> Encoder:
        self._expect(model_key(self.encoder), self.encoder)
        return frozen_encoder(self.encoder, self.saved.settings["image_size"], self.device, callers)

    def _not_live(self) -> InputError:
        return InputError(f"This {self.saved.notebook} model can't run live. Train timestamps.")

    def _expect(self, identity: str, item: str | Path) -> None:
        if identity == (trained_on := self.saved.facts["encoder"]):
            return
        if not trained_on.startswith("precomputed"):
            encoder = self.saved.settings["encoder"]
            trained_on = f"those of {encoder}. If that encoder has moved, give `encoder`"
        raise InputError(f"{item}: {self.saved.source} needs other features: {trained_on}.")
