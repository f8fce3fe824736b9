"""Captions made from the tool labels, to learn how good a captioner has to be."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sparsesurg.study.captions import Caption
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import class_names, presence
from sparsesurg.study.video import Video

SEGMENTS = 100  # in a video, unless that makes them too short or too long
SECONDS = 10, 25  # the lengths that a real captioner is asked for


def oracle_captions(
    study: Study, videos: Sequence[Video], noise: float, rng: np.random.Generator
) -> tuple[dict[Video, list[Caption]], float]:
    """Each video's captions, and the share of them that name exactly the right tools.

    With probability `noise`, a segment gets the words of one drawn from all the videos. So 1 is
    chance, and under one `rng` a higher noise keeps the errors of a lower one.
    """
    true = [(video, caption) for video in videos for caption in _from_tools(study, video)]
    swapped, others = rng.random(len(true)) < noise, rng.choice(len(true), len(true))
    sources = np.where(swapped, others, np.arange(len(true)))
    captions: dict[Video, list[Caption]] = {video: [] for video in videos}
    right = 0
    for (video, caption), source in zip(true, sources, strict=True):
        captions[video].append(replace(caption, text=true[source][1].text))
        right += captions[video][-1] == caption
    return captions, right / max(len(true), 1)


def _from_tools(study: Study, video: Video) -> Iterator[Caption]:
    """A segment names the tools that are in view in at least half of its labelled frames."""
    names, in_view = np.array(class_names(study, "tool")), presence(study, video, video.frames)
    seconds = int(video.times[-1]) + 1
    length = int(np.clip(seconds // SEGMENTS, *SECONDS))
    for start, end in pairwise([*range(0, seconds, length), seconds]):
        rows = in_view[(start <= video.times) & (video.times < end)]
        if (rows >= 0).any():
            tools = names[(rows == 1).sum(0) >= (rows == 0).sum(0).clip(1)]
            yield Caption(start, end, f"In view: {', '.join(tools) or 'no instrument'}.")
