"""`sparsesurg predict`. OUT gathers one model's predictions, however many commands bring them."""

import csv
import io
import json
import os
import shutil
import time
from argparse import Namespace
from collections.abc import Sequence
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory

import sparsesurg
from sparsesurg.errors import InputError, noting, refuse
from sparsesurg.features.cache import content_key, digest
from sparsesurg.files import save
from sparsesurg.inference.result import Result
from sparsesurg.pipeline.cases import TABLES, Case, write_cases
from sparsesurg.pipeline.outputs import MODEL, claim, finished_record, whereabouts, writing
from sparsesurg.pipeline.staging import protect, stage
from sparsesurg.progress import progress
from sparsesurg.study.recordings import recordings
from sparsesurg.study.tables import key, read_text
from sparsesurg.study.video import Video


def main(options: Namespace) -> None:
    """Apply a model to each recording, and write what a run would write for `ours`.

    A recording that can't be read is reported at the end, and costs the others nothing.
    """
    started, videos = time.perf_counter(), recordings(options.videos, options.fps)
    out = Path(options.out).expanduser().resolve()
    for video in videos:
        if out.is_relative_to(video.path.resolve()):
            raise InputError(f"{out} is inside the video {video.path}. Choose another out.")
    model = sparsesurg.load(options.model, options.device, options.encoder)
    source = options.model.expanduser()
    reader = digest(content_key([source if source.is_file() else source / MODEL]), options.live)
    manner = {name: getattr(options, name) for name in ("live", "thorough", "every_frame")}
    done, cases, problems = list[Video](), list[Case](), list[str]()
    with writing(claim("predict", {"out": out}), "predict") as (staging, record):
        earlier = finished_record(out)
        same_reader = earlier.get("reader") == reader
        gathered = earlier["videos"] if same_reader else []
        stage(out, resume=same_reader)
        for video in progress(videos, "videos", hidden=len(videos) == 1):
            with noting(problems):
                result = model.predict(video.path, video.fps, **manner)
                _add_result(staging, result)
                done.append(video)
                if result.timelines:
                    cases.append(result.case)
        if not done:
            refuse(problems)
        if cases:
            _add_cases(staging, cases)
        names = [video.name for video in done]
        if not same_reader or not set(map(key, gathered)).isdisjoint(map(key, names)):
            protect(out)  # recorders reuse names, so this may be another patient's
        gathered = list(dict.fromkeys([*gathered, *names]))
        timing = "live" if options.live else "offline"
        note = f"Read {timing} by the {model.saved.notebook} model in {options.model}."
        closely = any(manner.values())
        skimmed = [case.video.name for case in cases if not closely and model.skims(case.video)]
        record |= {
            "note": " ".join([note, *_cautions(done, cases, skimmed)]),
            "remarks": problems,
            "model": model.saved.notebook,
            "reader": reader,
            "videos": gathered,
            "data": f"{len(gathered)} new recording{'s' if len(gathered) > 1 else ''}",
            "settings": json.loads(json.dumps(vars(options), default=str)),
            "seconds": round(time.perf_counter() - started, 3),
        }
    print(record["note"], whereabouts(out), sep="\n")
    if problems:
        refuse([*problems, f"The other recordings were predicted: {len(done)} of {len(videos)}."])


def _add_result(staging: Path, result: Result) -> None:
    """All of a recording's files or, if it turns out to be damaged on the way, none."""
    with TemporaryDirectory(prefix=".", dir=staging) as folder:
        result.save(folder)
        for masks in staging.glob(f"predictions/*/ours/{escape(result.video.name)}/"):
            shutil.rmtree(masks)
        for entry in Path(folder).iterdir():
            shutil.copytree(
                entry, staging / entry.name, copy_function=os.replace, dirs_exist_ok=True
            )


def _add_cases(staging: Path, cases: Sequence[Case]) -> None:
    """Write the tables of these cases, after the rows that they hold of other cases."""
    earlier = {name: _rows(staging / name) for name in TABLES}
    write_cases(staging, cases)
    for name in TABLES:
        header, *rows = _rows(staging / name)
        replaced = {row[0] for row in rows}
        if earlier[name][:1] == [header]:  # else a person reshaped it, and it is moved aside
            others = [row for row in earlier[name][1:] if row and row[0] not in replaced]
            csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
                [header, *others, *rows]
            )
            save(staging / name, text.getvalue())


def _rows(path: Path) -> list[list[str]]:
    return list(csv.reader(io.StringIO(read_text(path)))) if path.is_file() else []


def _cautions(videos: Sequence[Video], cases: Sequence[Case], skimmed: list[str]) -> list[str]:
    concerned = {
        "Unlike what it learned from, so don't trust them": [
            case.video.name for case in cases if case.unfamiliar
        ],
        "Without --fps, their times and durations count frames, not seconds": [
            video.name for video in videos if video.clock == "frame"
        ],
        "Skimmed, so a segment of a few seconds may be missed without --thorough": skimmed,
    }
    return [f"{caution}: {', '.join(names)}." for caution, names in concerned.items() if names]
