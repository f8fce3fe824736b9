"""The study folder: which videos there are, what the classes are called, where the labels lie."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from sparsesurg.errors import InputError, noting, refuse, suggestion
from sparsesurg.study.tables import TABLES, key, number, read_table, read_text, truth
from sparsesurg.study.video import IMAGES, Video, numbered, parts, visible

ENTRIES = ("procedure", "out_of_body", "detect_out_of_body")
VOCABULARIES = ("phases", "steps", "tools", "actions", "mask_classes")
LABELS = {  # each label folder, and the endings of its entries ("" is a folder)
    **dict.fromkeys(("phases", "steps", "timestamps", "tools", "out_of_body"), TABLES),
    **dict.fromkeys(("regions", "captions"), frozenset({".json"})),
    "masks": {""},
}
NOT_VIDEO = TABLES | IMAGES | {".json", ".yaml", ".md", ".db", ".ini", ".srt", ".vtt", ".dvc"}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True, eq=False)
class Study:
    """Everything that a notebook knows about its data. It never writes."""

    root: Path
    videos: list[Video]
    declared: dict[str, dict[int, str]]  # study.yaml's class names, by id
    procedure: str
    out_of_body: str | None
    labels: dict[str, dict[Video, Path]]  # by label folder
    detect_out_of_body: bool = True  # false shows every frame that no label withholds

    def having(self, *folders: str) -> list[Video]:
        """The videos with labels in any of these folders."""
        return [v for v in self.videos if any(v in self.labels[folder] for folder in folders)]

    def refreshed(self, folder: str) -> "Study":
        """This study, having looked again at a label folder that a person is working on."""
        problems: list[str] = []
        self.labels[folder] = find_labels(self.root / folder, self.videos, problems)
        refuse(problems)
        return self


def open_study(folder: str | Path, problems: list[str] | None = None) -> Study:
    """Read a study's layout. Its faults are refused all at once, or else added to `problems`."""
    root, found = Path(folder).expanduser().resolve(), [] if problems is None else problems
    if not root.is_dir():
        raise InputError(f"There is no study folder at {root}.")
    videos, settings, names = _find_videos(root), {}, dict[str, dict[int, str]]()
    with noting(found):
        videos = _describe(videos, root, found)
    with noting(found):
        settings = read_settings(root / "study.yaml")
    for name in VOCABULARIES:
        names[name] = {}
        with noting(found):
            names[name] = _vocabulary(root / "study.yaml", name, settings)
    labels = {name: find_labels(root / name, videos.values(), found) for name in LABELS}
    refuse(found if problems is None else ())
    procedure, outside = settings.get("procedure"), settings.get("out_of_body")
    return Study(
        root,
        list(videos.values()),
        names,
        procedure or "surgical operation",
        outside or None,
        labels,
        key(str(settings.get("detect_out_of_body"))) not in ("false", "no", "off", "0"),
    )


def lone_study(video: str | Path, fps: float | None = None) -> Study:
    """One recording without labels, wherever it lies."""
    path = Path(video).expanduser().absolute()
    if not (path.is_file() or parts(path) or numbered(path, IMAGES)):
        raise InputError(f"There is no video, and no folder of numbered images, at {path}.")
    name = path.name if path.is_dir() else path.stem
    names: dict[str, dict[int, str]] = {vocabulary: {} for vocabulary in VOCABULARIES}
    labels: dict[str, dict[Video, Path]] = {folder: {} for folder in LABELS}
    return Study(path.parent, [Video(name, path, name, fps)], names, "", None, labels)


def listing(root: Path) -> Path | None:
    """videos.csv, under whichever ending it has."""
    paths = [p for p in visible(root) if key(p.stem) == "videos" and p.suffix.lower() in TABLES]
    if len(paths) > 1:
        raise InputError(f"{paths[0]} and {paths[1].name} both list the videos. Remove one.")
    return next(iter(paths), None)


def _find_videos(root: Path) -> dict[str, Video]:
    nested = (root / "videos").is_dir()
    videos: dict[str, Video] = {}
    for path in visible(root / "videos" if nested else root):
        if path.is_dir():
            if not nested:
                continue
            if not (parts(path) or numbered(path, IMAGES)):
                raise InputError(f"{path} holds no video, and no images named like 250.jpg.")
        elif path.suffix.lower() in NOT_VIDEO or not path.suffix:
            continue
        name = path.name if path.is_dir() else path.stem
        if twin := videos.get(key(name)):
            raise InputError(f"{twin.path} and {path.name} have the same name. Rename one.")
        videos[key(name)] = Video(name, path, patient=name)
    if not videos:
        raise InputError(f"{root} holds no video. Put video files in {root / 'videos'}.")
    return videos


def _describe(videos: dict[str, Video], root: Path, problems: list[str]) -> dict[str, Video]:
    """Apply videos.csv."""
    if (path := listing(root)) is None:
        return videos
    table = read_table(path, ("video",))
    for meant in {"patient", "whole", "split"} - table.header.keys():  # a slip here could leak
        for column in get_close_matches(meant, table.header, cutoff=0.75):
            raise InputError(
                f"{table.path}: rename the column '{table.header[column]}' to '{meant}'."
            )
    rows = zip(
        table.column("video", str),
        table.optional("patient", str, ""),
        table.optional("fps", number, 0.0),
        table.optional("whole", truth, True),
        table.optional("split", split_of, "train"),
        strict=True,
    )
    listed: dict[str, Video] = {}
    for row, (name, patient, fps, whole, split) in enumerate(rows):
        video = videos.get(key(name)) or videos.get(key(Path(name).stem))
        if video is None:
            known = suggestion(name, (v.name for v in videos.values()))
            problems.append(str(table.fault(row, f"there is no video '{name}'. {known}")))
            continue
        video = replace(
            video, patient=patient or video.name, fps=fps or None, whole=whole, split=split
        )
        video = replace(video, columns=table.rows[row])
        if listed.setdefault(key(video.name), video) != video:
            raise table.fault(row, f"'{name}' is listed twice, differently. Remove one row.")
    firsts: dict[str, Video] = {}
    described = {}
    for name, video in (videos | listed).items():
        first = firsts.setdefault(key(video.patient), video)
        if first.split != video.split:
            problems.append(
                f"{table.path}: patient '{video.patient}' is in both {first.split} ({first.name}) "
                f"and {video.split} ({video.name}). Give all of a patient's videos one split."
            )
        described[name] = replace(video, patient=first.patient)
    return described


def split_of(cell: str) -> str:
    """train, val or test, however it is spelt."""
    if key(cell) not in SPLITS:
        raise ValueError("should be train, val or test")
    return SPLITS[key(cell)]


def read_settings(path: Path) -> dict[str, Any]:
    """study.yaml, with every name and id a string."""
    if not path.is_file():
        return {}
    try:  # BaseLoader keeps every name a string: a phase may be called "No" or "1.10"
        settings = yaml.load(read_text(path), yaml.BaseLoader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} should hold entries such as 'phases: [Preparation, Closure]'.")
    known = {key(name): name for name in (*ENTRIES, *VOCABULARIES)}
    for name in settings:
        if key(name) not in known:
            raise InputError(f"{path}: unknown entry '{name}'. {suggestion(name, known.values())}")
    return {known[key(name)]: value for name, value in settings.items()}


def _vocabulary(path: Path, name: str, settings: dict[str, Any]) -> dict[int, str]:
    """Names by id. Only masks and mappings have ids of their own; a list's are below 0."""
    entries = settings.get(name) or []
    if isinstance(entries, list):
        first = 0 if name == "mask_classes" else -len(entries)
        names = dict(enumerate(entries, start=first))
    elif isinstance(entries, dict) and all(i.isdecimal() for i in entries):
        names = {int(i): entry for i, entry in entries.items()}
    else:
        raise InputError(f"{path}: '{name}' should be a list of names, or 'id: name' entries.")
    if not all(isinstance(entry, str) and entry for entry in names.values()):
        raise InputError(f"{path}: every entry of '{name}' should be a plain name.")
    if len({key(entry) for entry in names.values()}) < len(names):
        raise InputError(f"{path}: '{name}' has a name twice. Remove one.")
    return dict(sorted(names.items()))


def find_labels(folder: Path, among: Iterable[Video], problems: list[str]) -> dict[Video, Path]:
    """Each video's entry in one of the label folders."""
    videos = {key(video.name): video for video in among}
    found: dict[Video, Path] = {}
    for path in visible(folder):
        name, ending = (path.name, "") if path.is_dir() else (path.stem, path.suffix.lower())
        if ending not in LABELS[folder.name] or key(name) == "readme":
            continue
        if (video := videos.get(key(name))) is None:
            known = suggestion(name, (v.name for v in videos.values()))
            problems.append(f"{path} matches no video. {known}")
        elif found.setdefault(video, path) != path:
            problems.append(f"{found[video]} and {path.name} label the same video. Remove one.")
    return found


def groups(study: Study, column: str) -> dict[str, list[Video]]:
    """The videos by their value in a column of videos.csv, such as the centre."""
    known = {name for video in study.videos for name in video.columns}
    if column and key(column) not in known:
        raise InputError(
            f"videos.csv has no column '{column}'. {suggestion(column, sorted(known))}"
        )
    spelt: dict[str, str] = {}
    found: dict[str, list[Video]] = {}
    for video in study.videos if column else ():
        value = video.columns.get(key(column)) or "unknown"
        found.setdefault(f"{column}={spelt.setdefault(key(value), value)}", []).append(video)
    return found
