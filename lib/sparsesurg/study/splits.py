"""Splits by patient."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from sparsesurg.study.video import Video


@dataclass(frozen=True)
class Fold:
    """What one model learns from, and the videos of other patients that it is scored on."""

    train: list[Video]
    test: list[Video]
    val: list[Video] = field(default_factory=list)  # may choose between models


def folds(learnable: Sequence[Video], scorable: Sequence[Video], count: int) -> list[Fold]:
    """The study's own split, preceded by cross-validation if it has no test video to score.

    The last fold learns from every training video: its model is the one to keep.
    """
    train = [video for video in learnable if video.split == "train"]
    final = Fold(train, [video for video in scorable if video.split == "test"])
    if final.test:
        return [final]
    patients = sorted({video.patient for video in scorable})
    rotation = [
        Fold(
            [video for video in train if video.patient not in patients[i::count]],
            [video for video in scorable if video.patient in patients[i::count]],
        )
        for i in range(min(count, len(patients)))
    ]
    return [*(fold for fold in rotation if fold.train), final]


def with_validation(fold: Fold, labelled: Sequence[Video], needed: bool) -> Fold:
    """Add the `val` videos. If some are needed and there are none, a fifth of `train` serves."""
    tested = {video.patient for video in fold.test}
    val = [v for v in labelled if v.split == "val" and v.patient not in tested and fold.train]
    patients = sorted({video.patient for video in fold.train})
    if needed and not val and len(patients) > 1:
        val = [video for video in fold.train if video.patient in patients[::-5]]
    return Fold([video for video in fold.train if video not in val], fold.test, val)


def held_out_patients(videos: Sequence[Video], tasks: Sequence[Collection[Video]]) -> set[str]:
    """One split for several tasks: the test patients, and a quarter of any task's that has none."""
    held = {video.patient for video in videos if video.split == "test"}
    for labelled in tasks:
        patients = sorted({video.patient for video in labelled})
        if len(patients) > 1 and held.isdisjoint(patients):
            held.update(patients[-max(1, len(patients) // 4) :])
    return held
