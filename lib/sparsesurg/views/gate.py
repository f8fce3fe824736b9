"""The one way out for a study's pictures: into figures, reports, films, rounds and requests."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from sparsesurg.features.cache import FeatureStore, digest, video_key
from sparsesurg.features.out_of_body import looks_outside
from sparsesurg.files import csv_text, save
from sparsesurg.study.blanking import GLIMPSES, blank, visible_pixels
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import in_body
from sparsesurg.study.video import Video

VERSION = 1  # raise it when `visible_pixels` changes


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
            yield frame, blank(picture, visible)


def write_withheld(folder: Path, study: Study, video: Video, frames: np.ndarray) -> int:
    """List those of some frames that are not allowed in `folder/<video>.csv`, and count them."""
    withheld = np.setdiff1d(frames, allowed(study, video, frames))
    save(folder / f"{video.name}.csv", csv_text(pd.DataFrame({"frame": withheld})))
    return len(withheld)


def _visible(video: Video) -> np.ndarray:
    store = FeatureStore(Path("visible", digest(VERSION, video_key(video), video.size)))
    row = np.zeros(1, int)
    if store.missing(row):
        seconds = video.times[-1] - video.times[0]
        store.put([0], visible_pixels(video.glimpses(GLIMPSES), seconds)[None])
    return store.get(row)[0]
