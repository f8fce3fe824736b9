"""Class masks: PNG files of class ids, named by frame."""

import io
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from sparsesurg.errors import InputError, suggestion
from sparsesurg.metrics.masks import IGNORE, mask_values
from sparsesurg.study.filenames import copies, distinct
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import class_names
from sparsesurg.study.tables import NO, key, read_text
from sparsesurg.study.vectors import ARRAYS
from sparsesurg.study.video import IMAGES, Video, numbered, opened_image, visible

IDS_FORMAT = 1
WHITE = 255
OF_IDS = "class ids"  # the note in a file of ours that would pass for a black and white mask


def mask_classes(study: Study) -> dict[int, str]:
    """Names by mask id. 0 is the background, and an unlisted tool takes the next free id."""
    names = {0: "Background"} | study.declared["mask_classes"]
    for tool in class_names(study, "tool"):
        if key(tool) not in map(key, names.values()):
            names[max(names) + 1] = tool
    if max(names) >= IGNORE:
        raise InputError(
            f"{study.layout.file('study.yaml')}: mask ids must stay below {IGNORE}. "
            "For black and white masks, name the white class as 'binary_masks: <class>'."
        )
    return names


def ids_record(study: Study) -> Path:
    """Where the editors note the ids that they have drawn with."""
    return study.folder("masks") / ".ids.json"


def current_ids(study: Study) -> dict[str, Any]:
    """The record of what each id means now."""
    names = {str(i): name for i, name in mask_classes(study).items()}
    return {"format": IDS_FORMAT, "names": names, "tools": tool_ids(study)}


def recorded_ids(study: Study) -> dict[str, Any]:
    """The record of what each id meant when masks were drawn. It is empty if none was kept."""
    if not (path := ids_record(study)).is_file():
        return {}
    try:
        record = json.loads(read_text(path))
        if record["format"] > IDS_FORMAT:
            raise InputError(f"{path} is from a newer sparsesurg. Upgrade to read it.")
        names = {str(int(i)): str(name) for i, name in record["names"].items()}
        return record | {"names": names, "tools": list(record["tools"])}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged. Check mask_classes, then remove it.") from error


def check_ids(study: Study) -> None:
    """Refuse names that would give drawn masks another meaning. Renaming a class is harmless."""
    if not study.labels["masks"] or not (record := recorded_ids(study)):
        return
    ids = {key(name): str(i) for i, name in mask_classes(study).items()}
    former_tools = set(record["tools"]) - set(tool_ids(study))
    for i, name in record["names"].items():
        if ids.get(key(name), i) != i or (key(name) not in ids and int(i) in former_tools):
            entries = ", ".join(f"{n}: {drawn}" for n, drawn in record["names"].items())
            raise InputError(
                f"{study.layout.file('study.yaml')}: masks were drawn with '{name}' as id {i}. "
                f"Keep {{{entries}}} in mask_classes, and give new classes new ids. "
                f"If you have renumbered the masks, remove {ids_record(study)}."
            )


def tool_ids(study: Study) -> list[int]:
    """Each tool's mask id."""
    ids = {key(name): i for i, name in mask_classes(study).items()}
    return [ids[key(tool)] for tool in class_names(study, "tool")]


def mask_tools(study: Study) -> dict[int, str]:
    """The classes on which masks are scored, by id: the tools, or else every class but 0."""
    tools = dict(zip(tool_ids(study), class_names(study, "tool"), strict=True))
    return tools or {i: name for i, name in mask_classes(study).items() if i}


def mask_files(study: Study, video: Video) -> dict[int, Path]:
    """A video's masks by frame."""
    folder = study.labels["masks"].get(video)
    files = numbered(folder, {".png"}) if folder else {}
    if strays := video.lacks(files):
        raise InputError(
            f"{files[strays[0]]}: '{video.name}' has no frame {strays[0]}. "
            "Name masks by the frame's number in the source video, from 0."
        )
    return files


def check_mask_folder(folder: Path) -> None:
    """Refuse masks that would go unread: in another format, further down, or changed copies."""
    entries = distinct(visible(folder))
    for copy, original in copies(entries).items():
        raise InputError(f"{copy} differs from {original.name}. Remove one.")
    stems = {path.stem for path in entries if path.suffix.lower() == ".png"}
    for path in entries:
        if path.stem not in stems and (path.suffix.lower() in IMAGES | ARRAYS or visible(path)):
            raise InputError(f"{path} is not read. Save masks as {folder}/<frame>.png.")


def mask_path(study: Study, video: Video, frame: int) -> Path:
    """Where a frame's mask is, or would be."""
    folder = study.labels["masks"].get(video, study.folder("masks") / video.name)
    return mask_files(study, video).get(frame, folder / f"{frame}.png")


def png(ids: np.ndarray) -> bytes:
    """Class ids as a grey PNG file."""
    if ids.max() == IGNORE and mask_values(ids) == {0, IGNORE}:
        (note := PngImagePlugin.PngInfo()).add_text("Description", OF_IDS)
        Image.fromarray(ids.astype(np.uint8)).save(file := io.BytesIO(), "PNG", pnginfo=note)
        return file.getvalue()
    unfiltered = cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE  # quicker, and smaller
    return cv2.imencode(".png", ids.astype(np.uint8), unfiltered)[1].tobytes()


def read_mask(study: Study, video: Video, path: Path) -> np.ndarray:
    """Class ids at the frame's size, from a file of ids or from a black and white one."""
    ids, binary = _read(study, path)
    if binary:
        ids = np.where(ids == WHITE, _white_id(study, path), 0)
    elif unknown := mask_values(ids) - {IGNORE, *mask_classes(study)}:
        raise InputError(f"{path} holds id {min(unknown)}. Add it to mask_classes in study.yaml.")
    height, width = video.size
    stretch = width * ids.shape[0] / (height * ids.shape[1])
    as_stored = (1, video.pixel_aspect, 1 / video.pixel_aspect)
    if all(abs(stretch / aspect - 1) > 0.02 for aspect in as_stored):
        raise InputError(
            f"{path} is {ids.shape[1]}×{ids.shape[0]}, a different shape from its "
            f"{width}×{height} frame. Save the mask over the whole frame."
        )
    mask = Image.fromarray(ids.astype(np.uint8))
    return np.array(mask.resize((width, height), Image.Resampling.NEAREST))


def white_class(study: Study) -> str:
    """The class that is white in the study's black and white masks, if it has any."""
    for folder in study.labels["masks"].values():
        for path in numbered(folder, {".png"}).values():
            ids, binary = _read(study, path)
            if binary:
                return mask_classes(study)[_white_id(study, path)]
            if mask_values(ids) - {0, WHITE}:
                break
    return ""


def doubtful_white(study: Study, folder: Path) -> bool:
    """Whether a folder's masks are all black and white, yet white counts as "not annotated"."""
    return not study.binary_masks and _holds_no_ids(study, folder) and _ignores_pixels(study)


def _read(study: Study, path: Path) -> tuple[np.ndarray, bool]:
    """A file's levels, and whether white is a class. Among masks of ids, it is "not annotated"."""
    levels, binary = _levels(study, path)
    if binary is not None:
        return levels, binary
    if levels.max() != WHITE or mask_values(levels) != {0, WHITE}:
        return levels, False
    if study.binary_masks:
        return levels, key(study.binary_masks) not in NO
    foreign = study.folder("masks") not in path.parents
    return levels, _holds_no_ids(study, path.parent) and (foreign or not _ignores_pixels(study))


def _levels(study: Study, path: Path) -> tuple[np.ndarray, bool | None]:
    """A file's greys, palette indices or opacity, and whether it is binary, if it shows that."""
    with opened_image(path) as image:
        pixels, has_alpha = np.array(image), image.mode in ("LA", "RGBA")
        ours = image.info.get("Description") == OF_IDS
    if pixels.ndim == 2:
        return pixels, False if ours else None
    colours = pixels[..., :-1] if has_alpha else pixels
    grey = (colours == colours[..., :1]).all()
    if has_alpha and (opaque := pixels[..., -1] > 0).any() and not opaque.all():
        ink = colours[opaque]
        holds_ids = grey and ink[0, 0] in mask_classes(study).keys() - {0}
        if (ink == ink[0]).all() and not holds_ids:
            return WHITE * (pixels[..., -1] > pixels[..., -1].max() // 2).astype(np.uint8), True
    if not grey:
        raise InputError(f"{path} holds colours. Save class ids, as a grey or palette PNG.")
    return pixels[..., 0], None


@cache
def _holds_no_ids(study: Study, folder: Path) -> bool:
    return not any(values - {0, WHITE} for values in _values_in(study, folder))


@cache
def _ignores_pixels(study: Study) -> bool:
    every = (values for f in study.labels["masks"].values() for values in _values_in(study, f))
    return any(IGNORE in values and values - {0, WHITE} for values in every)


def _values_in(study: Study, folder: Path) -> Iterator[set[int]]:
    return (mask_values(_levels(study, path)[0]) for path in numbered(folder, {".png"}).values())


def _white_id(study: Study, path: Path) -> int:
    names = mask_classes(study)
    ids = {key(name): i for i, name in names.items()}
    if key(study.binary_masks) in ids:
        return ids[key(study.binary_masks)]
    if not study.binary_masks and len(classes := mask_tools(study)) == 1:
        return next(iter(classes))
    known = suggestion(study.binary_masks, list(names.values())[1:])
    raise InputError(
        f"{path.parent} holds black and white masks. In study.yaml, list their class in tools, and "
        f"name it as 'binary_masks: <class>'. {known} If white is 'not annotated', write "
        "'binary_masks: no'."
    )
