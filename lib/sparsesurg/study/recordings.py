"""The recordings at some paths, as people keep them outside a study."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sparsesurg.errors import InputError
from sparsesurg.study.filenames import distinct
from sparsesurg.study.folder import lone_study, open_study
from sparsesurg.study.layout import NOT_VIDEO, SPELLINGS, ending
from sparsesurg.study.tables import key
from sparsesurg.study.video import IMAGES, Video, visible

PART = re.compile(r"(.*(?:\b|[_\d]))(?:part|pt|segment|seg|chunk|chapter)[ _.-]*\d+", re.I)
FEWEST_FRAMES = 10  # fewer pictures, beside other recordings, are somebody's screenshots


def recordings(paths: Sequence[Path], fps: float | None) -> list[Video]:
    """A file is one recording, as is a folder of images or of parts. Others hold several."""
    videos: dict[str, Video] = {}
    for path in (Path(os.path.normpath(path.expanduser().absolute())) for path in paths):
        for video in _inside(path, fps) or lone_study(path, fps).videos:
            twin = videos.setdefault(key(video.name), video)
            if twin.path != video.path:
                raise InputError(
                    f"{twin.path} and {video.path} have the same name. Rename one, or predict them "
                    "apart. The parts of one recording are named part1, part2 and so on."
                )
    return list(videos.values())


def _inside(folder: Path, fps: float | None) -> list[Video]:
    entries = distinct(visible(folder))
    folders = [path for path in entries if path.is_dir() and not _is_out(path)]
    files = [path for path in entries if path.is_file() and ending(path) not in NOT_VIDEO]
    images = [path for path in entries if ending(path) in IMAGES and re.search(r"\d", path.stem)]
    roles = {SPELLINGS.get(key(path.name)) for path in folders} - {None}
    if _are_parts(files):
        return lone_study(folder, fps).videos
    if "videos" in roles or (files and (roles or not folders)):  # a study, with its videos.csv
        return [lone_study(v.path, fps or v.fps).videos[0] for v in open_study(folder).videos]
    if len(images) >= FEWEST_FRAMES and not files:
        return lone_study(folder, fps).videos
    videos = [lone_study(path, fps).videos[0] for path in files]
    videos += [video for path in folders for video in _inside(path, fps)]
    return lone_study(folder, fps).videos if images and not videos else videos


def _is_out(folder: Path) -> bool:
    return (folder / "run.json").is_file()


def _are_parts(files: Sequence[Path]) -> bool:
    """Whether they are all named as the numbered parts of one thing."""
    matches = [PART.fullmatch(path.stem) for path in files]
    return all(matches) and len({match[1].casefold() for match in matches if match}) == 1
