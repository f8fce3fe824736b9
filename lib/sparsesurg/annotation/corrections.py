"""Bringing corrected masks back from another program: all of a file, or none of it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sparsesurg.annotation.formats import READERS, Drawing
from sparsesurg.annotation.journal import Journal
from sparsesurg.annotation.rounds import clip_name, image_name, read_rounds
from sparsesurg.errors import InputError, blaming, suggestion
from sparsesurg.study.editing import pin_mask_ids
from sparsesurg.study.folder import Study
from sparsesurg.study.masks import mask_classes, mask_path, png, read_mask
from sparsesurg.study.tables import key
from sparsesurg.study.video import Video


def import_corrections(
    kind: str, source: Path, study: Study, state: Path, reviewed: Sequence[str], replace: bool
) -> str:
    """Write the reviewed frames' masks into the study, and say what was done.

    `reviewed` names images or clips, or is `all`. A mask that differs from the study's is refused
    unless `replace` is set, and then the earlier one is kept in `.originals`.
    """
    clips = [clip for one in read_rounds(study, state) for clip in one.clips]
    asked = {key(image_name(v, n)[:-4]): (v, n) for v, frames in clips for n in frames}
    if not asked:
        raise InputError(f"{state} holds no round. Run active_masks with annotator=human first.")
    with blaming(f"{source} is not a whole {kind} export"):
        drawings = [(_stem(one.name, asked), one) for one in READERS[kind](source)]
    if not reviewed and any(one.reviewed is None for _, one in drawings):
        raise InputError(
            f"A {kind} export can't tell a frame that is empty from one that nobody opened. Add "
            "`--reviewed all`, or `--reviewed` and the names of the clips or images."
        )
    vouched = _vouched(reviewed or ["all"], clips, asked)
    masks: dict[Path, bytes] = {}
    unchanged = set()
    for stem, drawing in drawings:
        with blaming(f"{source}, {drawing.name}"):
            if stem not in asked:
                raise ValueError("no round asked for this image")
            if drawing.reviewed is False or stem not in vouched:
                continue
            video, frame = asked[stem]
            mask, path = _paint(study, video, drawing), mask_path(study, video, frame)
            if masks.setdefault(path, png(mask)) != png(mask):
                raise ValueError("it has two different annotations; delete one")
            if path.is_file() and np.array_equal(read_mask(study, video, path), mask):
                unchanged.add(path)
            elif path.is_file() and not replace:
                raise ValueError(f"it differs from {path}; add --replace to prefer the export's")
    if masks.keys() - unchanged:
        pin_mask_ids(study)
    Journal().write({path: masks[path] for path in masks.keys() - unchanged})
    return (
        f"{len(masks) - len(unchanged)} masks written, {len(unchanged)} there already, "
        f"{len(dict(drawings)) - len(masks)} images not reviewed."
    )


def _stem(name: str, asked: dict[str, tuple[Video, int]]) -> str:
    """An image's name without its folder and ending, or the prefix that an upload gave it."""
    stem = re.sub(r"\.(jpe?g|png)$", "", re.split(r"[/\\]", name)[-1], flags=re.I)
    return key(stem) if key(stem) in asked else key(re.sub(r"^[0-9a-f]{8}-", "", stem))


def _vouched(names: Sequence[str], clips: list, asked: dict[str, tuple[Video, int]]) -> set[str]:
    """A name with an ending is one image; without, it is the clip that starts there."""
    groups = {image_name(*place): {stem} for stem, place in asked.items()} | {"all": set(asked)}
    for video, frames in clips:
        groups[clip_name(video, frames)] = {key(image_name(video, n)[:-4]) for n in frames}
    for name in set(names) - groups.keys():
        raise InputError(f"--reviewed {name}: no such clip or image. {suggestion(name, groups)}")
    return set().union(*(groups[name] for name in names))


def _paint(study: Study, video: Video, drawing: Drawing) -> np.ndarray:
    """Class ids. Where shapes overlap, the later one lies on top."""
    names = mask_classes(study)
    ids, mask = {key(name): i for i, name in names.items()}, np.zeros(video.size, np.uint8)
    for name, where in drawing.shapes(*video.size):
        if key(str(name)) not in ids:
            known = suggestion(str(name), names.values())
            raise ValueError(f"the study has no class '{name}'. {known}")
        mask[where] = ids[key(name)]
    return mask
