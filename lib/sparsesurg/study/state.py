"""state/<study>: where people's decisions about a study are kept, apart from any run's output.

Two studies may have folders of one name. So a state folder's study.json says whose it is, by
digests of the study's place and videos: it is found again after a move, and names no patient.
Other videos in the same place are another study.
"""

import hashlib
import json
import os
import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from unicodedata import normalize

from sparsesurg import defaults
from sparsesurg.errors import InputError
from sparsesurg.files import save
from sparsesurg.study.folder import Study
from sparsesurg.study.video import Video

FORMAT = 1
OWNER = "study.json"


def study_name(study: Study) -> str:
    """Its folder's name."""
    return "phantom" if study.root == Path(defaults.STUDY).resolve() else study.root.name


def state_folder(study: Study, chosen: str | Path | None = None) -> Path:
    """The chosen folder, or else state/<name>, or state/<name>-2 if that is another study's."""
    if chosen:
        return Path(chosen).expanduser().absolute()
    states, name = (defaults.workspace() or Path.cwd()) / "state", study_name(study)
    if study.root == Path(defaults.STUDY).resolve():
        return states / name
    videos = {_digest(_spelling(video.name)): _content(video) for video in study.videos}
    for folder in sorted(states.glob("*/"), key=lambda folder: (folder.name != name, folder)):
        if _belongs(folder, study, videos):
            break
    else:
        numbered = (states / f"{name}-{number}" for number in count(2))
        folder = states / name
        if _owner(folder) or not _free(folder, study):
            folder = next(folder for folder in numbered if not folder.exists())
    if (_owner(folder) or {}).get("videos") != videos:
        owner = {"format": FORMAT, "place": _place(study.root), "videos": videos}
        with suppress(OSError):  # where nothing can be stored, no two studies can be confused
            save(folder / OWNER, json.dumps(owner, indent=1) + "\n")
    return folder


def _belongs(folder: Path, study: Study, videos: dict[str, str]) -> bool:
    """It knows some of the study's videos, and is from its place, or from a move or a renaming."""
    namesake = bool(
        re.fullmatch(re.escape(_spelling(study.root.name)) + rb"(-\d+)?", _spelling(folder.name))
    )
    try:
        owner = _owner(folder)
    except InputError:
        if namesake:
            raise
        return False
    if not owner or set(owner["videos"].values()).isdisjoint(videos.values()):
        return False
    former = study.root.with_name(re.sub(r"(?<=.)-\d+$", "", folder.name))
    formers = [path for path in (former, former.with_name(folder.name)) if not path.exists()]
    if owner["place"] in map(_place, [study.root, *formers]):
        return True
    shared = owner["videos"].keys() & videos.keys()
    return namesake and all(owner["videos"][name] == videos[name] for name in shared)


def _owner(folder: Path) -> dict | None:
    if not (path := folder / OWNER).is_file():
        return None
    try:
        owner = json.loads(path.read_text("utf-8"))
        newer = owner["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Restore it, or name a folder as `state`.") from error
    if newer:
        raise InputError(f"{path} is from a newer sparsesurg. Upgrade to read it.")
    return owner


def _free(folder: Path, study: Study) -> bool:
    """A folder without study.json goes to a study, unless it speaks only of other videos."""
    records = [*folder.glob("cluster_names.yaml"), *folder.glob("rounds/*/round.json")]
    mentions = [path.read_text("utf-8", "replace") for path in records]
    mentions += [path.stem for path in folder.glob("drafts/**/*") if path.is_file()]
    names = [spelt for v in study.videos for spelt in (v.name, json.dumps(v.name)[1:-1])]
    return not mentions or any(name in text for text in mentions for name in names)


def _content(video: Video) -> str:
    path = video.files[0]
    with path.open("rb") as file:
        return _digest(str(path.stat().st_size).encode() + file.read(2**20))


def _place(root: Path) -> str:
    return _digest(_spelling(str(root)))


def _spelling(name: str) -> bytes:
    """The same on every system: macOS stores an accent apart from its letter."""
    return os.fsencode(normalize("NFC", name))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
