"""Class masks: PNG files of class ids, named by frame."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sparsesurg.errors import InputError
from sparsesurg.metrics.masks import IGNORE
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import class_names
from sparsesurg.study.tables import key
from sparsesurg.study.video import Video, numbered, opened_image


def mask_classes(study: Study) -> dict[int, str]:
    """Names by mask id. 0 is the background, and an unlisted tool takes the next free id."""
    names = {0: "Background"} | study.declared["mask_classes"]
    for tool in class_names(study, "tool"):
        if key(tool) not in map(key, names.values()):
            names[max(names) + 1] = tool
    if max(names) >= IGNORE:
        raise InputError(f"{study.root / 'study.yaml'}: mask ids must stay below {IGNORE}.")
    return names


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


def mask_path(study: Study, video: Video, frame: int) -> Path:
    """Where a frame's mask is, or would be."""
    folder = study.labels["masks"].get(video, study.root / "masks" / video.name)
    return mask_files(study, video).get(frame, folder / f"{frame}.png")


def png(ids: np.ndarray) -> bytes:
    """Class ids as a grey PNG file."""
    return cv2.imencode(".png", ids.astype(np.uint8))[1].tobytes()


def read_mask(study: Study, video: Video, path: Path) -> np.ndarray:
    """Class ids at the frame's size, from a grey, palette or grey-in-RGB file."""
    with opened_image(path) as image:
        ids = np.array(image.getchannel(0) if image.mode == "LA" else image)
    if ids.ndim == 3:
        if (ids[..., :3] != ids[..., :1]).any():
            raise InputError(f"{path} holds colours. Save class ids, as a grey or palette PNG.")
        ids = ids[..., 0]
    changes = np.append(ids[:, 0], ids[:, 1:][ids[:, 1:] != ids[:, :-1]])  # far fewer than pixels
    if unknown := set(np.unique(changes).astype(int).tolist()) - {IGNORE, *mask_classes(study)}:
        raise InputError(f"{path} holds id {min(unknown)}. Add it to mask_classes in study.yaml.")
    height, width = video.size
    if abs(ids.shape[0] * width / (ids.shape[1] * height) - 1) > 0.02:
        raise InputError(
            f"{path} is {ids.shape[1]}×{ids.shape[0]}, a different shape from its "
            f"{width}×{height} frame. Save the mask over the whole frame."
        )
    mask = Image.fromarray(ids.astype(np.uint8))
    return np.array(mask.resize((width, height), Image.Resampling.NEAREST))
