"""Ablations and seeds: many runs of the same notebooks, gathered into one table."""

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
from sparsesurg.pipeline.scoreboard import headline, read_scores
from sparsesurg.pipeline.settings import locate
from sparsesurg.study.tables import read_text


def sweep(
    plan: Path, study: Path, out: Path, profile: str, seeds: int, cluster: Cluster | None = None
) -> pd.DataFrame:
    """Run a plan's `notebook: {ablation: settings}` for each seed, and sum up the headline scores.

    A run is repeated only if its settings, its notebook, `lib` or the study have changed.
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
    code = sorted(Path(__file__).parents[1].rglob("*.py"))
    inputs = content_key([*code, *sorted(path for path in study.rglob("*") if path.is_file())])
    waiting, folders = [], []
    for (notebook, name, seed, given), settings in zip(runs, checked, strict=True):
        folders.append(folder := out / notebook / name / f"seed{seed}")
        stamp = digest(settings, inputs, content_key([locate("notebooks", notebook, ".py")]))
        if not (folder / "done").is_file() or (folder / "done").read_text() != stamp:
            waiting.append((settings, partial(_run, notebook, profile, given, folder, stamp)))
    cluster = cluster or Cluster()
    cluster.encode([settings for settings, _ in waiting])
    cluster.do([task for _, task in waiting])
    tables = [
        read_scores(folder).assign(notebook=notebook, ablation=name)
        for folder, (notebook, name, *_) in zip(folders, runs, strict=True)
    ]
    scores = pd.concat(tables)
    save(out / "scores.csv", csv_text(scores))
    for notebook, own in scores[scores["class"] == ""].groupby("notebook"):
        rows = ["task", "variant", "ablation", "method"]
        wide = own.astype({"value": float}).pivot_table("value", rows, "metric", sort=False)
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
