"""What an importer wants to add to a study. Nothing is written until all of it is known to fit."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from sparsesurg.annotation.journal import Journal
from sparsesurg.errors import InputError
from sparsesurg.files import atomic, csv_text
from sparsesurg.study.exports import change_list
from sparsesurg.study.folder import listing, read_settings, split_of
from sparsesurg.study.tables import key, read_table
from sparsesurg.study.video import CONTAINERS, visible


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
        if not (root / "videos").is_dir() and any(p.suffix in CONTAINERS for p in visible(root)):
            raise InputError(f"Move the videos in {root} into {root / 'videos'} first.")
        settings, (table, moved) = self._settings(root), self._table(root)
        new = {root / place: self.files[place] for place in self._missing(root)}
        for path, content in new.items():
            with atomic(path) as partial:
                if isinstance(content, Path):
                    partial.symlink_to(content.resolve())
                else:
                    partial.write_bytes(content)
        if settings != read_settings(root / "study.yaml"):
            _rewrite(
                root / "study.yaml", yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
            )
        _rewrite(root / "videos.csv", csv_text(table))
        note = f" {moved} of them keep the split that their patient already had." * bool(moved)
        return f"{len(self.videos)} videos are in {root}; {len(new)} files are new.{note}"

    def _missing(self, root: Path) -> list[str]:
        """The places that are still empty. Those that aren't must hold the same already."""
        taken = {(p.parent, p.name if p.is_dir() else p.stem): p for p in root.glob("*/*")}
        missing = []
        for place, content in self.files.items():
            path, entry = root / place, root.joinpath(*Path(place).parts[:2])
            other = taken.get((entry.parent, entry.stem if entry == path else entry.name), entry)
            if other != entry or (os.path.lexists(path) and not _holds(path, content)):
                clash = path if other == entry else other
                raise InputError(f"{clash} is there already, and differs. Nothing was imported.")
            missing += [place] * (not os.path.lexists(path))
        return missing

    def _settings(self, root: Path) -> dict[str, Any]:
        """The study's names, then any new ones. Ids must mean the same in both."""
        merged = read_settings(root / "study.yaml")
        for name, ours in self.settings.items():
            theirs = merged.get(name) or type(ours)()
            if isinstance(ours, str):
                merged[name] = theirs or ours
            elif isinstance(ours, list) and isinstance(theirs, list):
                merged[name] = theirs + [one for one in ours if key(one) not in map(key, theirs)]
            elif (
                isinstance(ours, dict)
                and isinstance(theirs, dict)
                and all(key(str(theirs.get(str(i), one))) == key(one) for i, one in ours.items())
            ):
                merged[name] = {str(i): one for i, one in ours.items()} | theirs
            else:
                raise InputError(f"'{name}' in {root / 'study.yaml'} clashes with this data set's.")
        return merged

    def _table(self, root: Path) -> tuple[pd.DataFrame, int]:
        """videos.csv, in which a patient who is there already keeps their split."""
        rows: dict[str, dict[str, Any]] = {}
        if (path := listing(root)) and path.name != "videos.csv":
            raise InputError(f"Save {path} as videos.csv, so that it can be extended.")
        if path:
            old = read_table(path, ("video",))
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
    """The files or folders with such a name, at any depth."""
    found = (path for path in source.rglob(pattern) if "__MACOSX" not in path.parts)
    return sorted(path for path in found if not path.name.startswith("."))


def video_files(source: Path) -> dict[str, Path]:
    """Every video file under a folder, by its name without the ending."""
    return {p.stem: p for p in find(source, "*.???") if p.suffix.lower() in CONTAINERS}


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
