"""`sparsesurg score`."""

import json
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sparsesurg.errors import InputError, noting, refuse
from sparsesurg.evaluation.paired import compare, patient_differences
from sparsesurg.evaluation.submissions import Results, Submission, score_masks, score_timelines
from sparsesurg.files import csv_text, save
from sparsesurg.metrics.scores import FEWEST_PATIENTS
from sparsesurg.pipeline.outputs import claim, whereabouts, writing
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.pipeline.wording import BASELINES, counted, listed
from sparsesurg.progress import progress
from sparsesurg.study.folder import Study
from sparsesurg.study.labels import classifier, timeline
from sparsesurg.study.masks import mask_files
from sparsesurg.study.scoring import open_labels, prediction_files
from sparsesurg.study.state import study_name
from sparsesurg.study.video import Video
from sparsesurg.views.score_tables import SHOWN, difference_table, score_tables
from sparsesurg.views.typeset import latex, markdown


def main(options: Namespace) -> None:
    """Score one or two folders of predictions, beside a baseline, and print the tables."""
    started = time.perf_counter()
    given = [path for path in (options.predictions, options.against) if path]
    folders = [_predictions_in(path.expanduser().absolute(), options.task) for path in given]
    study = open_labels(options.study, folders[0])
    submissions = [
        Submission(name, folder, *prediction_files(folder, study.videos))
        for name, folder in zip(_names(folders), folders, strict=True)
    ]
    task = options.task or _evident_task(study, submissions[0])
    if any(Path(options.out).expanduser().resolve().is_relative_to(f.resolve()) for f in folders):
        raise InputError(f"{options.out} is among the predictions. Choose another out.")
    board = Scoreboard(0)
    videos, results = _score(board, study, task, submissions, options)
    synthetic = "synthetic " if study.procedure.startswith("synthetic") else ""
    data = f"the {synthetic}study '{study_name(study)}'"
    about = _about(task, videos, data, submissions[0], options.background)
    tables = score_tables(board.table(), about)
    files = {"scores.csv": board.table().drop(columns="timing"), "per_video.csv": board.per_video()}
    if options.against:
        pair = {submission.name: results[submission.name] for submission in submissions}
        files["differences.csv"] = differences = compare(pair, SHOWN)
        first, second = pair.values()
        by_patient = {m: patient_differences(first, second, m) for m in differences.metric}
        files["per_patient_differences.csv"] = pd.DataFrame(by_patient).round(6).reset_index()
        tables.append(difference_table(differences, list(pair)))
    out = claim("score", vars(options))
    with writing(out, "score") as (staging, record):
        for name, table in files.items():
            save(staging / name, csv_text(table))
        save(staging / "table.md", markdown(tables))
        save(staging / "table.tex", latex(tables))
        record |= {
            "data": data,
            "settings": json.loads(json.dumps(vars(options) | {"task": task}, default=str)),
            "seconds": round(time.perf_counter() - started, 3),
        }
    print(markdown(tables), f"{record['note']} {whereabouts(out)}".strip(), sep="\n")


def _score(
    board: Scoreboard, study: Study, task: str, submissions: list[Submission], options: Namespace
) -> tuple[list[Video], Results]:
    if task == "mask":
        if options.background:
            raise InputError("--background is for timelines. Masks always leave out id 0.")
        labelled = [video for video in study.having("masks") if mask_files(study, video)]
        videos = _chosen(labelled, task, submissions, options.split)
        return videos, score_masks(board, study, videos, submissions)
    try:
        background = classifier(study, task)(options.background) if options.background else None
    except ValueError as error:
        raise InputError(f"--background '{options.background}' {error}") from error
    labelled = study.having(f"{task}s")
    predicted = [video for submission in submissions for video in submission.files]
    if all(video.whole for video in predicted):  # a program for whole operations skips excerpts
        labelled = [video for video in labelled if video.whole] or labelled
    truth = {v: timeline(study, v, task, v.frames) for v in progress(labelled, "labels")}
    truth = {video: labels for video, labels in truth.items() if labels.max() >= 0}
    videos = _chosen(list(truth), task, submissions, options.split)
    return videos, score_timelines(board, study, task, truth, videos, submissions, background)


def _chosen(
    labelled: list[Video], task: str, submissions: Sequence[Submission], split: str | None
) -> list[Video]:
    """The labels choose the videos: leaving out a hard one must not raise the score."""
    split = split or ("test" if any(video.split == "test" for video in labelled) else "all")
    if not (videos := [video for video in labelled if split in (video.split, "all")]):
        which = "video" if split == "all" else f"{split} video"
        raise InputError(f"No {which} of the study has labels in {task}s/, so none can be scored.")
    problems = []
    for submission in submissions:
        if missing := [video.name for video in videos if video not in submission.files]:
            problems.append(
                f"{submission.folder} has no predictions for {listed(missing, 40)}. Add them, or "
                f"choose other videos than --split {split}, by the split column of videos.csv."
            )
            problems += [f"{path} is named after no video." for path in submission.strays[:10]]
        for path in (submission.files[video] for video in videos if video in submission.files):
            if path.is_dir() != (task == "mask"):
                wanted = "<video>/<frame>.png" if task == "mask" else "<video>.csv"
                raise InputError(f"{path} holds no {task}s, which are given as {wanted}.")
    refuse(problems)
    return videos


def _predictions_in(folder: Path, task: str | None) -> Path:
    """The folder itself or, in the OUT of a run or of `predict`, the predictions of `ours`."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the predictions.")
    for name in [task] if task else ["phase", "step", "mask"]:
        if (folder / "predictions" / name / "ours").is_dir():
            return folder / "predictions" / name / "ours"
    return folder


def _names(folders: Sequence[Path]) -> list[str]:
    """As much of the end of each path as tells it from the other, and from the baselines."""
    for depth in range(1, max(len(folder.parts) for folder in folders) + 1):
        names = ["/".join(folder.parts[-depth:]) for folder in folders]
        if len(set(names) - set(BASELINES)) == len(folders):
            return names
    return [folders[0].name, f"{folders[0].name} again"]


def _evident_task(study: Study, submission: Submission) -> str:
    """Masks come in folders. A table is of whichever task has all of its classes."""
    if not submission.files:
        raise InputError(
            f"{submission.folder} holds no <video>.csv, and no <video>/<frame>.png, for any of "
            f"{listed([video.name for video in study.videos])}."
        )
    video, path = next(iter(submission.files.items()))
    if path.is_dir():
        return "mask"
    tasks, problems = [], list[str]()
    for task in [task for task in ("phase", "step") if study.having(f"{task}s")] or ["phase"]:
        with noting(problems):
            submission.timeline(study, video, task)
            tasks.append(task)
    refuse([] if tasks else problems)
    if len(tasks) > 1:
        raise InputError(f"{path} could hold phases or steps. Say which with --task.")
    return tasks[0]


def _about(
    task: str, videos: Sequence[Video], data: str, submission: Submission, background: str
) -> str:
    """The first table's caption: what was scored, and how."""
    patients = len({video.patient for video in videos})
    splits = " and ".join(dict.fromkeys(video.split for video in videos))
    noun = "whole video" if all(video.whole for video in videos) else "video"
    sentences = [
        f"of the {task}s in {counted(len(videos), noun)} of {counted(patients, 'patient')} "
        f"({splits}) in {data}, averaged over {'frames' if task == 'mask' else 'videos'}."
    ]
    if patients < FEWEST_PATIENTS:
        sentences.append(f"An interval needs at least {FEWEST_PATIENTS} patients.")
    else:
        sentences.append("In brackets, 95% intervals over patients.")
    others = [video.name for video in submission.files if video not in videos]
    if others := others + [path.name for path in submission.strays]:
        sentences.append(f"Predicted, but unlabelled or in another split: {listed(others, 5)}.")
    if task != "mask" and any(video.clock == "frame" for video in videos):
        sentences.append(
            "videos.csv gives no fps, so the relaxed scores take a frame for a second."
        )
    if background:
        sentences.append(f"The segment scores leave out {background}.")
    return " ".join(sentences)
