"""cluster_names.yaml. The one in state/ keeps every name; the one in OUT is a form to fill in."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sparsesurg.errors import InputError
from sparsesurg.files import save
from sparsesurg.study.tables import key, read_text

FORMAT = 1
FILE = "cluster_names.yaml"


@dataclass(frozen=True)
class Entry:
    """A cluster's name, which may be empty."""

    task: str
    cluster: int
    out_of: int  # K; 0 if it is not known
    name: str
    examples: dict[str, list[int]]  # frame numbers by video
    saved_as: str | None = field(default=None, compare=False)  # the name that a run wrote in OUT

    def same_cluster(self, other: Entry) -> bool:
        """Whether both were shown by the same frames, at the same K."""
        return (self.task, self.out_of, self.examples) == (other.task, other.out_of, other.examples)


def spelt(names: Mapping[int, str], count: int) -> list[str]:
    """Each cluster's name, or else its number.

    >>> spelt({1: "Clipping"}, 2)
    ['cluster 0', 'Clipping']
    """
    return [names.get(cluster, f"cluster {cluster}") for cluster in range(count)]


def read_names(folder: Path) -> list[Entry]:
    """The entries of a folder's file, if it has one."""
    return _read(folder)[0]


def names_by_number(out: Path, task: str) -> dict[int, str]:
    """The names in a run's OUT, which hold for any video that its model labels."""
    return {e.cluster: e.name for e in read_names(out) if e.task == task and e.name}


def write_names(folder: Path, entries: Sequence[Entry]) -> None:
    """Replace the file in a study's state folder."""
    _write(folder, [asdict(entry) | {"saved_as": None} for entry in entries])


def write_form(out: Path, entries: Sequence[Entry], state: Path) -> None:
    """The file in OUT. It notes each name twice, so that one which is typed over can be told."""
    _write(out, [asdict(entry) | {"saved_as": entry.name} for entry in entries], state=state.name)


def save_typed_names(out: Path, state: Path) -> None:
    """Take the names that were typed into OUT since its run into the study's state folder."""
    (form, owner), saved = _read(out), read_names(state)
    if owner not in ("", state.name):  # OUT was last used for another study
        return
    for entry in [entry for entry in form if _is_typed(entry, saved)]:
        saved = [*(other for other in saved if not _replaces(entry, other)), entry]
        write_names(state, saved)


def _is_typed(entry: Entry, saved: Sequence[Entry]) -> bool:
    if entry.saved_as is not None:
        return entry.name != entry.saved_as
    known = (entry.name == other.name or entry.same_cluster(other) for other in saved if other.name)
    return bool(entry.name) and not any(known)


def _replaces(typed: Entry, other: Entry) -> bool:
    renamed = (other.task, other.out_of, other.name) == (typed.task, typed.out_of, typed.saved_as)
    return typed.same_cluster(other) or (renamed and other.cluster == typed.cluster)


def _read(folder: Path) -> tuple[list[Entry], str]:
    """The entries, and the name of the state folder that a form belongs to."""
    path = folder / FILE
    if not path.is_file() or not path.stat().st_size:  # a skipped run leaves it empty
        return [], ""
    try:
        file = yaml.load(read_text(path), yaml.BaseLoader)
        if int(file["format"]) > FORMAT:
            raise InputError(f"{path} is from a newer sparsesurg. Upgrade to read it.")
        return [_entry(fields) for fields in file["clusters"]], file.get("state", "")
    except (yaml.YAMLError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} can't be read ({type(error).__name__}: {error}). Change only the names, and "
            "put one with a colon or a # in double quotes."
        ) from error


def _entry(fields: Mapping[str, Any]) -> Entry:
    return Entry(
        key(fields["task"]),
        int(fields["cluster"]),
        int(fields.get("out_of", 0)),
        " ".join(fields["name"].split()),
        {video: list(map(int, frames)) for video, frames in fields["examples"].items()},
        fields.get("saved_as"),
    )


def _write(folder: Path, rows: Sequence[Mapping[str, Any]], **header: str) -> None:
    clusters = [{name: value for name, value in row.items() if value is not None} for row in rows]
    file = {"format": FORMAT, **header, "clusters": clusters}
    text = yaml.safe_dump(file, allow_unicode=True, sort_keys=False, default_flow_style=None)
    save(folder / FILE, text)
