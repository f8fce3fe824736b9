"""Ablations and seeds: many runs of the same notebooks, gathered into one table."""

import os
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd
import yaml

from sparsesurg.commands.cluster import Cluster
from sparsesurg.commands.runner import execute, resolve
from sparsesurg.errors import InputError
from sparsesurg.features.cache import content_key, digest
from sparsesurg.files import csv_text, save
from sparsesurg.pipeline.outputs import MODEL, is_run_of, read_record, writing
from sparsesurg.pipeline.scoreboard import headline, read_scores
from sparsesurg.pipeline.settings import locate
from sparsesurg.study.tables import read_text


def sweep(
    plan: Path, study: Path, out: Path, profile: str, seeds: int, cluster: Cluster | None = None
) -> pd.DataFrame:
    """Run a plan's `notebook: {ablation: settings}` for each seed, and sum up the headline scores.

    A run is repeated only if its settings, notebook or inputs, or `lib`, have changed.
    """
    try:
        runs = [
            (notebook, str(name), seed, {**(settings or {}), "study": study, "seed": seed})
            for notebook, ablations in yaml.safe_load(read_text(plan)).items()
            for (name, settings), seed in product(ablations.items(), range(seeds))
        ]
    except (OSError, yaml.YAMLError, AttributeError, TypeError) as error:
        raise InputError(
            f"{plan} should map notebooks to ablations to settings: {error}"
        ) from error
    if not runs:
        raise InputError("There is nothing to run: give an ablation, and at least one seed.")
    checked = [resolve(notebook, profile, None, given) for notebook, _, _, given in runs]
    is_run_of("experiments", out)
    code = sorted(Path(__file__).parents[1].rglob("*.py"))
    files = sorted(
        Path(d, name) for d, _, names in os.walk(study, followlinks=True) for name in names
    )
    files = [path for path in files if path.is_file()]
    inputs = content_key([*code, *files]), [path.relative_to(study) for path in files]
    waiting, folders = [], []
    for (notebook, name, seed, given), settings in zip(runs, checked, strict=True):
        folders.append(folder := out / notebook / name / f"seed{seed}")
        sources = [locate("notebooks", notebook, ".py"), *_earlier_models(settings)]
        stamp = digest(settings, inputs, content_key(sources))
        if not (folder / "done").is_file() or (folder / "done").read_text() != stamp:
            waiting.append((settings, partial(_run, notebook, profile, given, folder, stamp)))
    cluster = cluster or Cluster()
    cluster.encode([settings for settings, _ in waiting])
    cluster.do([task for _, task in waiting])
    for folder in folders:
        if (record := read_record(folder)) and record["status"] != "finished":
            print(f"{folder}: {record['status']}. {record['note']}")
    tables = [
        read_scores(folder).assign(notebook=notebook, ablation=name)
        for folder, (notebook, name, *_) in zip(folders, runs, strict=True)
    ]
    with writing(out, "experiments") as (staging, _):
        return _write_tables(staging, tables)


def _earlier_models(settings: dict) -> list[Path]:
    given = [Path(settings.get(name) or "") for name in ("checkpoint", "start_from")]
    paths = [path.expanduser() for path in given if path.name]
    return [file for path in paths for file in (path, path / MODEL) if file.is_file()]


def _write_tables(out: Path, tables: list[pd.DataFrame]) -> pd.DataFrame:
    scores = pd.concat(tables)
    save(out / "scores.csv", csv_text(scores))
    for notebook, overall in scores[scores["class"] == ""].groupby("notebook"):
        rows = ["task", "variant", "ablation", "method"]
        wide = overall.astype({"value": float}).pivot_table("value", rows, "metric", sort=False)
        save(out / f"{notebook}.csv", csv_text(wide.round(3).reset_index()))
    names = ["notebook", "ablation", "task", "metric", "method"]
    values = (
        pd.concat(map(headline, tables)).astype({"value": float}).groupby(names, sort=False).value
    )
    summary = values.agg(["mean", "std", "count"]).round(3)
    save(out / "summary.csv", csv_text(summary.reset_index()))
    return summary


def _run(notebook: str, profile: str, given: dict, folder: Path, stamp: str) -> None:
    done = folder / "done"
    if not done.is_file() or done.read_text() != stamp:  # a requeued job may have got this far
        print(f"{notebook}, {folder.parent.name}, {folder.name}", flush=True)
        done.unlink(missing_ok=True)
        execute(notebook, profile, None, given | {"out": folder})
        save(done, stamp)
