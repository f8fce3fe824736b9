"""The whole chain through DVC, at tiny settings, in a temporary copy of the project."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
import yaml
from imports import ROOT
from notebooks import SCORED, TINY, files, read_run
from PIL import Image

from sparsesurg.study.folder import open_study

VIDEOS = {"op01", "op02", "op03", "op04"}
PREDICTED = {("surgmint", "mask_fill"): {"op03", "op04"}, ("timestamps", "phase"): {"op04"}}


def shell(project, *command, status=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "OMP_NUM_THREADS": "1"}  # the same sums in every run
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory, phantom, small):
    root = tmp_path_factory.mktemp("project")
    shell(root, "sparsesurg", "init", ".")
    shutil.rmtree(root / "lib/sparsesurg/phantom/study")
    shutil.copytree(phantom, root / "lib/sparsesurg/phantom/study")
    params = yaml.safe_load((ROOT / "params.yaml").read_text())
    params["all"] |= small
    params |= {name: params[name] | tiny for name, tiny in TINY.items()}
    (root / "params.yaml").write_text(
        yaml.safe_dump(params | {"studies": {"phantom": "data/phantom"}, "by_study": {}})
    )
    shell(root, "git", "config", "user.name", "test")
    shell(root, "git", "config", "user.email", "test@example.org")
    shell(root, "dvc", "repro")
    shell(root, "git", "add", "--all")
    shell(root, "git", "commit", "--no-gpg-sign", "-m", "Run the chain")
    return root


@pytest.mark.parametrize("name", SCORED)
def test_a_run_leaves_its_scores_beside_a_baseline_and_every_videos_predictions(project, name):
    out = project / "runs/phantom" / name
    scores, record = pd.read_csv(out / "scores.csv"), read_run(out)
    assert " ".join(scores) == "task method variant seed class metric value low high timing"
    assert record["status"] == "finished"
    assert "synthetic" in record["data"]
    assert TINY[name].items() <= record["settings"].items()
    assert scores[scores.metric.isin(["accuracy", "jaccard", "tool_iou"])].value.between(0, 1).all()
    assert set(pd.read_csv(out / "per_video.csv").video) >= {"op04"}
    metrics = json.loads((out / "metrics.json").read_text())
    for task, methods in SCORED[name].items():
        assert set(metrics[task]) >= set(methods.split())
        for method in methods.split():
            predicted = {path.stem for path in (out / "predictions" / task / method).iterdir()}
            assert predicted == PREDICTED.get((name, task), VIDEOS)


def test_masks_have_the_source_size_and_a_key_keeps_its_own(project):
    study, out = open_study(project / "data/phantom"), project / "runs/phantom"
    video = study.having("masks")[-1]
    filled = out / "surgmint/predictions/mask_fill/ours" / video.name
    assert sorted(int(path.stem) for path in filled.iterdir()) == video.frames.tolist()
    key = Image.open(study.labels["masks"][video] / "8.png")
    assert np.array_equal(Image.open(filled / "8.png"), key)
    assert Image.open(out / "active_masks/predictions/mask/ours/op01/4.png").size == key.size


def test_the_report_is_linked_and_needs_no_network(project):
    report = project / "runs/phantom/report"
    pages = list(report.rglob("*.html"))
    assert {page.stem for page in pages} == {"index", "features", *SCORED, *VIDEOS}
    for page in pages:
        html = page.read_text()
        links = re.findall(r"<(?:a|script) [^>]*?(?:href|src)=['\"]([^'\"]+)", html)
        assert len(links) >= 2
        assert all((page.parent / unquote(link).partition("#")[0]).exists() for link in links)
        assert "synthetic" in html
        assert ("<math" in html) == (page.stem in SCORED)


def test_dvc_shows_metrics_and_plots_and_an_edit_outdates_one_paper(project):
    assert json.loads(shell(project, "dvc", "status", "--json")) == {}
    assert "phase_fill.ours.accuracy" in shell(project, "dvc", "metrics", "show", "--md")
    shell(project, "dvc", "plots", "show")
    plots = (project / "dvc_plots/index.html").read_text()
    assert "mask_fill tool_iou: copy" in plots
    assert "Training timestamps on phantom" in plots
    with (project / "notebooks/timestamps.py").open("a") as notebook:
        notebook.write("# edited\n")
    assert list(json.loads(shell(project, "dvc", "status", "--json"))) == ["timestamps@phantom"]
    shell(project, "git", "checkout", "notebooks")


def test_an_experiment_in_a_copy_takes_a_setting_and_that_copys_lib(project):
    kernel = project / "lib/sparsesurg/metrics/matching.py"
    kernel.write_text(kernel.read_text() + "\nlegacy_f1 = lambda *_: 0.125\n")
    shell(project, "dvc", "exp", "run", "--temp", "-n", "two", "-S", "tasot.clusters=2", "tasot")
    shell(project, "dvc", "exp", "apply", "two")
    out = project / "runs/phantom/tasot"
    assert set(pd.read_csv(out / "predictions/phase/equal_split/op01.csv").label) == {0, 1}
    assert set(pd.read_csv(out / "scores.csv").query("metric == 'legacy_f1'").value) == {0.125}
    shell(project, "git", "reset", "--hard")
    shell(project, "dvc", "checkout")


def command(notebook, study, out, *settings):
    places = ["--study", study, "--out", out, "--params", "params.yaml"]
    return ["sparsesurg", "run", notebook, *places, *(f"--set={one}" for one in settings)]


def test_a_skipped_notebook_ends_without_a_fault_and_the_report_says_so(project, tmp_path):
    (tmp_path / "bare").mkdir()
    shutil.copy(project / "data/phantom/videos/op04.mp4", tmp_path / "bare/new.mp4")
    for name in ("timestamps", "report"):
        shell(project, *command(name, tmp_path / "bare", tmp_path / name))
    assert (tmp_path / "report/index.html").read_text().count("timestamps is skipped") == 1


def test_a_refused_run_costs_no_earlier_result(project, tmp_path):
    out = shutil.copytree(project / "runs/phantom/timestamps", tmp_path / "out")
    before, settings = files(out), ("checkpoint=runs/phantom/timestamps", "image_size=32")
    said = shell(project, *command("timestamps", "data/phantom", out, *settings), status=1)
    assert said == "sparsesurg: runs/phantom/timestamps was trained with image_size 64, not 32.\n"
    assert files(out) == before
