"""What the four notebooks' models share: a recording in, a result out."""

from pathlib import Path
from typing import Any

import torch

from sparsesurg.errors import InputError
from sparsesurg.inference.result import Result
from sparsesurg.pipeline.features import Features
from sparsesurg.pipeline.saved import SavedModel
from sparsesurg.study.folder import lone_study
from sparsesurg.study.video import Video


class Model:
    """`ours`, as a run saved it."""

    def __init__(self, saved: SavedModel, device: torch.device, encoder: str) -> None:
        self.saved, self.device, self.encoder = saved, device, encoder
        self._features: Features | None = None

    def predict(self, video: str | Path, fps: float | None = None, live: bool = False) -> Result:
        """Read a file, or a folder of parts or of images whose source had `fps` frames a second."""
        study = lone_study(video, fps)
        features = Features(study, self.encoder, self.saved.settings["image_size"], self.device)
        if features.identity != self.saved.facts["encoder"]:
            raise InputError(
                f"{self.saved.source} was trained on {self.saved.facts['encoder']}, not "
                f"{features.identity}. If its local encoder has moved, give `encoder`."
            )
        features.share_network(self._features)
        self._features = features
        with torch.no_grad():
            read = self.predict_live if live else self.predict_video
            return read(study.videos[0], features)

    def predict_video(self, video: Video, features: Features) -> Result:
        """Each notebook's model has its own."""
        raise NotImplementedError

    def predict_live(self, video: Video, features: Features) -> Result:
        """What `stream` says as the recording is played to it."""
        raise NotImplementedError

    def stream(self) -> Any:
        """A live reader, which sees no later frame."""
        raise InputError(f"This {self.saved.notebook} model can't run live. Train timestamps.")
