"""What holds for all four papers: no leak, checkpoints, and studies without labels."""

import json
import re
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
from imports import ROOT
from notebooks import SCORED, files, read_run
from PIL import Image
from safetensors.numpy import load_file

from sparsesurg.commands.cli import main
from sparsesurg.errors import InputError
from sparsesurg.study.recordings import recordings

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
    return {
        k: t.tobytes() for k, t in tensors.items() if not k.startswith(("fpn/", "mask_filler/"))
    }


@every_paper
def test_test_labels_change_the_scores_but_not_the_model(
    run, first, phantom, tmp_path, name, request
):
    expected = first(name)
    request.getfixturevalue("all_withheld")  # which must not shape it either, nor show a picture
    run(name, study=relabel(shutil.copytree(phantom, tmp_path / "other")), out=tmp_path / "out")
    assert weights(expected) == weights(tmp_path / "out") != {}
    assert recognised(expected) == recognised(tmp_path / "out") != {}
    assert (expected / "scores.csv").read_text() != (tmp_path / "out/scores.csv").read_text()


@every_paper
def test_a_checkpoint_labels_a_new_video_as_its_run_did(run, first, bare, tmp_path, name):
    run(name, study=bare, out=tmp_path / "run", checkpoint=first(name))
    before = recognised(first(name))
    expected = {path.replace("op04", "new"): before[path] for path in before if "op04" in path}
    assert recognised(tmp_path / "run") == expected != {}
    (alone := tmp_path / "alone").mkdir()
    shutil.copy(first(name) / "model.safetensors", alone)
    main(["predict", str(alone), str(bare), "--out", str(tmp_path / "predicted")])
    ours = {
        path: data for path, data in expected.items() if "/ours/" in path and "_live" not in path
    }
    assert ours.items() <= files(tmp_path / "predicted/predictions").items()
    assert ours != {}


@every_paper
def test_ours_is_the_same_without_the_papers_method(run, first, phantom, tmp_path, name):
    run(name, study=phantom, out=tmp_path, methods="ours")
    both, alone = (files(out / "predictions") for out in (first(name), tmp_path))
    assert {path for path in alone if "/paper/" in path} == set()
    ours = [path for path in both if "/ours/" in path]
    assert [alone[path] for path in ours] == [both[path] for path in ours] != []


def test_the_manuals_python_runs(first, bare, tmp_path, monkeypatch, capsys):
    for name in ("timestamps", "active_masks"):
        shutil.copytree(first(name), tmp_path / "runs" / name)
    shutil.copy(bare / "new.mp4", tmp_path / "case16.mp4")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    for example, expected in zip(examples, ("start", "0 [", "Exposure"), strict=True):
        capsys.readouterr()
        exec(example, {})
        assert expected in capsys.readouterr().out
    assert pd.read_csv("case16_durations.csv").seconds.sum() > 0


def test_predict_finds_recordings_as_people_keep_them(phantom, tmp_path):
    for path in ("week/a.mp4", "week/b/0.png", "week/b/25.png", "other/A.mp4"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(
            phantom / ("videos/op04.mp4" if "mp4" in path else "masks/op04/0.png"), tmp_path / path
        )
    assert [video.name for video in recordings([tmp_path / "week"], 25)] == ["a", "b"]
    assert [len(video.frames) for video in recordings([tmp_path / "week/b"], 25)] == [2]
    assert len(recordings([phantom], None)) == 4
    with pytest.raises(InputError, match="have the same name"):
        recordings([tmp_path / "week", tmp_path / "other"], None)
    with pytest.raises(InputError, match="no video"):
        recordings([tmp_path / "absent.mp4"], None)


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
