"""The one way out for a study's pictures: into figures, reports, films, rounds and requests."""

from collections.abc import Iterable, Iterator

import numpy as np

from sparsesurg.study.folder import Study
from sparsesurg.study.labels import in_body
from sparsesurg.study.video import Video


def allowed(study: Study, video: Video, frames: Iterable[int]) -> np.ndarray:
    """Those of some frames that may be shown or sent, in rising order."""
    return in_body(study, video, np.unique(np.fromiter(frames, int)))


def pictures(study: Study, video: Video, frames: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """The allowed frames' numbers and RGB pictures, at the source's size."""
    safe = allowed(study, video, frames)
    return zip(safe.tolist(), video.read(safe), strict=True)
