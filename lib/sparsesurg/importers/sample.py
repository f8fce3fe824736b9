"""The Cholec sample, built from four public copies at fixed commits."""

import base64
import io
import json
import subprocess
import zlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from sparsesurg.errors import InputError
from sparsesurg.importers import cholec
from sparsesurg.importers.draft import Draft, find, known
from sparsesurg.study.filenames import frame_number
from sparsesurg.study.masks import IGNORE
from sparsesurg.study.tables import count, read_table, read_text
from sparsesurg.study.video import IMAGES, numbered, opened_image

OPERATIONS, EXCERPTS, TESTED = (1, 2, 4, 5), (68, 70, 73, 74, 75), (12, 20, 26, 35, 68, 70)
CLIPPED = (1, 12, 17, 18, 20, 24, 26, 28, 35, 43, 52)
RENAMED = {"black background": "Background", "l-hook electrocautery": "Hook"}
LICENCE = (
    "These cholecystectomies were recorded by CAMMA, University of Strasbourg. They are under "
    "CC BY-NC-SA 4.0: non-commercial use only, with credit, and shared alike."
)


@dataclass(frozen=True)
class Source:
    """A repository, and the files that are taken from it."""

    credit: str
    repository: str
    commit: str
    patterns: tuple[str, ...]
    megabytes: int  # an estimate


SOURCES = [
    Source(
        "Cholec80 frames and phases. Twinanda et al., EndoNet, IEEE TMI 2017",
        "ypcmadeline/Video-Phase-Recognition-by-ResNet50-LSTM",
        "c0cff5ebc9d2e710342c626177eac0f1881d1ade",
        ("/datas/annotation/", *(f"/datas/{number}/" for number in OPERATIONS)),
        20,
    ),
    Source(
        "Cholec80 tool presence. The same authors",
        "bwright000/TF-Cholec80",
        "d63318f4f6d38ec26725face12b4ac29ad409a24",
        ("/mphy0043_cw/results/timing_labels.npz",),
        10,
    ),
    Source(
        "CholecSeg8k. Hong et al., arXiv:2012.12453; sampled by DatasetNinja",
        "DucAnhValentinoNguyen/VL-Foundation-with-Surgeon-Level-Intellect",
        "b9e51d5da5b64b43afbed71562af589ff40fc952",
        tuple(f"/task2/ds/*/video{number:02}_*" for number in CLIPPED),
        320,
    ),
    Source(
        "CholecT50 challenge validation set. Nwoye et al., Rendezvous, MedIA 2022",
        "keellylu/cholect50-val",
        "a26ced68e8a51fa32c970ad733bc6aa01f04b1c6",
        ("/cholect50-challenge-val/",),
        320,
    ),
]


def notice(base: str) -> str:
    """The licence, the credits and the size."""
    lines = [f"- {s.credit}\n  {base}/{s.repository}, about {s.megabytes} MB" for s in SOURCES]
    total = sum(source.megabytes for source in SOURCES)
    return "\n".join([LICENCE, *lines, f"The download is about {total} MB."])


def fetch(source: Source, base: str, downloads: Path) -> Path:
    """Check out just these files of this commit. A finished download is not repeated."""
    folder = downloads / source.commit
    if not (folder / ".git" / "complete").is_file():
        folder.mkdir(parents=True, exist_ok=True)
        for command in (
            ["init", "--quiet"],
            ["config", "core.symlinks", "false"],
            ["config", "remote.origin.url", f"{base}/{source.repository}"],
            ["sparse-checkout", "set", "--no-cone", *source.patterns],
            ["fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", source.commit],
            ["checkout", "--quiet", "--force", source.commit],
        ):
            done = subprocess.run(["git", *command], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                raise InputError(
                    f"{base}/{source.repository} can't be fetched: {done.stderr.strip()}"
                )
        (folder / ".git" / "complete").touch()
    return folder


def sample(operations: Path, presence: Path, masks: Path, excerpts: Path) -> Draft:
    """The study, from the four checkouts."""
    draft = cholec.new_draft()
    with np.load(find(presence, "timing_labels.npz")[0], allow_pickle=False) as arrays:
        seen = {
            frame_number(Path(n)): arrays[n] for n in arrays.files if n.endswith("_instruments")
        }
    for number in OPERATIONS:
        name, images = f"video{number:02}", numbered(operations / "datas" / str(number), IMAGES)
        draft.add_video(name, {n: p.read_bytes() for n, p in images.items()}, **_patient(number))
        table = read_table(operations / f"datas/annotation/video_{number}.csv", ("frame", "phase"))
        frames = table.column("frame", lambda cell: frame_number(Path(cell)))
        phases = [cholec.PHASES[i] for i in table.column("phase", count)]
        draft.add_labels("phases", name, dict(zip(frames, phases, strict=True)), 100)
        in_view = {
            n: seen[number][n // 25].astype(int) for n in images if n // 25 < len(seen[number])
        }
        draft.add_labels("tools", name, in_view, 100, cholec.TOOLS)

    clips: dict[str, dict[int, Path]] = {}
    for path in (p for number in CLIPPED for p in find(masks, f"ds/ann/video{number:02}_*.json")):
        tags = {tag["name"]: tag["value"] for tag in json.loads(read_text(path))["tags"]}
        clips.setdefault(f"{path.name[:7]}_{tags['sequence']:05}", {})[frame_number(path)] = path
    for name, paths in clips.items():
        drawn = {frame: _mask(path) for frame, path in paths.items()}
        pictures = {
            n: _jpeg(p.parents[1] / "img" / p.stem, drawn[n].shape[::-1], 85)
            for n, p in paths.items()
        }
        cholec.add_masks(draft, name, pictures, drawn, _patient(int(name[5:7]))["split"])

    for path in (p for number in EXCERPTS for p in find(excerpts, f"labels/VID{number}.json")):
        images, size = numbered(path.parents[1] / "videos" / path.stem, IMAGES), (400, 224)
        split = _patient(frame_number(path))["split"]
        cholec.add_triplets(draft, path, images, split, partial(_jpeg, size=size, quality=80), size)
    return draft


def _patient(number: int) -> dict:
    return cholec.patient(number, "test" if number in TESTED else "train")


def _jpeg(path: Path, size: tuple[int, ...], quality: int) -> bytes:
    with opened_image(path) as image:
        small = image.convert("RGB").resize((size[0], size[1]), Image.Resampling.LANCZOS)
    small.save(content := io.BytesIO(), "JPEG", quality=quality)
    return content.getvalue()


def _mask(path: Path) -> np.ndarray:
    """Class ids at half size. Each object is a PNG's alpha, compressed and in base64."""
    file, classes = json.loads(read_text(path)), list(cholec.WATERSHED)
    mask = Image.new("L", (file["size"]["width"], file["size"]["height"]), IGNORE)
    for outline in file["objects"]:
        shape = Image.open(io.BytesIO(zlib.decompress(base64.b64decode(outline["bitmap"]["data"]))))
        name = known(classes, RENAMED.get(outline["classTitle"], outline["classTitle"]))
        alpha = shape.convert("RGBA").getchannel("A").point(lambda value: 255 * (value > 0))
        mask.paste(classes.index(name), tuple(outline["bitmap"]["origin"]), alpha)
    return np.array(mask.resize((mask.width // 2, mask.height // 2), Image.Resampling.NEAREST))
