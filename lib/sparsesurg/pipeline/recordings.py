"""Many recordings, of which only one is in memory at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sparsesurg.features.recording import Recording
from sparsesurg.pipeline.features import Features
from sparsesurg.study.video import Video


class Recordings(Sequence[Recording]):
    """Each is read from the cache when it is asked for. An hour's takes about 50 MB."""

    def __init__(self, features: Features, frames: Mapping[Video, np.ndarray]) -> None:
        self._features, self._sampled = features, list(frames.items())

    def __len__(self) -> int:
        return len(self._sampled)

    def __getitem__(self, position: Any) -> Any:
        return self._features.recording(*self._sampled[position])
