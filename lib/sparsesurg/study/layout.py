"""Which of a study's files is what. Each is read, refused, or at least named as unread."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from sparsesurg.errors import InputError, noting
from sparsesurg.study.filenames import distinct
from sparsesurg.study.tables import OTHER_TABLES, TABLES, key
from sparsesurg.study.vectors import ARRAYS
from sparsesurg.study.video import CONTAINERS, IMAGES, numbered, parts, visible

TIMED = ("phases", "steps", "timestamps", "tools", "out_of_body")  # these may also be one sheet
LABELS = {  # each label folder, and the endings of its entries ("" is a folder)
    **dict.fromkeys(TIMED, frozenset(TABLES)),
    **dict.fromkeys(("regions", "captions"), frozenset({".json"})),
    "masks": frozenset({""}),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
SPELLINGS = {
    spelling: name
    for name in (*LABELS, "videos", "study")
    for spelling in (key(name), key(name).removesuffix("s"))
}
SPELLINGS |= dict.fromkeys(("outofthebody", "outofpatient", "outside", "oob"), "out_of_body")
SPELLINGS["clicks"] = "timestamps"
YAML = {".yaml", ".yml"}
SIDECARS = {  # what recorders, players and people keep beside videos
    *(".json", ".xml", ".xmp", ".thm", ".lrv", ".lrf", ".log", ".db", ".ini", ".inf", ".idx"),
    *(".cpi", ".bdm", ".mpl", ".ifo", ".bup", ".moi", ".srt", ".vtt", ".eaf", ".boris", ".lnk"),
    *(".wav", ".mp3", ".m4a", ".aac", ".md", ".pdf", ".doc", ".docx", ".rtf", ".pptx", ".html"),
    *(".py", ".ipynb", ".sh", ".bak", ".tmp", ".md5", ".sha256", ".dvc", ".lock", ".zip", ""),
}
NOT_VIDEO = TABLES | OTHER_TABLES | IMAGES | YAML | SIDECARS
PAPERWORK = re.compile(r"(readme|licen[cs]e|citation)\b.*|.*\.dvc", re.I)


@dataclass
class Layout:
    """A study's files, by their role."""

    root: Path
    problems: list[str]
    folders: dict[str, Path] = field(default_factory=dict)  # of videos, and of each kind of label
    files: dict[str, Path] = field(default_factory=dict)  # "study", "videos", and labels' sheets
    videos: dict[str, Path] = field(default_factory=dict)  # by name
    unread: list[Path] = field(default_factory=list)

    def folder(self, name: str) -> Path:
        """Where a folder is, however it is spelt, or where it would be."""
        return self.folders.get(name, self.root / name)

    def file(self, name: str) -> Path:
        """Where study.yaml or videos.csv is, however it is spelt, or where it would be."""
        return self.files.get(Path(name).stem, self.root / name)

    def pass_over(self, path: Path, cure: str = "") -> None:
        """Refuse a file that has a cure and no readable twin. Note any other as unread."""
        if cure and not (ending(path) in OTHER_TABLES and _has_twin(path)):
            self.problems.append(f"{path} is not read. {cure}")
        elif not PAPERWORK.fullmatch(path.name):
            self.unread.append(path)


def survey(folder: str | Path, problems: list[str]) -> Layout:
    """Sort a study's entries, and write down those that can't be placed."""
    if not (root := Path(folder).expanduser().resolve()).is_dir():
        raise InputError(f"There is no study folder at {root}.")
    layout = Layout(root, problems)
    others = [path for path in distinct(visible(root)) if not _place(layout, path)]
    if "videos" not in layout.folders:
        _find_videos(layout, others)
        return layout
    _find_videos(layout, distinct(visible(layout.folders["videos"])))
    for path in others:
        if ending(path) in CONTAINERS:
            layout.pass_over(path, f"Move it into {layout.folders['videos']}, or out of the study.")
        else:
            layout.pass_over(path, _cure(layout, path))
    return layout


def ending(path: Path) -> str:
    """A file's ending in lower case. A folder has none."""
    return "" if path.is_dir() else path.suffix.lower()


def stem(path: Path) -> str:
    """A name without its ending, nor a second one that Windows hid, as in study.yaml.txt."""
    if path.is_dir():
        return path.name
    inner = Path(path.stem)
    return inner.stem if inner.suffix.lower() in TABLES | YAML else path.stem


def _place(layout: Layout, path: Path) -> bool:
    """Give an entry of the root its role, if it has one."""
    role = SPELLINGS.get(key(stem(path)), "")
    if path.is_dir():
        fits = role in (*LABELS, "videos")
    elif role == "study":
        fits = ending(path) in YAML or not YAML.isdisjoint(map(str.lower, path.suffixes))
    else:
        fits = role in (*TIMED, "videos") and ending(path) in TABLES
    places = layout.folders if path.is_dir() else layout.files
    if fits and places.setdefault(role, path) != path:
        layout.problems.append(f"{places[role]} and {path.name} serve one purpose. Remove one.")
    return fits


def _cure(layout: Layout, path: Path) -> str:
    """What to do with an entry that has no role, but seems meant to have one."""
    name = key(stem(path))
    if path.is_dir() and name in SPLITS:
        return "Put all videos in videos/, and give their split in videos.csv."
    if ending(path) in (".dvc", ".md", ".zip", ".bak", ".py", ".ipynb", ".pdf"):
        return ""
    for role in (SPELLINGS[near] for near in get_close_matches(name, SPELLINGS, 1, cutoff=0.8)):
        filled = layout.folders if path.is_dir() else layout.files
        if role in filled or (role in LABELS and role in layout.folders and name not in SPELLINGS):
            return ""  # an old version, or a spare
        if ending(path) in OTHER_TABLES:
            return f"Save it as {role}.xlsx or {role}.csv."
        usual = {"study": "study.yaml", "videos": "videos.csv"}.get(role, f"{role}.csv")
        if path.is_dir() or role in LABELS.keys() - TIMED:
            usual = f"{role}/"
        return f"A study takes it as {usual}. Rename it, or move it out of the study."
    return ""


def _has_twin(path: Path) -> bool:
    return any(stem(p) == stem(path) and ending(p) in TABLES for p in visible(path.parent))


def _find_videos(layout: Layout, entries: list[Path]) -> None:
    known = {stem(path) for path in entries if ending(path) in CONTAINERS | ARRAYS}
    paths: dict[str, Path] = {}
    for path in entries:
        with noting(layout.problems):
            if not _is_video(layout, path, known):
                continue
            name = path.name if path.is_dir() else path.stem
            if (twin := paths.setdefault(key(name), path)) != path:
                raise InputError(f"{twin} and {path.name} have the same name. Rename one.")
            layout.videos[name] = path


def _is_video(layout: Layout, path: Path, known: set[str]) -> bool:
    """Whether an entry is a video. `known` are the names of those that plainly are."""
    nested = path.parent != layout.root
    if path.is_dir():
        return _is_video_folder(layout, path, known, nested)
    if ending(path) in CONTAINERS | ARRAYS:
        return True
    if ending(path) not in NOT_VIDEO and known.isdisjoint({path.stem, Path(path.stem).stem}):
        return True  # FFmpeg will say
    if not nested:
        layout.pass_over(path, _cure(layout, path))
    elif key(stem(path)) in SPELLINGS and ending(path) in TABLES | OTHER_TABLES | YAML:
        layout.pass_over(path, f"Move it into {layout.root}.")
    else:
        layout.pass_over(path)
    return False


def _is_video_folder(layout: Layout, folder: Path, known: set[str], nested: bool) -> bool:
    if key(folder.name) in SPLITS:
        raise InputError(f"{folder} is not read. {_cure(layout, folder)}")
    pieces = parts(folder)
    if (folder / "run.json").is_file():  # a run's OUT
        pieces = []
    elif twins := [piece for piece in pieces if piece.stem in known]:
        raise InputError(f"{twins[0]} is named like a video beside its folder. Remove one.")
    elif pieces or (
        (nested or (_holds_frames(folder) and not _cure(layout, folder)))
        and numbered(folder, IMAGES)
    ):
        read = CONTAINERS if pieces else IMAGES
        for path in (path for path in visible(folder) if path.suffix.lower() not in read):
            stray = (pieces and ending(path) not in NOT_VIDEO) or parts(path)
            layout.pass_over(path, "Keep only one video's parts or frames there." if stray else "")
        return True
    if nested:
        raise InputError(f"{folder} holds no video, and no images named like 250.jpg.")
    layout.pass_over(folder, _cure(layout, folder))
    return False


def _holds_frames(folder: Path) -> bool:
    """Beside plain videos, a few pictures are somebody's screenshots."""
    images = [path for path in visible(folder) if path.suffix.lower() in IMAGES]
    return len(images) >= 10 and all(re.search(r"\d", p.stem) for p in images)
