"""The whole chain through DVC, at tiny settings, in a temporary copy of the project."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from imports import ROOT
from PIL import Image
from safetensors.numpy import load_file

from sparsesurg.metrics.scoreboard import read_scores
from sparsesurg.phantom.render import render_study
from sparsesurg.study.captions import Caption, write_captions
from sparsesurg.study.folder import open_study

TINY = {
    "tasot": {"epochs": 2, "starts": 1, "glances": 4},
    "timestamps": {"epochs": 2, "rounds": 1, "layers": 2, "width": 8},
    "active_masks": {"first_epochs": 1, "round_epochs": 1, "rounds": 2, "our_steps": 3},
    "surgmint": {"fpn_steps": 2, "proposer_steps": 2, "steps": 2, "mask_size": 64},
}
SCORED = {
    "tasot": dict.fromkeys(("phase", "step"), "equal_split paper ours"),
    "timestamps": {"phase_fill": "midpoint paper ours", "phase": "position paper ours"},
    "active_masks": {"mask": "weak_only paper ours"},
    "surgmint": {
        "mask_fill": "copy paper ours",
        **dict.fromkeys(("phase", "step"), "position paper ours"),
        "anticipation": "constant paper",
        **dict.fromkeys(("instrument", "action"), "commonest paper"),
    },
}
PREDICTED = {("surgmint", "mask_fill"): {"op03", "op04"}, ("timestamps", "phase"): {"op04"}}


def shell(project, *command, status=0):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "OMP_NUM_THREADS": "1"}  # the same sums in every run
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stderr if status else done.stdout


def read_run(out):
    return json.loads((out / "run.json").read_text())


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, encoder, fpn_encoder, text_encoder):
    root = tmp_path_factory.mktemp("project")
    skipped = shutil.ignore_patterns("__pycache__", "*.mp4")
    for name in ("lib", "notebooks", "profiles", "state"):
        shutil.copytree(ROOT / name, root / name, ignore=skipped)
    (root / ".dvc").mkdir()
    for name in (
        "data.dvc",
        "dvc.yaml",
        ".dvcignore",
        ".gitignore",
        ".dvc/config",
        ".dvc/.gitignore",
    ):
        shutil.copy(ROOT / name, root / name)
    shutil.rmtree(root / "lib/sparsesurg/phantom/study")
    render_study(root / "lib/sparsesurg/phantom/study", operations=4, pace=0.05)
    params = yaml.safe_load((ROOT / "params.yaml").read_text())
    params["all"] |= {"encoder": encoder, "image_size": 64, "device": "cpu"}
    params["all"] |= {"text_encoder": text_encoder, "caption_model": text_encoder}
    params |= {name: params[name] | tiny for name, tiny in TINY.items()}
    params["active_masks"]["crf_size"], params["surgmint"]["fpn_encoder"] = 16, fpn_encoder
    (root / "params.yaml").write_text(
        yaml.safe_dump(params | {"studies": {"phantom": "data/phantom"}})
    )
    shell(root, "git", "init")
    shell(root, "git", "config", "user.name", "test")
    shell(root, "git", "config", "user.email", "test@example.org")
    return root


@pytest.fixture(scope="module")
def project(workspace, others):
    """The workspace once `dvc repro` has run, which `others` starts beside its own runs."""
    shell(workspace, "git", "add", "--all")
    shell(workspace, "git", "commit", "--no-gpg-sign", "-m", "Run the chain")
    return workspace


@pytest.mark.parametrize("name", SCORED)
def test_a_run_leaves_its_scores_beside_a_baseline_and_every_videos_predictions(project, name):
    out = project / "runs/phantom" / name
    scores, record = pd.read_csv(out / "scores.csv"), read_run(out)
    assert " ".join(scores) == "task method variant seed class metric value low high"
    assert record["status"] == "finished"
    assert "synthetic" in record["data"]
    assert TINY[name].items() <= record["settings"].items()
    assert scores.value.between(0, 1.5).all()
    metrics = json.loads((out / "metrics.json").read_text())
    for task, methods in SCORED[name].items():
        assert set(metrics[task]) >= set(methods.split())
        for method in methods.split():
            predicted = {path.stem for path in (out / "predictions" / task / method).iterdir()}
            assert predicted == PREDICTED.get((name, task), {"op01", "op02", "op03", "op04"})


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
    assert {page.stem for page in pages} == {"index", "features", *SCORED}
    for page in pages:
        html = page.read_text()
        links = re.findall(r"<(?:a|script) [^>]*?(?:href|src)=['\"]([^'\"]+)", html)
        assert len(links) >= 8
        assert all((page.parent / link).is_file() for link in links)
        assert "data-figure" in html
        assert "synthetic" in html
        assert ("<math" in html) == (page.stem in SCORED)


def test_dvc_shows_metrics_and_plots_and_an_edit_outdates_one_paper(project):
    assert json.loads(shell(project, "dvc", "status", "--json")) == {}
    assert "phase_fill.ours.accuracy" in shell(project, "dvc", "metrics", "show", "--md")
    shell(project, "dvc", "plots", "show")
    assert "mask_fill tool_iou: copy" in (project / "dvc_plots/index.html").read_text()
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


def relabel(study):
    """Give the test patient other labels."""
    (study / "phases/op04.csv").write_text("time,phase\n0,Suturing\n9,Exposure")
    (study / "steps/op04.csv").write_text("time,step\n0,Trim\n9,Lift")
    (study / "tools/op04.csv").write_text("time,Hook,Clipper\n0,0,1")
    for path in (study / "masks/op04").iterdir():
        Image.open(path).rotate(180).save(path)
    regions = json.loads((study / "regions/op04.json").read_text())
    regions["annotations"] = regions["annotations"][::2]
    (study / "regions/op04.json").write_text(json.dumps(regions))


def command(notebook, study, out, *settings):
    places = ["--study", study, "--out", out, "--params", "params.yaml"]
    return ["sparsesurg", "run", notebook, *places, *(f"--set={one}" for one in settings)]


@pytest.fixture(scope="module")
def others(workspace, tmp_path_factory):
    """Each paper on a relabelled study and on a bare folder, and tasot on useless captions."""
    root, phantom = tmp_path_factory.mktemp("others"), workspace / "lib/sparsesurg/phantom/study"
    relabelled, bare, centres = (root / name for name in ("relabelled", "bare", "centres"))
    relabel(shutil.copytree(phantom, relabelled))
    bare.mkdir()
    shutil.copy(phantom / "videos/op04.mp4", bare / "new.mp4")
    shutil.copytree(phantom, centres)
    (centres / "videos.csv").write_text("video,Centre\nop01,A\nop02,a\nop03,B")
    for video in open_study(centres).videos:
        write_captions(centres / "captions", video, [Caption(0, 30, "A surgical video.")])
    quick = {"tasot": ["captioner=none", "most_clusters=5"]}
    first = [
        ["dvc", "repro"],
        *(command(n, relabelled, root / "again" / n) for n in SCORED),
        command("tasot", centres, root / "worded", "group_by=centre"),
        command("tasot", centres, root / "silent", "beta=1"),
        *(command(n, bare, root / "unlabelled" / n, *quick.get(n, [])) for n in SCORED),
    ]
    then = [
        command(n, bare, root / "predicted" / n, f"checkpoint=runs/phantom/{n}") for n in SCORED
    ]
    with ThreadPoolExecutor(2) as pool:
        for commands in (first, then):
            list(pool.map(lambda words: shell(workspace, *words), commands))
    return root


def recognised(out):
    """The predictions that take no label as their input."""
    return {path: data for path, data in files(out / "predictions").items() if "_fill" not in path}


def weights(out):
    """The saved networks, but for the segmenter, whose input is every video's key frames."""
    tensors = load_file(out / "model.safetensors")
    return {name: tensor.tobytes() for name, tensor in tensors.items() if "fpn/" not in name}


@pytest.mark.parametrize("name", SCORED)
def test_test_labels_change_the_scores_but_not_the_model(project, others, name):
    first, second = project / "runs/phantom" / name, others / "again" / name
    assert weights(first) == weights(second) != {}
    assert recognised(first) == recognised(second) != {}
    assert (first / "scores.csv").read_text() != (second / "scores.csv").read_text()


@pytest.mark.parametrize("name", SCORED)
def test_a_checkpoint_labels_a_new_video_as_its_run_did(project, others, name):
    before = recognised(project / "runs/phantom" / name)
    expected = {path.replace("op04", "new"): before[path] for path in before if "op04" in path}
    assert recognised(others / "predicted" / name) == expected != {}


def test_without_labels_tasot_runs_and_the_others_say_what_to_add(project, others):
    runs = others / "unlabelled"
    assert read_run(runs / "tasot")["status"] == "finished"
    assert pd.read_csv(runs / "tasot/predictions/phase/ours/new.csv").label.nunique() > 1
    cures = {"timestamps": "timestamps/", "active_masks": "tools/", "surgmint": "masks/"}
    for name, cure in cures.items():
        record = read_run(runs / name)
        assert (record["status"], cure in record["note"]) == ("skipped", True)
    shell(project, *command("report", others / "bare", runs / "report"))
    assert (runs / "report/index.html").read_text().count("Skipped") == 3


def test_useless_text_changes_nothing_of_ours(others):
    worded, silent = (others / name / "predictions/phase/ours" for name in ("worded", "silent"))
    assert files(worded) == files(silent) != {}


def test_scores_are_grouped_by_a_column_beside_the_baseline(others):
    scores = read_scores(others / "worded").query("task == 'phase' and metric == 'accuracy'")
    value = scores[scores.method == "equal_split"].set_index("variant").value
    parts = [value[f"global, centre={centre}"] for centre in ("A", "A", "B", "unknown")]
    assert np.mean(parts) == pytest.approx(value["global"], abs=1e-5)


def test_a_refused_run_costs_no_earlier_result(project, others, tmp_path):
    out = shutil.copytree(project / "runs/phantom/timestamps", tmp_path / "out")
    before, settings = files(out), ("checkpoint=runs/phantom/timestamps", "image_size=32")
    said = shell(project, *command("timestamps", others / "bare", out, *settings), status=1)
    assert said == "sparsesurg: runs/phantom/timestamps was trained with image_size 64, not 32.\n"
    assert files(out) == before
