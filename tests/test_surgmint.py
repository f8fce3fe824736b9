"""The surgmint notebook: planted problems, its losses, checkpoints and exports."""

import io
import json
import shutil
from functools import partial
from math import log
from unittest.mock import patch

import av
import cv2
import jupytext
import numpy as np
import pandas as pd
import pytest
import torch
from imports import ROOT
from notebooks import files, read_run
from PIL import Image
from pycocotools.coco import COCO

import sparsesurg
from sparsesurg.commands.cells import run_cells
from sparsesurg.errors import InputError
from sparsesurg.evaluation.key_masks import as_fill
from sparsesurg.kernels.augment import cropped, cropped_clips, random_views, recoloured
from sparsesurg.kernels.regions import mask_iou
from sparsesurg.pipeline.scoreboard import read_scores
from sparsesurg.study.context import clip_around
from sparsesurg.study.runlength import from_coco
from sparsesurg.views.film import write_film
from sparsesurg.views.scene import coming_next

COLOURS = {"Red": (200, 50, 50), "Green": (150, 130, 30), "Blue": (150, 40, 150)}
TOOLS = {"Red": "Hook", "Green": "Clipper", "Blue": "Hook"}
SIZES = {"key_spacing": 6, "horizon": 8, "clip_frames": 2, "clip_stride": 1, "mask_size": 48}
SIZES |= {"our_steps": 10, "box_steps": 200}
FPN = {"fpn_steps": 50, "fpn_batch": 4, "fpn_rate": 0.02}
TRAINED = SIZES | FPN | {"steps": 80, "batch_clips": 8, "learning_rate": 2e-3, "matched": True}


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Three phases of 8 s take turns, and each video starts elsewhere in that cycle.

    The tissue's colour gives the phase, and with it the tool's class and action. A bar grows
    through each phase. The tool sways from side to side; only the test video has its masks.
    """
    root = tmp_path_factory.mktemp("planted")
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 60, (48, 64)), (0, 0), 1.5)
    for folder in ("phases", "regions", "masks/c"):
        (root / folder).mkdir(parents=True)
    for video, start in {"a": 0, "b": 3, "c": 12}.items():
        (root / "videos" / video).mkdir(parents=True)
        phases, images, boxes = [], [], []
        for frame in range(48):
            phases.append(phase := list(COLOURS)[(start + frame) // 8 % 3])
            left, mask = 4 + 3 * abs(frame % 24 - 12), np.zeros((48, 64), np.uint8)
            mask[24:40, left : left + 16] = 1
            tool, tissue = (
                130 + np.roll(noise, left, 1)[..., None],
                noise[..., None] + COLOURS[phase],
            )
            picture = np.where(mask[..., None], tool, tissue).clip(0, 255).astype(np.uint8)
            picture[:16, : 8 * ((start + frame) % 8)] = (40, 255, 255)
            Image.fromarray(picture).save(root / "videos" / video / f"{frame}.png")
            if video == "c":
                Image.fromarray(mask).save(root / f"masks/c/{frame}.png")
            images.append({"id": frame, "file_name": f"{frame}.png", "height": 48, "width": 64})
            box = {"image_id": frame, "category_id": TOOLS[phase], "bbox": [left, 24, 16, 16]}
            boxes.append(box | {"attributes": {"actions": [f"touch {phase}"]}})
        pd.DataFrame({"phase": phases}).to_csv(root / f"phases/{video}.csv", index_label="frame")
        categories = [{"id": name, "name": name} for name in ("Hook", "Clipper")]
        coco = {"images": images, "annotations": boxes, "categories": categories}
        (root / f"regions/{video}.json").write_text(json.dumps(coco))
    (root / "videos.csv").write_text("video,split,fps\na,train,1\nb,train,1\nc,test,1")
    (root / "study.yaml").write_text("mask_classes: {0: Tissue, 1: Tool}")
    return root


@pytest.fixture(scope="module")
def notebook(run, planted, tmp_path_factory):
    return run("surgmint", study=planted, out=tmp_path_factory.mktemp("first"), **TRAINED)


def score(notebook, task, method, metric, variant=""):
    return notebook.run.scores.rows[task, method, variant, "", metric][0]


def predictions(out, method):
    return {path: data for path, data in files(out / "predictions").items() if method in path}


def frames_of(film):
    """x264 can write the same pictures as different bytes."""
    with av.open(io.BytesIO(film)) as opened:
        return [frame.to_ndarray().tobytes() for frame in opened.decode(video=0)]


@pytest.mark.parametrize(
    ("task", "method", "baseline", "metric", "variant"),
    [
        ("mask_fill", "paper", "copy", "tool_iou", ""),
        ("phase", "paper", "position", "accuracy", ""),
        ("phase", "paper_matched", "position", "accuracy", ""),
        ("phase", "ours", "position", "accuracy", ""),
        ("phase_live", "ours", "clock", "accuracy", ""),
        ("instrument", "paper", "commonest", "map", "oracle"),
        ("action", "paper", "commonest", "map", "oracle"),
        ("instrument", "ours", "commonest", "map", ""),
        ("action", "ours", "commonest", "map", ""),
    ],
)
def test_a_method_clearly_beats_its_baseline(notebook, task, method, baseline, metric, variant):
    learned, trivial = (score(notebook, task, m, metric, variant) for m in (method, baseline))
    assert learned > max(0.7, trivial + 0.2)


@pytest.mark.parametrize("method", ["paper", "ours"])
def test_a_countdown_clearly_beats_the_constant(notebook, method):
    error, constant = (score(notebook, "anticipation", m, "wmae") for m in (method, "constant"))
    assert error < 0.6 * constant


def test_the_fpns_loss_by_hand(notebook):
    """A key's pixel of class 0, and two of a neighbour, with confidences 1/2 and 0."""
    probs = torch.tensor([[[0.5, 0.5], [0.5, 0.5]], [[0.75, 0.1], [0.25, 0.9]]])[:, :, None]
    labels, warped = torch.tensor([[[1.0, 0], [0, 0]], [[0, 0], [0.5, 0]]])[:, None, :, None]
    dice = ((1 - 2 / 2.5) + (1 - 1 / 1.5)) / 2
    loss = notebook.fpn_loss(probs.log(), labels, warped, ramp=0.5)
    assert loss == pytest.approx(log(2) + dice + 0.5 * log(4), abs=1e-4)


@pytest.mark.parametrize(
    ("task", "logits", "target", "expected"),
    [
        ("phase", [[0, log(3)], [9, 0]], [0, -1], log(4)),
        ("instrument", [[0, log(3)], [0, 0]], [[1.0, 0], [0, 1]], 0.1 * (log(4) + log(2) / 2) / 2),
        ("action", [[9, 9], [0, log(3)]], [[-1.0, -1], [1, 0]], (log(2) + log(4)) / 2 / 2),
        # The first of two classes is 4 s of 8 away, and is given r/h = 1 and "within" at 1/2.
        ("anticipation", [[1, 0, log(2), 0] * 2], [[4, np.nan]], 2 * (0.5**2 / 2 + 0.01 * log(2))),
    ],
)
def test_each_heads_loss_by_hand(notebook, task, logits, target, expected):
    weights = torch.tensor([1, 0.5])
    loss = notebook.task_loss(task, torch.tensor(logits), torch.tensor(target), weights, 8)
    assert loss == pytest.approx(expected)


def test_fusion_ignores_only_what_neither_branch_trusts(notebook):
    """The flow is trusted in the left half, and the segmenter is sure in the top half."""
    logits = torch.zeros(1, 2, 4, 4)
    logits[:, 0, :2] = 9
    confidence, warped = torch.zeros(1, 1, 4, 4), torch.zeros(1, 2, 4, 4)
    confidence[..., :2], warped[:, 1] = 1, 1
    interval = next(notebook.filling.intervals(notebook.filling.videos[0], [1]))

    def corners(min_trust):
        with patch.object(notebook, "warp_key", return_value=(warped, confidence)):
            fuse = partial(notebook.fuse, lambda _: logits, None, min_trust)
            (mask,) = as_fill(notebook.filling, fuse)(interval)
        return mask[::47, ::63].tolist()

    assert corners(0.5) == [[1, 0], [1, 255]]
    assert corners(0) == [[1, 0], [1, 0]]


def test_the_heads_learn_from_fused_masks_which_beat_a_copy_of_the_key(notebook):
    instruments, fused, copied = notebook.instruments, [], []
    assert {video.name for video in notebook.interpolated} == {"a", "b"}
    for video, frames in notebook.interpolated.items():
        for frame, instances in frames.items():
            key = min(instruments.keys[video], key=lambda key: abs(key - frame))
            truth = instruments.annotated(video, frame).masks
            fused.append(mask_iou(instances.masks, truth).sum())
            copied.append(mask_iou(instruments.annotated(video, key).masks, truth).sum())
            assert notebook.region_cache.matched[video, frame].weight == 0.03
    assert np.mean(fused) > np.mean(copied) + 0.1


def test_interpolated_labels_reach_frames_between_the_sampled_ones(run, phantom, tmp_path):
    given = {"study": phantom, "out": tmp_path, "learn": "instrument", "films": 0}
    done = run("surgmint", **given, methods="paper", causal=False)
    between = [(v, n) for v, n in done.loader.samples if n not in done.tasks.frames[v]]
    assert {done.region_cache.matched[place].weight for place in between} == {0.03}
    assert "centred, so its scores use 2 s of the future" in read_run(tmp_path)["note"]


def test_a_view_crops_clips_pictures_and_masks_alike():
    rng, ramp = np.random.default_rng(0), torch.arange(32.0)
    places = torch.stack(torch.meshgrid(ramp, ramp, indexing="ij")).expand(8, -1, -1, -1)
    views = random_views(8, rng, 1, flips=True)
    crops, clips = cropped(places, views), cropped_clips(torch.stack([places] * 2, 1), views)
    assert (clips - crops[:, None]).abs().max() <= 0.501
    spans = crops[:, 1, 0, -1] - crops[:, 1, 0, 0]
    assert spans.min() < 0 < spans.max()
    assert 0.7 * 31 - 1 < spans.abs().min() < spans.abs().max() < 31
    pictures, plain = 200 * torch.rand(8, 3, 4, 4), random_views(8, rng, 0, flips=False)
    assert torch.allclose(recoloured(cropped(pictures, plain), plain), pictures, atol=1e-3)
    assert (recoloured(pictures, views) - pictures).abs().mean() > 5


def test_a_batch_without_regions_has_no_loss(notebook):
    for task in ("instrument", "action"):
        assert notebook.task_loss(task, torch.ones(0, 2), torch.ones(0, 2), torch.ones(0), 8) == 0


def test_scores_say_what_was_live_and_causal_clips_end_at_their_frame(notebook):
    scores = read_scores(notebook.run.destination).query("timing == 'live'")
    assert scores.groupby("task").method.agg(set).to_dict() == {
        "phase": {"paper"},
        "phase_live": {"clock", "paper", "ours"},
        "anticipation": {"constant", "paper", "ours", "linear"},
    }
    video, offsets = notebook.tasks.videos[0], notebook.loader.offsets
    assert clip_around(video, 9, offsets, video.frames[::2]).tolist() == [8, 9]
    assert {regions.weight for regions in notebook.region_cache.matched.values()} == {1, 0.03}


def test_the_filled_masks_are_exported(notebook):
    out = notebook.run.destination
    exported = COCO(out / "exports/masks/c.json")
    assert [image["file_name"] for image in exported.imgs.values()] == [
        f"{n}.jpg" for n in range(48)
    ]
    for annotation in exported.anns.values():
        filled = Image.open(out / f"predictions/mask_fill/ours/c/{annotation['image_id'] - 1}.png")
        assert np.array_equal(from_coco(annotation["segmentation"], 0, 0), np.array(filled) == 1)
    assert len(frames_of((out / "exports/films/c.mp4").read_bytes())) == 48


def test_hidden_masks_change_only_the_scores(run, notebook, planted, tmp_path):
    study = shutil.copytree(planted, tmp_path / "study")
    for frame in set(range(48)) - set(range(0, 48, 6)):
        Image.open(path := study / f"masks/c/{frame}.png").rotate(180).save(path)
    other = run("surgmint", study=study, out=tmp_path / "out", learn="mask_fill", **TRAINED)
    filled = predictions(notebook.run.destination, "mask_fill")
    assert predictions(tmp_path / "out", "mask_fill") == filled != {}
    assert score(other, "mask_fill", "paper", "tool_iou") < 0.3


def test_ours_alone_trains_nothing_of_the_papers_and_is_unchanged(run, notebook, planted, tmp_path):
    alone = run("surgmint", study=planted, out=tmp_path, methods="ours", films=0, **SIZES)
    assert predictions(tmp_path, "ours") == predictions(notebook.run.destination, "ours") != {}
    assert predictions(tmp_path, "paper") == {}
    assert not {"fpn", "proposer", "mvit"} & {*alone.run.model.networks, *alone.run.steps}


def test_cells_can_be_run_again_but_half_a_run_is_not_saved(run, planted, tmp_path):
    given = SIZES | {"learn": "mask_fill, phase", "methods": "paper", "predict_all": False}
    variables = vars(run("surgmint", study=planted, out=tmp_path, films=0, **given))
    cells = jupytext.read(ROOT / "notebooks/surgmint.py").cells
    code, first = [cell.source for cell in cells if cell.cell_type == "code"], files(tmp_path)
    exec(next(cell for cell in code if "model = SurgMINT(" in cell), variables)
    with pytest.raises(InputError, match="Run the cells"):
        exec(code[-1], variables)
    with patch("plotly.io.show"):
        for cell in code[["run = Experiment(" in cell for cell in code].index(True) + 1 :]:
            exec(cell, variables)
    assert {name for name, data in files(tmp_path).items() if data != first[name]} == {"run.json"}


@pytest.mark.parametrize(
    ("setting", "value"),
    [("learn", "phase"), ("horizon", 5), ("causal", False), ("clip_stride", 2), ("clip_frames", 8)],
)
def test_a_conflict_with_a_checkpoint_is_an_error(run, notebook, planted, tmp_path, setting, value):
    given = SIZES | {"checkpoint": notebook.run.destination, setting: value}
    with pytest.raises(InputError, match=f"was trained with {setting} "):
        run("surgmint", study=planted, out=tmp_path, **given)


def test_a_long_excerpt_teaches_order_and_durations_but_a_short_one_does_not(
    small, planted, tmp_path
):
    study = shutil.copytree(planted, tmp_path / "study")
    for name, count in (("long", 30), ("short", 10)):
        (study / "videos" / name).mkdir()
        for frame in range(count):
            shutil.copy(study / f"videos/a/{frame}.png", study / "videos" / name)
        pd.read_csv(study / "phases/a.csv")[:count].to_csv(
            study / f"phases/{name}.csv", index=False
        )
    rows = ["a,train,1,1", "b,train,1,1", "c,test,1,1", "long,train,1,0", "short,train,1,0"]
    (study / "videos.csv").write_text("\n".join(["video,split,fps,whole", *rows]))
    given = {"study": study, "out": tmp_path / "out", "encoder": small["encoder"]}
    tasks = run_cells("surgmint", given, until="tasks = Tasks(").tasks
    assert [video.name for video in tasks.operations("phase")] == ["a", "b", "long"]


def test_a_task_that_cant_be_learned_is_named(run, planted, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'phase'"):
        run("surgmint", study=planted, out=tmp_path, learn="phases")
    run("surgmint", study=planted, out=tmp_path, learn="step")
    assert "No training video is labelled for step" in read_run(tmp_path)["note"]


def test_a_loaded_model_gives_the_runs_timelines_and_masks_without_keys(
    notebook, planted, tmp_path
):
    out = notebook.run.destination
    model = sparsesurg.load(out)
    result = model.predict(planted / "videos/c", fps=1)
    result.save(tmp_path)
    for task in ("phase", "anticipation"):
        path = f"predictions/{task}/ours/c.csv"
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / path), pd.read_csv(out / path))
    assert [(n, ids.shape) for n, ids in result.masks()] == [(n, (48, 64)) for n in range(48)]
    assert result.mask_classes == {0: "Tissue", 1: "Tool"}
    for path in ("predictions/instrument/ours/c.json", "predictions/action/ours/c.json"):
        assert (tmp_path / path).read_text() == (out / path).read_text()
    boxes = result.instruments.groupby("frame").first()
    phases = pd.read_csv(planted / "phases/c.csv").phase
    assert phases.map(TOOLS).eq(boxes.tool).mean() > 0.8
    assert ("touch " + phases).eq(boxes.action).mean() > 0.8
    assert (boxes.top - 24).abs().median() < 3

    live = pd.read_csv(out / "predictions/phase_live/ours/c.csv")
    assert model.predict(planted / "videos/c", fps=1, live=True).timeline.label.equals(live.label)
    stream, pictures = model.stream(), result.video.read(range(12))
    labels = [stream.step(picture, time).label for time, picture in enumerate(pictures)]
    assert labels == live.label[:12].tolist()


def test_a_released_checkpoint_predicts_as_it_did(run, released):
    models = {
        "encoder": "encoder/model.safetensors",
        "fpn_encoder": "fpn_encoder/model.safetensors",
    }
    before, after = released / "runs/surgmint", released / "again"
    given = models | {"study": "study", "checkpoint": before, "predict_all": False, "films": 0}
    run("surgmint", out=after, **given)
    used = read_run(after)["settings"]
    assert (used["clip_stride"], used["horizon"], used["learn"].count(",")) == (1, 3, 5)
    result = sparsesurg.load(before).predict("study/videos/op04.mp4")
    result.save(released / "loaded")
    for path in (before / "predictions").rglob("op04.*"):
        places = [after, released / "loaded"] if path.parent.name == "ours" else [after]
        for other in (place / path.relative_to(before) for place in places):
            read = pd.read_csv if path.suffix == ".csv" else pd.read_json
            old, new = (read(file).drop(columns="bbox", errors="ignore") for file in (path, other))
            pd.testing.assert_frame_equal(new, old, atol=1e-3)


def test_a_released_checkpoint_can_be_fine_tuned(run, released):
    models = {
        "encoder": "encoder/model.safetensors",
        "fpn_encoder": "fpn_encoder/model.safetensors",
    }
    given = models | {"study": "study", "predict_all": False, "films": 0, "methods": "ours"}
    tuned = run("surgmint", out="tuned", start_from="runs/surgmint", **given)
    frozen = "segmenter.encoder.conv1.0.weight"
    assert tuned.filler.state_dict()[frozen].equal(
        tuned.run.earlier.tensors[f"mask_filler/{frozen}"]
    )
    countdowns = sparsesurg.load("tuned").predict("study/videos/op04.mp4").countdowns
    assert countdowns.columns[2] == "Survey"


def test_the_film_names_what_comes_next():
    assert coming_next(np.array([0, 7, 3.2]), 0, "ABC", 10) == "next: C, in 3 s"
    assert coming_next(np.array([0, 10, 9.5]), 0, "ABC", 10) == "next: nothing within 9 s"


def test_a_film_has_every_frame_and_none_from_outside_the_body(folder, tmp_path):
    study, video = folder.write("out_of_body/a.csv", "start,end\n2,4").open()
    write_film(
        tmp_path / "f.mp4", study, video, lambda n, p: (p, ["phase"], [((1, 1, 9, 9), 0, "Hook")])
    )
    with av.open(str(tmp_path / "f.mp4")) as container:
        shown = [
            (f.time, f.to_ndarray(format="gray")[200:, 200:].max() < 9) for f in container.decode()
        ]
    assert [time for time, _ in shown] == pytest.approx(video.times)
    assert [n for n, (_, black) in enumerate(shown) if black] == list(range(10, 20))
