"""What is worth saying about a study that has no fault: what goes unread, and what looks odd."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from sparsesurg.study import labels, tooltables
from sparsesurg.study.filenames import copies
from sparsesurg.study.folder import Study
from sparsesurg.study.masks import doubtful_white, mask_classes, tool_ids
from sparsesurg.study.sheets import TASKS
from sparsesurg.study.spans import SHORTFALL, read_spans
from sparsesurg.study.video import Video, parts, visible

DENSE = 2**18  # bytes of a table with a row for every frame, whose reach has been checked


def remarks(study: Study) -> list[str]:
    """Sentences for the user, about a study that has been checked."""
    folders = [study.root, study.folder("videos"), *(video.path for video in study.videos)]
    read = {path for video in study.videos for path in video.files}
    spare = [path for folder in folders for path in copies(visible(folder)) if path not in read]
    unlisted = [video.name for video in study.videos if not video.columns]
    if all(video.split == "train" for video in study.videos):
        unlisted = []
    concerned = {
        "Not read": (str(path.relative_to(study.root)) for path in study.layout.unread),
        "Not read, as copies": (str(path.relative_to(study.root)) for path in spare),
        "Trained on, as videos.csv doesn't list them": unlisted,
        "Labelled only in the first tenth; check their times and fps": _early(study),
        "Columns of the tool tables that are taken for notes": _notes(study),
        "Masks whose white counts as not annotated; see binary_masks in study.yaml": (
            video.name
            for video, path in study.labels["masks"].items()
            if doubtful_white(study, path)
        ),
        "Videos whose parts skip a number": (v.name for v in study.videos if _skips_a_part(v)),
        "Edited, so their own files replace their rows of the sheet": _taken_over(study),
        "Mask ids that depend on the order of the tools; add them to mask_classes": _implied(study),
    }
    lists = {title: list(dict.fromkeys(names)) for title, names in concerned.items()}
    return [f"{title}: {_some(names)}." for title, names in lists.items() if names]


def _some(names: list[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _skips_a_part(video: Video) -> bool:
    numbers = [re.findall(r"\d+", path.stem)[-1:] for path in parts(video.path)]
    steps = [int(b[0]) - int(a[0]) for a, b in pairwise(numbers) if a and b]
    return any(1 < step < 10 for step in steps)  # larger steps are times of day


def _early(study: Study) -> Iterator[str]:
    for folder, task in TASKS.items():
        for video in study.having(folder):
            if study.labels[folder][video].stat().st_size > DENSE:
                continue
            table = labels.label_table(study, video, folder)
            if table and len(table.rows) > 1 and video.whole and video.times[-1] > SHORTFALL:
                spans = read_spans(table, video, task)
                reach = spans.starts if spans.ends is None else spans.ends
                if reach.max(initial=0) < video.times[-1] / 10:
                    yield f"{video.name} ({folder})"


def _notes(study: Study) -> Iterator[str]:
    declared = study.declared["tools"].values()
    for video in study.having("tools"):
        table = labels.label_table(study, video, "tools")
        if table and not tooltables.lists_uses(table, declared):
            read = tooltables.tool_columns(table, declared).keys() | tooltables.NOT_TOOLS
            notes = (column for column in table.header if column not in read)
            yield from (table.header[c] for c in notes if tooltables.is_prose(table, c))


def _taken_over(study: Study) -> Iterator[str]:
    for folder, shared in study.sheets.items():
        for video, rows in shared.items():
            if study.labels[folder][video] != rows.path:
                yield f"{video.name} ({folder})"


def _implied(study: Study) -> Iterable[str]:
    if not study.labels["masks"] or not study.declared["mask_classes"].keys().isdisjoint(
        tool_ids(study)
    ):
        return ()
    return (f"{i}: {mask_classes(study)[i]}" for i in tool_ids(study))
