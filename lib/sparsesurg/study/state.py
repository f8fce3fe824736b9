"""state/<study>: where people's decisions about a study are kept, apart from any run's output.

Two studies may have folders of one name. So a state folder's study.json says whose it is, by
digests of the study's place and videos: it is found again after a move, and names no patient.
"""

import hashlib
import json
from pathlib import Path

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
    videos = {_digest(video.name.encode()): _content(video) for video in study.videos}
    own = {"format": FORMAT, "place": _digest(bytes(study.root)), "videos": videos}
    folders = [states / name]
    while folders[-1].exists():
        folders.append(states / f"{name}-{len(folders) + 1}")
    owners = {folder: _owner(folder) for folder in folders[:-1]}
    fitting = [folder for folder, owner in owners.items() if owner and _same_study(owner, own)]
    fitting += [folder for folder in folders[:1] if not owners.get(folder) and _free(folder, study)]
    folder = (fitting or folders[-1:])[0]
    if (owners.get(folder) or {}).get("videos") != videos:
        save(folder / OWNER, json.dumps(own, indent=1) + "\n")
    return folder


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


def _same_study(owner: dict, own: dict) -> bool:
    """It is in the same place, or it has videos in common and no name means another video."""
    shared = owner["videos"].keys() & own["videos"].keys()
    alike = all(owner["videos"][name] == own["videos"][name] for name in shared)
    return owner["place"] == own["place"] or (bool(shared) and alike)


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


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
