"""Rounds of correction, in state/<study>/rounds/. A round's folder is written once, and kept."""

import json
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from shlex import join
from urllib.parse import quote

import numpy as np
from PIL import Image

from sparsesurg.errors import InputError
from sparsesurg.files import save
from sparsesurg.study.coco import Coco, outlines
from sparsesurg.study.folder import Study
from sparsesurg.study.masks import mask_files, png
from sparsesurg.study.runlength import to_brush
from sparsesurg.study.tables import read_text
from sparsesurg.study.video import Video
from sparsesurg.views import gate

FORMAT = 1
MANIFEST = "round.json"
PRIVATE = f"# Patients' frames, and models made from them, stay out of git.\n*\n!/*/\n!{MANIFEST}\n"
Asked = tuple[Video, list[int]]  # a clip's video and frames


def image_name(video: Video, frame: int) -> str:
    """What a frame is called in other programs."""
    return f"{video.name}_{frame:06}.jpg"


def clip_name(video: Video, frames: Sequence[int]) -> str:
    """What a clip is called: its first image, without the ending."""
    return image_name(video, frames[0]).removesuffix(".jpg")


@dataclass(frozen=True)
class Round:
    """The clips that a person was asked to correct at once."""

    number: int
    folder: Path
    clips: list[Asked]

    def waiting(self, study: Study) -> list[tuple[Video, int]]:
        """The frames that nobody has reviewed. A reviewed one has a mask, even if that is empty."""
        done = {video: mask_files(study, video) for video, _ in self.clips}
        return [(video, n) for video, frames in self.clips for n in frames if n not in done[video]]

    def predicted(self, video: Video, frame: int) -> Path:
        """The mask that the person is given to start from."""
        return (self.folder / "predicted" / image_name(video, frame)).with_suffix(".png")


def read_rounds(study: Study, state: Path) -> list[Round]:
    """The rounds so far, in order."""
    videos, rounds = {video.name: video for video in study.videos}, []
    for path in sorted(state.glob(f"rounds/round_*/{MANIFEST}")):
        try:
            stored = json.loads(read_text(path))
            if stored["format"] > FORMAT:
                raise InputError(f"{path} is from a newer sparsesurg. Upgrade to read it.")
            clips = [(videos[clip["video"]], clip["frames"]) for clip in stored["clips"]]
            if not all(np.isin(frames, video.frames).all() for video, frames in clips):
                raise ValueError("a video lacks some of its frames")
            rounds.append(Round(stored["round"], path.parent, clips))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path} doesn't fit the study in {study.root} ({error}). Restore the file or the "
                "video; if the rounds are another study's, set `state` to a folder of this one's."
            ) from error
    return sorted(rounds, key=lambda stored: stored.number)


def private_folder(state: Path) -> Path:
    """state/rounds, of which git takes only the manifests."""
    if not (state / "rounds" / ".gitignore").is_file():
        save(state / "rounds" / ".gitignore", PRIVATE)
    return state / "rounds"


def open_round(
    study: Study,
    state: Path,
    number: int,
    clips: Sequence[Asked],
    masks: Iterable[np.ndarray],
    tools: Mapping[int, str],
) -> Round:
    """Export the clips' frames with their predicted masks, which come in the same order.

    A frame that the gate withholds is not exported, but the editor still offers it.
    """
    folder = private_folder(state) / f"round_{number:02}"
    draft = Round(number, folder.with_name(f".{uuid.uuid4().hex}.partial"), list(clips))
    try:
        (draft.folder / "images").mkdir(parents=True)
        coco, tasks = Coco(tools.values()), []
        for (video, frame, picture), mask in zip(_pictures(study, clips), masks, strict=True):
            save(draft.predicted(video, frame), png(mask))
            if picture is None:
                continue
            name = image_name(video, frame)
            Image.fromarray(picture).save(draft.folder / "images" / name, quality=95)
            coco.add_outlines(name, mask.shape, outlines(mask, tools))
            tasks.append(_task(f"{folder.name}/images/{name}", mask, tools))
        save(draft.folder / "coco.json", coco.text())
        save(draft.folder / "label_studio.json", json.dumps(tasks))
        save(draft.folder / "label_studio.xml", _interface(tools))
        listed = [{"video": video.name, "frames": frames} for video, frames in clips]
        save(
            draft.folder / MANIFEST,
            json.dumps({"format": FORMAT, "round": number, "clips": listed}),
        )
        if folder.exists():
            raise InputError(f"{folder} is there already, and is never replaced. Move it away.")
        draft.folder.rename(folder)
    finally:
        shutil.rmtree(draft.folder, ignore_errors=True)
    return Round(number, folder, list(clips))


def instructions(study: Study, state: Path, current: Round) -> str:
    """What to do next, as Markdown."""
    total = sum(len(frames) for _, frames in current.clips)
    editor = join(["sparsesurg", "annotate", str(study.root), "--set", f"state={state}"])
    places = join([str(study.root), "--state", str(state)])
    return (
        f"Round {current.number} waits for {len(current.waiting(study))} of its {total} frames. "
        f"Correct them with `{editor}`, or in the `annotate` notebook with that `study` and "
        "`state`. Or load the images and predictions in "
        f"`{current.folder}` into CVAT, Encord or Label Studio, and bring the export back with "
        f"`sparsesurg import coco EXPORT {places} --reviewed all` (or `cvat`, `encord`, "
        "`label-studio`). Then run this again, with `partial=true` to leave frames unreviewed."
    )


def _pictures(
    study: Study, clips: Sequence[Asked]
) -> Iterator[tuple[Video, int, np.ndarray | None]]:
    for video, frames in clips:
        pictures = dict(gate.pictures(study, video, frames))
        yield from ((video, frame, pictures.get(frame)) for frame in frames)


def _task(path: str, mask: np.ndarray, tools: Mapping[int, str]) -> dict:
    results = [
        {
            "id": f"tool{label}",
            "type": "brushlabels",
            "from_name": "tools",
            "to_name": "image",
            "original_height": mask.shape[0],
            "original_width": mask.shape[1],
            "image_rotation": 0,
            "value": {"format": "rle", "rle": to_brush(mask == label), "brushlabels": [name]},
        }
        for label, name in tools.items()
        if (mask == label).any()
    ]
    data = {"image": f"/data/local-files/?d={quote(path)}", "name": Path(path).name}
    return {"data": data, "predictions": [{"model_version": "sparsesurg", "result": results}]}


def _interface(tools: Mapping[int, str]) -> str:
    labels = "".join(f'    <Label value="{escape(name)}"/>\n' for name in tools.values())
    return (
        '<View>\n  <Image name="image" value="$image" zoom="true"/>\n'
        f'  <BrushLabels name="tools" toName="image">\n{labels}  </BrushLabels>\n</View>\n'
    )
