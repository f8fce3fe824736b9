"""Which frames the encoder sees."""

import numpy as np

from sparsesurg.study.folder import Study
from sparsesurg.study.masks import mask_files
from sparsesurg.study.regions import read_regions
from sparsesurg.study.video import Video


def working_frames(study: Study, video: Video, rate: float) -> np.ndarray:
    """The regular sample, plus every frame on which somebody drew."""
    drawn = [*mask_files(study, video), *read_regions(study, video)]
    return np.union1d(video.sample(rate), np.array(drawn, int))
