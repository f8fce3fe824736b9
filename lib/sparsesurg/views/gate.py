"""The one way out for a study's pictures: into figures, reports, films, rounds and requests."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.features.cache import FeatureStore, content_key, digest, video_key
from sparsesurg.features.out_of_body import looks_outside
from sparsesurg.files import csv_text, save
from sparsesurg.study import blanking
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import in_body
from sparsesurg.study.video import Video


def allowed(study: Study, video: Video, frames: Iterable[int]) -> np.ndarray:
    """Those of some frames that may be shown or sent, in rising order."""
    unmarked = in_body(study, video, np.unique(np.fromiter(frames, int)))
    return unmarked[~looks_outside(study, video, unmarked)]


def pictures(study: Study, video: Video, frames: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
    """The allowed frames' numbers and RGB pictures, at the source's size.

    What lies outside the endoscope's picture is black, and so is lettering that stays in place.
    """
    return blanked(video, allowed(study, video, frames).tolist())


def blanked(video: Video, frames: list[int]) -> Iterator[tuple[int, np.ndarray]]:
    """`pictures` without the withholding: for a local model, which might repeat a burnt-in name."""
    if frames:
        visible = _visible(video)
        for frame, picture in zip(frames, video.read(frames), strict=True):
            yield frame, blanking.blank(picture, visible)


def write_withheld(folder: Path, study: Study, video: Video, frames: np.ndarray) -> int:
    """List those of some frames that are not allowed in `folder/<video>.csv`, and count them."""
    withheld = np.setdiff1d(frames, allowed(study, video, frames))
    save(folder / f"{video.name}.csv", csv_text(pd.DataFrame({"frame": withheld})))
    return len(withheld)


def _visible(video: Video) -> np.ndarray:
    recipe = content_key([Path(blanking.__file__)]), video.size, video.fps
    store = FeatureStore(Path("visible", digest(video_key(video), recipe)))
    row = np.zeros(1, int)
    if store.missing(row):
        glimpses, seconds = video.glimpses(blanking.GLIMPSES), video.times[-1] - video.times[0]
        store.put([0], blanking.visible_pixels(glimpses, seconds)[None])
    return store.get(row)[0]
