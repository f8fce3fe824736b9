"""Which file holds each video's labels of one kind."""

from collections.abc import Sequence
from pathlib import Path

from sparsesurg.errors import InputError, noting
from sparsesurg.study.filenames import VideoNames, distinct
from sparsesurg.study.layout import LABELS, PAPERWORK, SPELLINGS, TIMED, Layout, ending, stem
from sparsesurg.study.listing import split_columns
from sparsesurg.study.sheets import CLOCKS, MOMENTS, handover, is_sheet, split_sheet
from sparsesurg.study.tables import OTHER_TABLES, TABLES, Table, key, read_tabs, read_text
from sparsesurg.study.video import IMAGES, Video, visible

ANNOTATIONS = TABLES | OTHER_TABLES | {".json", ".xml", ".eaf", ".boris", ".npy", ".npz", ".srt"}
CURES = {
    **dict.fromkeys(TIMED, "Save it as <video>.csv or <video>.xlsx."),
    **dict.fromkeys(("regions", "captions"), "Save it as <video>.json."),
    "masks": "Save masks as masks/<video>/<frame>.png.",
}


def label_entries(layout: Layout, folder: str, names: VideoNames) -> list[Path]:
    """The entries of a label folder that can be read, and its sheet at the study's root."""
    entries = [layout.files[folder]] if folder in layout.files else []
    if entries and folder in layout.folders and _lists_classes(entries[0]):
        layout.pass_over(entries.pop())
    originals = set(distinct(paths := visible(layout.folder(folder))))
    for path in paths:
        if PAPERWORK.fullmatch(path.name) or not (path in originals or names.exactly(path.name)):
            continue
        if ending(path) in LABELS[folder] and path.is_dir() == (folder == "masks"):
            entries.append(path)
        elif folder == "masks":  # where labelling tools leave their lists of classes
            layout.pass_over(path, CURES[folder] if ending(path) in IMAGES | {".npy"} else "")
        else:
            labels = ending(path) in ANNOTATIONS or (path.is_dir() and visible(path))
            layout.pass_over(path, CURES[folder] if labels else "")
    return entries


def is_shared(path: Path, folder: str, names: VideoNames) -> bool:
    """Whether an entry is one sheet for all the cases."""
    if folder not in TIMED or names.exactly(stem(path)):
        return False
    if SPELLINGS.get(key(stem(path))) == folder:
        return True
    try:
        names.find(stem(path))
    except ValueError:
        return is_sheet(path, folder)
    return False


def find_labels(
    layout: Layout, folder: str, videos: Sequence[Video]
) -> tuple[dict[Video, Path], dict[Video, Table]]:
    """Each video's entry, and its rows in a sheet for all cases. Faults go to the layout."""
    by_name = {video.name: video for video in videos}
    names, files, shared = VideoNames(by_name), dict[Video, Path](), dict[Video, Table]()
    for path in label_entries(layout, folder, names):
        with noting(layout.problems):
            if is_shared(path, folder, names):
                for name, rows in split_sheet(path, folder, by_name).items():
                    _check_split(rows, by_name[name])
                    _check_once(shared.setdefault(by_name[name], rows).path, path)
                continue
            try:
                video = by_name[names.find(stem(path))]
            except ValueError as error:
                raise InputError(f"{path} {error}") from error
            _check_once(files.setdefault(video, path), path)
    for video in files.keys() & shared.keys():
        with noting(layout.problems):
            path, rows = files[video], shared[video]
            if ending(path) == ".xlsx" or handover(rows) not in read_text(path):
                raise InputError(
                    f"{path} and line {rows.lines[0]} of {rows.path} both label '{video.name}', or "
                    "those rows have changed since an editor took them over. Remove one of the two."
                )
    return {video: rows.path for video, rows in shared.items()} | files, shared


def _lists_classes(path: Path) -> bool:
    """Whether a table has no times at all, as a data set's list of its phases doesn't."""
    try:
        read_tabs(path, *MOMENTS, ("video",), synonyms=CLOCKS)
    except InputError:
        return True
    return False


def _check_once(first: Path, path: Path) -> None:
    if first != path:
        raise InputError(f"{first} and {path.name} label the same video. Remove one.")


def _check_split(rows: Table, video: Video) -> None:
    for column in set(split_columns(rows)) - {"phase", "step", "tool", "notes", "comment"}:
        if video.split == "train":
            raise rows.fault(
                0, f"'{rows.header[column]}' is not read. Give the split in videos.csv."
            )
