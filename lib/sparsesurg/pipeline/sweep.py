"""Ablations and seeds: many runs of the same notebooks, gathered into one table."""

from itertools import product
from pathlib import Path

import pandas as pd
import yaml

from sparsesurg.errors import InputError
from sparsesurg.files import atomic
from sparsesurg.metrics.scoreboard import headline, read_scores
from sparsesurg.pipeline.cache import content_key, digest
from sparsesurg.pipeline.runner import execute, resolve
from sparsesurg.pipeline.settings import locate
from sparsesurg.study.tables import read_text


def sweep(plan: Path, study: Path, out: Path, profile: str, seeds: int) -> pd.DataFrame:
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
    tables = []
    for (notebook, name, seed, given), settings in zip(runs, checked, strict=True):
        folder = out / notebook / name / f"seed{seed}"
        stamp = digest(settings, inputs, content_key([locate("notebooks", notebook, ".py")]))
        if not (folder / "done").is_file() or (folder / "done").read_text() != stamp:
            print(f"{notebook}, {name}, seed {seed}", flush=True)
            (folder / "done").unlink(missing_ok=True)
            execute(notebook, profile, None, given | {"out": folder})
            with atomic(folder / "done") as partial:
                partial.write_text(stamp)
        tables.append(read_scores(folder).assign(notebook=notebook, ablation=name))
    pd.concat(tables).to_csv(out / "scores.csv", index=False)
    names = ["notebook", "ablation", "task", "metric", "method"]
    values = (
        pd.concat(map(headline, tables)).astype({"value": float}).groupby(names, sort=False).value
    )
    summary = values.agg(["mean", "std", "count"]).round(3)
    summary.to_csv(out / "summary.csv")
    return summary
