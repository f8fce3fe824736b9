"""What an importer wants to add to a study. Nothing is written until all of it is known to fit."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sparsesurg.annotation.journal import Journal
from sparsesurg.errors import InputError
from sparsesurg.files import atomic, csv_text
from sparsesurg.study.description import extended, read_settings, vocabulary
from sparsesurg.study.editing import pin_mask_ids
from sparsesurg.study.exports import change_list
from sparsesurg.study.filenames import copies
from sparsesurg.study.folder import open_study
from sparsesurg.study.layout import Layout, survey
from sparsesurg.study.listing import read_listing, split_of
from sparsesurg.study.masks import mask_classes
from sparsesurg.study.tables import key
from sparsesurg.study.video import CONTAINERS


@dataclass
class Draft:
    """Files by their place in the study: content, or the path of a file to link to."""

    settings: dict[str, Any]  # for study.yaml
    videos: dict[str, dict[str, Any]] = field(default_factory=dict)  # rows of videos.csv
    files: dict[str, bytes | Path] = field(default_factory=dict)

    def add_video(self, name: str, pictures: Path | Mapping[int, Path | bytes], **row: Any) -> None:
        """A video file, or images by frame: files to link to, or the content of JPEGs."""
        self.videos[name] = {"video": name, "patient": name, "whole": True, "split": "train"} | row
        if isinstance(pictures, Path):
            self.files[f"videos/{name}{pictures.suffix.lower()}"] = pictures
            return
        for frame, image in pictures.items():
            ending = image.suffix.lower() if isinstance(image, Path) else ".jpg"
            self.files[f"videos/{name}/{frame}{ending}"] = image

    def add_labels(
        self,
        folder: str,
        name: str,
        rows: Mapping[int, Any],
        step: int = 1,
        columns: Sequence[str] = (),
        clock: str = "frame",
    ) -> None:
        """Labels by frame or by second, each of which holds for `step`. By default, one column."""
        columns = columns or [folder.removesuffix("s")]
        every = {at + step: [""] * len(columns) for at in rows}
        every |= {at: np.ravel(cells).astype(str).tolist() for at, cells in rows.items()}
        if every:
            table = change_list(
                np.sort(list(every)), np.array([every[at] for at in sorted(every)]), columns
            )
            self.files[f"{folder}/{name}.csv"] = csv_text(
                table.rename(columns={"frame": clock})
            ).encode()

    def write(self, root: Path) -> str:
        """Add it all to a study, new or not, and say what was done. No file is ever replaced."""
        if not self.videos:
            raise InputError("No video was found there. See the layouts in docs/importing.md.")
        layout = survey(root, []) if root.is_dir() else Layout(root, [])
        if layout.videos and "videos" not in layout.folders:
            raise InputError(f"Move the videos in {root} into {root / 'videos'} first.")
        study = open_study(root) if layout.videos and "masks" in layout.folders else None
        self._additions(layout, mask_classes(study) if study else {})
        (table, moved), new = self._table(layout), self._missing(layout)
        if study:
            pin_mask_ids(study)
        for path, content in new.items():
            with atomic(path) as partial:
                if isinstance(content, Path):
                    partial.symlink_to(content.resolve())
                else:
                    partial.write_bytes(content)
        description = layout.file("study.yaml")
        if additions := self._additions(layout, {}):
            _rewrite(description, extended(description, additions))
        _rewrite(layout.file("videos.csv"), csv_text(table))
        if any(place.startswith("masks/") for place in self.files):
            pin_mask_ids(open_study(root))
        note = f" {moved} of them keep the split that their patient already had." if moved else ""
        return f"{len(self.videos)} videos are in {root}; {len(new)} files are new.{note}"

    def _missing(self, layout: Layout) -> dict[Path, bytes | Path]:
        """The files whose places are still empty. Those that aren't must hold the same already."""
        root = layout.root
        taken = {(p.parent, p.name if p.is_dir() else p.stem): p for p in root.glob("*/*")}
        missing = {}
        for place, content in self.files.items():
            first, *rest = Path(place).parts
            path, entry = (layout.folder(first).joinpath(*names) for names in (rest, rest[:1]))
            other = taken.get((entry.parent, entry.stem if entry == path else entry.name), entry)
            if other != entry or (os.path.lexists(path) and not _holds(path, content)):
                clash = path if other == entry else other
                raise InputError(f"{clash} is there already, and differs. Nothing was imported.")
            if not os.path.lexists(path):
                missing[path] = content
        return missing

    def _additions(self, layout: Layout, drawn_ids: dict[int, str]) -> dict[str, Any]:
        """The entries and names that study.yaml lacks. Ids must mean the same in both."""
        path = layout.file("study.yaml")
        settings, additions = read_settings(path), dict[str, Any]()
        for name, ours in self.settings.items():
            if isinstance(ours, str):
                additions[name] = "" if settings.get(name) else ours
                continue
            theirs = vocabulary(path, name, settings)
            if name == "mask_classes":
                theirs |= drawn_ids
            spelt = set(map(key, theirs.values()))
            if isinstance(ours, list):
                additions[name] = [label for label in ours if key(label) not in spelt]
                clash = additions[name] and max(theirs, default=-1) >= 0
            else:
                additions[name] = {i: label for i, label in ours.items() if i not in theirs}
                clash = any(key(theirs.get(i, label)) != key(label) for i, label in ours.items())
                clash = clash or any(key(label) in spelt for label in additions[name].values())
            if clash:
                raise InputError(f"'{name}' in {path} clashes with this data set's.")
        return {name: new for name, new in additions.items() if new}

    def _table(self, layout: Layout) -> tuple[pd.DataFrame, int]:
        """videos.csv, in which a patient who is there already keeps their split."""
        rows: dict[str, dict[str, Any]] = {}
        if (path := layout.files.get("videos")) and path.suffix.lower() != ".csv":
            raise InputError(f"Save {path} as videos.csv, so that it can be extended.")
        if path:
            old = read_listing(path)
            old.optional("split", split_of, "")
            rows = {key(row["video"]): {name: row[name] for name in old.header} for row in old.rows}
        splits = {
            key(r.get("patient") or r["video"]): split_of(r.get("split") or "train")
            for r in rows.values()
        }
        moved = 0
        for name, row in self.videos.items():
            split = splits.get(key(row["patient"]), row["split"])
            moved += split != row["split"]
            rows.setdefault(key(name), row | {"split": split})
        return pd.DataFrame(list(rows.values()), dtype=object), moved


def find(source: Path, pattern: str) -> list[Path]:
    """The files or folders with such a name, at any depth, without a file manager's copies."""
    paths = [path for path in source.rglob(pattern) if "__MACOSX" not in path.parts]
    spare = copies(paths)
    return sorted(path for path in paths if not path.name.startswith(".") and path not in spare)


def video_files(source: Path) -> dict[str, Path]:
    """Every video file under a folder, by its name without the ending."""
    return {p.stem: p for p in find(source, "*.*") if p.suffix.lower() in CONTAINERS}


def known(names: Iterable[str], cell: str) -> str:
    """The name that a cell spells."""
    for name in names:
        if key(name) == key(cell):
            return name
    raise ValueError("is not one of this data set's names")


def _holds(path: Path, content: bytes | Path) -> bool:
    if isinstance(content, Path):
        return path.resolve() == content.resolve()
    return path.is_file() and path.read_bytes() == content


def _rewrite(path: Path, text: str) -> None:
    Journal().write({path: text.encode()})  # which keeps the earlier file, comments and all
