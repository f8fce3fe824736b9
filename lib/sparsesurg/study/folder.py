"""The study folder: which videos there are, what the classes are called, where the labels lie."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sparsesurg.errors import InputError, noting, refuse, suggestion
from sparsesurg.study.description import VOCABULARIES, name_list, read_settings, switch, vocabulary
from sparsesurg.study.labelfiles import find_labels
from sparsesurg.study.layout import LABELS, Layout, survey
from sparsesurg.study.listing import check_unread, describe
from sparsesurg.study.tables import Table, key
from sparsesurg.study.video import IMAGES, Video, numbered, parts


@dataclass(frozen=True, eq=False)
class Study:
    """Everything that a notebook knows about its data. It never writes."""

    root: Path
    videos: list[Video]
    declared: dict[str, dict[int, str]]  # study.yaml's class names, by id
    procedure: str
    out_of_body: tuple[str, ...]  # the phases and steps that study.yaml names as such
    labels: dict[str, dict[Video, Path]]  # by label folder; several videos may share a sheet
    layout: Layout
    detect_out_of_body: bool = True  # false shows every frame that no label withholds
    binary_masks: str = ""  # the class that is white in black and white masks
    sheets: dict[str, dict[Video, Table]] = field(default_factory=dict)  # rows in shared sheets

    def having(self, *folders: str) -> list[Video]:
        """The videos with labels in any of these folders."""
        return [v for v in self.videos if any(v in self.labels[folder] for folder in folders)]

    def folder(self, name: str) -> Path:
        """Where a label folder is, however it is spelt, or where it would be."""
        return self.layout.folder(name)

    def refreshed(self, folder: str) -> Study:
        """This study, having looked again at a label folder that a person is working on."""
        layout = Layout(self.root, [], self.layout.folders, self.layout.files)
        self.labels[folder], self.sheets[folder] = find_labels(layout, folder, self.videos)
        refuse(layout.problems)
        return self


def open_study(folder: str | Path, problems: list[str] | None = None) -> Study:
    """Read a study's layout. Its faults are refused all at once, or else added to `problems`."""
    layout = survey(folder, [] if problems is None else problems)
    if not layout.videos:
        refuse(layout.problems)
        raise InputError(
            f"{layout.root} holds no video. Put video files in {layout.folder('videos')}."
        )
    study = assemble(layout, [Video(name, path, name) for name, path in layout.videos.items()])
    if problems is None:
        refuse(layout.problems)
    return study


def assemble(layout: Layout, videos: Sequence[Video]) -> Study:
    """The study of these videos. Its faults are added to the layout's."""
    path, problems = layout.file("study.yaml"), layout.problems
    settings, outside, detect = {}, tuple[str, ...](), True
    with noting(problems):
        if "videos" in layout.files:
            videos = describe(videos, layout.files["videos"], problems)
        check_unread(layout, videos)
    with noting(problems):
        settings = read_settings(path)
        outside = name_list(path, "out_of_body", settings)
        detect = switch(path, "detect_out_of_body", settings)
    declared: dict[str, dict[int, str]] = {name: {} for name in VOCABULARIES}
    for name in VOCABULARIES:
        with noting(problems):
            declared[name] = vocabulary(path, name, settings)
    labels = {name: find_labels(layout, name, videos) for name in LABELS}
    return Study(
        layout.root,
        list(videos),
        declared,
        settings.get("procedure") or "surgical operation",
        outside,
        {name: paths for name, (paths, _) in labels.items()},
        layout,
        detect,
        settings.get("binary_masks", ""),
        {name: sheet for name, (_, sheet) in labels.items()},
    )


def lone_study(video: str | Path, fps: float | None = None) -> Study:
    """One recording without labels, wherever it lies."""
    path = Path(video).expanduser().absolute()
    if not (path.is_file() or parts(path) or numbered(path, IMAGES)):
        raise InputError(f"There is no video, and no folder of numbered images, at {path}.")
    name = path.name if path.is_dir() else path.stem
    names: dict[str, dict[int, str]] = {kind: {} for kind in VOCABULARIES}
    labels: dict[str, dict[Video, Path]] = {folder: {} for folder in LABELS}
    return Study(
        path.parent, [Video(name, path, name, fps)], names, "", (), labels, Layout(path.parent, [])
    )


def groups(study: Study, column: str) -> dict[str, list[Video]]:
    """The videos by their value in a column of videos.csv, such as the centre."""
    known = {name for video in study.videos for name in video.columns}
    if column and key(column) not in known:
        raise InputError(
            f"videos.csv has no column '{column}'. {suggestion(column, sorted(known))}"
        )
    spelt: dict[str, str] = {}
    members: dict[str, list[Video]] = {}
    for video in study.videos if column else ():
        value = video.columns.get(key(column)) or "unknown"
        members.setdefault(f"{column}={spelt.setdefault(key(value), value)}", []).append(video)
    return members
