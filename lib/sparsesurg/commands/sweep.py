"""Studies, ablations and seeds: many runs of the same notebooks, gathered into tables."""

import gc
import io
import os
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd

from sparsesurg.commands.cells import run_cells
from sparsesurg.commands.cluster import Cluster
from sparsesurg.commands.plan import Plan, read_plan
from sparsesurg.commands.runner import resolve
from sparsesurg.errors import InputError, suggestion
from sparsesurg.evaluation.ledger import Outcome, evidence, ledger_text, results_text
from sparsesurg.features.cache import content_key, digest
from sparsesurg.files import csv_text, save
from sparsesurg.pipeline.outputs import MODEL, claim, is_run_of, read_record, writing
from sparsesurg.pipeline.scoreboard import headline, read_scores
from sparsesurg.pipeline.settings import locate
from sparsesurg.progress import BATCH
from sparsesurg.study.folder import open_study
from sparsesurg.study.state import study_name

DONE, FAILED = "done", "failed"  # files in a trial's folder: its stamp, or what went wrong


@dataclass(frozen=True)
class Trial:
    """One seed of an ablation on a study."""

    study: str
    notebook: str
    ablation: str
    settings: dict[str, Any]
    folder: Path
    stamp: str  # a digest of its settings, notebook and inputs, and of `lib`

    @property
    def done(self) -> bool:
        """Whether its folder is up to date."""
        return (self.folder / DONE).is_file() and (self.folder / DONE).read_text() == self.stamp

    def __call__(self) -> None:
        """Run it in this process, since a new kernel can take as long as the run itself."""
        if self.done:  # a requeued job may have got this far
            return
        print(f"{self.study}, {self.notebook}, {self.ablation}, {self.folder.name}", flush=True)
        for name in (DONE, FAILED):
            (self.folder / name).unlink(missing_ok=True)
        try:
            with redirect_stdout(io.StringIO()), patch.dict(os.environ, {BATCH: "1"}):
                run_cells(self.notebook, self.settings | {"out": self.folder})
            save(self.folder / DONE, self.stamp)
        except InputError as error:  # such as missing weights, which the other trials don't need
            save(self.folder / FAILED, str(error))
        gc.collect()


def sweep(
    plan_file: Path,
    studies: Sequence[Path],
    out: Path,
    profile: str,
    seeds: int,
    cluster: Cluster | None = None,
    params: Path | None = None,
    only: Sequence[str] = (),
) -> pd.DataFrame:
    """Run what is out of date of a plan, write its tables, and sum up the headline scores.

    `only` holds patterns of notebook/ablation. The tables take in every trial that is up to date.
    """
    plan = read_plan(plan_file)
    trials = plan_trials(plan, studies, out, profile, seeds, params)
    names = ["/".join(name) for name in plan.ablations]
    for pattern in only:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f"--only {pattern} fits no ablation. {suggestion(pattern, names)}")
    is_run_of("experiments", out)
    waiting = [
        trial
        for trial in trials
        if not trial.done
        and any(fnmatchcase(f"{trial.notebook}/{trial.ablation}", each) for each in only or ["*"])
    ]
    for trial in waiting:
        claim(trial.notebook, trial.settings | {"out": trial.folder})
    cluster = cluster or Cluster()
    cluster.encode([trial.settings for trial in waiting])
    cluster.do(waiting)
    done = [trial for trial in trials if trial.done]
    faults = [
        f"{t.folder}: {(t.folder / FAILED).read_text('utf-8')}" for t in waiting if not t.done
    ]
    for trial in done:
        if (record := read_record(trial.folder)) and record["status"] != "finished":
            print(f"{trial.folder}: {record['status']}. {record['note']}")
    if done:
        with writing(out, "experiments") as (staging, _):
            summary = write_tables(staging, plan, done)
    if faults:
        raise InputError("\n".join([*faults, "Run the same command again to do what is left."]))
    return summary


def plan_trials(
    plan: Plan, studies: Sequence[Path], out: Path, profile: str, seeds: int, params: Path | None
) -> list[Trial]:
    """Every trial, with checked settings. A study's seeds come one whole round after another."""
    named = {study_name(open_study(study)): study for study in studies}
    if len(named) < len(studies):
        raise InputError("Two of the studies have the same name. Rename a folder, or run it apart.")
    code, trials = sorted(Path(__file__).parents[1].rglob("*.py")), []
    for name, study in named.items():
        walked = os.walk(study, followlinks=True)
        files = sorted(Path(folder, file) for folder, _, files in walked for file in files)
        files = [path for path in files if path.is_file()]
        inputs = content_key([*code, *files]), [path.relative_to(study) for path in files]
        for seed, ((notebook, ablation), given) in product(range(seeds), plan.ablations.items()):
            # `params` knows a study by its name, which for the phantom is not its folder's.
            settings = resolve(notebook, profile, params, given | {"study": name, "seed": seed})
            settings["study"] = str(study)
            sources = [locate("notebooks", notebook, ".py"), *_earlier_models(settings)]
            stamp = digest(settings, inputs, content_key(sources))
            folder = out / name / notebook / ablation / f"seed{seed}"
            trials.append(Trial(name, notebook, ablation, settings, folder, stamp))
    if not trials:
        raise InputError("There is nothing to run: give an ablation, and at least one seed.")
    return trials


def write_tables(out: Path, plan: Plan, trials: Sequence[Trial]) -> pd.DataFrame:
    """Every score, the plan's tables and claims, and a summary, which is also returned."""
    studies: dict[str, dict[tuple[str, str], dict[int, Outcome]]] = {}
    for trial in trials:
        seeds = studies.setdefault(trial.study, {}).setdefault((trial.notebook, trial.ablation), {})
        seeds[trial.settings["seed"]] = Outcome.read(trial.folder)
    if plan.tables:
        save(out / "results.md", results_text(plan.tables, studies))
    tested = [
        evidence(each, studies).assign(group=title, claim=words, metric=each.metric)
        for title, group in plan.claims.items()
        for words, each in group.items()
    ]
    if tested:
        save(out / "ledger.md", ledger_text(plan.claims, studies))
        save(out / "claims.csv", csv_text(_joined(tested).round(6)))

    tables = [
        read_scores(t.folder).assign(notebook=t.notebook, ablation=t.ablation, study=t.study)
        for t in trials
    ]
    scores = _joined(tables).astype({"value": float})
    save(out / "scores.csv", csv_text(scores))
    for notebook, overall in scores[scores["class"] == ""].groupby("notebook"):
        rows = ["study", "task", "variant", "ablation", "method"]
        wide = overall.pivot_table("value", rows, "metric", sort=False)
        save(out / f"{notebook}.csv", csv_text(wide.round(3).reset_index()))
    names = ["study", "notebook", "ablation", "task", "metric", "method"]
    main = _joined([headline(table) for table in tables]).astype({"value": float})
    summary = main.groupby(names, sort=False).value.agg(["mean", "std", "count"]).round(3)
    save(out / "summary.csv", csv_text(summary.reset_index()))
    return summary


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """An empty table would turn the others' numbers into objects."""
    return pd.concat([table for table in tables if len(table)] or tables)


def _earlier_models(settings: dict) -> list[Path]:
    given = [Path(settings.get(name) or "") for name in ("checkpoint", "start_from")]
    paths = [path.expanduser() for path in given if path.name]
    return [file for path in paths for file in (path, path / MODEL) if file.is_file()]
