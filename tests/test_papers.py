"""What holds for all four papers: no leak, checkpoints, and studies without labels."""

import json
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from notebooks import SCORED, files, read_run
from PIL import Image
from safetensors.numpy import load_file

from sparsesurg.commands.cells import run_cells
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.study.captions import Caption, write_captions
from sparsesurg.study.folder import open_study

every_paper = pytest.mark.parametrize("name", SCORED)


@pytest.fixture(scope="module")
def first(run, phantom, tmp_path_factory):
    @cache
    def out(name):
        return run(name, study=phantom, out=tmp_path_factory.mktemp(name)).run.destination

    return out


@pytest.fixture(scope="module")
def bare(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    shutil.copy(phantom / "videos/op04.mp4", folder / "new.mp4")
    return folder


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
    return study


def recognised(out):
    """The predictions that take no label as their input."""
    found = files(out / "predictions").items()
    return {path: data for path, data in found if "_fill" not in path and "oracle" not in path}


def weights(out):
    """The saved networks, but for those of mask_fill, whose input is every video's key frames."""
    tensors = load_file(out / "model.safetensors")
    return {k: t.tobytes() for k, t in tensors.items() if not k.startswith(("fpn/", "detailer/"))}


@every_paper
def test_test_labels_change_the_scores_but_not_the_model(run, first, phantom, tmp_path, name):
    run(name, study=relabel(shutil.copytree(phantom, tmp_path / "other")), out=tmp_path / "out")
    assert weights(first(name)) == weights(tmp_path / "out") != {}
    assert recognised(first(name)) == recognised(tmp_path / "out") != {}
    assert (first(name) / "scores.csv").read_text() != (tmp_path / "out/scores.csv").read_text()


@every_paper
def test_a_checkpoint_labels_a_new_video_as_its_run_did(run, first, bare, tmp_path, name):
    run(name, study=bare, out=tmp_path, checkpoint=first(name))
    before = recognised(first(name))
    expected = {path.replace("op04", "new"): before[path] for path in before if "op04" in path}
    assert recognised(tmp_path) == expected != {}


@every_paper
def test_start_from_moves_the_earlier_weights(run, first, phantom, tmp_path, name):
    run(name, study=phantom, out=tmp_path, start_from=first(name), seed=1)
    before, after = (load_file(out / "model.safetensors") for out in (first(name), tmp_path))
    assert before.keys() == after.keys()
    network = {"surgmint": "mvit/", "tasot": "paper"}.get(name, "paper/")
    old, new = (
        np.concatenate([t[key].ravel() for key in sorted(t) if network in key and "weight" in key])
        for t in (before, after)
    )
    assert 0 < np.linalg.norm(new - old) < np.linalg.norm(old) / 2


@pytest.mark.parametrize(
    ("name", "cure"),
    [("timestamps", "timestamps/"), ("active_masks", "tools/"), ("surgmint", "masks/")],
)
def test_without_labels_a_paper_says_what_to_add(run, bare, tmp_path, name, cure):
    run(name, study=bare, out=tmp_path)
    assert (read_run(tmp_path)["status"], cure in read_run(tmp_path)["note"]) == ("skipped", True)


def test_tasot_needs_no_labels(run, bare, tmp_path):
    run("tasot", study=bare, out=tmp_path, captioner="none", most_clusters=5)
    assert pd.read_csv(tmp_path / "predictions/phase/ours/new.csv").label.nunique() > 1


def test_merging_many_clusters_at_a_time_still_finds_uneven_steps(phantom, encoder, tmp_path):
    given = {"study": phantom, "out": tmp_path, "encoder": encoder, "image_size": 64, "beta": 1}
    tasot = run_cells("tasot", given, until="def discover")
    steps = torch.arange(20).repeat_interleave(torch.tensor([12, 40, 8, 20] * 5))
    points = torch.randn(20, 16)[steps] + 0.5 * torch.randn(3, len(steps), 16)
    cuts = list(tasot.shrink(points, 70, 24, 20))
    assert [cut.soft.shape[-1] for cut in cuts] == list(range(40, 19, -1))
    assert (cuts[-1].soft.argmax(-1) == steps).float().mean() > 0.95


def test_tasot_ignores_useless_text_and_groups_its_scores(run, phantom, tmp_path):
    centres = shutil.copytree(phantom, tmp_path / "centres")
    (centres / "videos.csv").write_text("video,Centre\nop01,A\nop02,a\nop03,B")
    for video in open_study(centres).videos:
        write_captions(centres / "captions", video, [Caption(0, 30, "A surgical video.")])
    run("tasot", study=centres, out=tmp_path / "worded", group_by="centre")
    run("tasot", study=centres, out=tmp_path / "silent", beta=1)
    worded, silent = (tmp_path / name / "predictions/phase/ours" for name in ("worded", "silent"))
    assert files(worded) == files(silent) != {}
    scores = read_scores(tmp_path / "worded").query("task == 'phase' and metric == 'accuracy'")
    value = scores[scores.method == "equal_split"].set_index("variant").value
    parts = [value[f"global, centre={centre}"] for centre in ("A", "A", "B", "unknown")]
    assert np.mean(parts) == pytest.approx(value["global"], abs=1e-5)
