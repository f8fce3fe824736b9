"""The surgmint notebook: hidden masks, partly labelled studies, and exports."""

import io
import json
import shutil

import av
import numpy as np
import pytest
import torch
from notebooks import files
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import jaccard_score

from sparsesurg.errors import InputError
from sparsesurg.kernels.warp import blur
from sparsesurg.metrics.detection import detection_map
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.pipeline.scoreboard import Scoreboard, read_scores
from sparsesurg.study.coco import Coco
from sparsesurg.study.keyframes import thin
from sparsesurg.study.runlength import from_coco, to_coco
from sparsesurg.study.video import Video
from sparsesurg.views.film import write_film


def test_hidden_masks_change_only_the_scores_and_the_filling_is_exported(run, phantom, tmp_path):
    study = shutil.copytree(phantom, tmp_path / "study")
    settings = {"study": study, "learn": "mask_fill", "key_spacing": 30}
    notebook = run("surgmint", out=tmp_path / "first", **settings)
    for masks in notebook.masks.values():
        for frame in masks.keys() - thin(masks, 30):
            Image.open(masks[frame]).rotate(180).save(masks[frame])
    run("surgmint", out=tmp_path / "second", **settings)
    first, second = (files(tmp_path / name) for name in ("first", "second"))
    for own in (first, second):  # x264 can write the same pictures as different bytes
        (film,) = (name for name in own if name.endswith(".mp4"))
        with av.open(io.BytesIO(own[film])) as opened:
            own[film] = [frame.to_ndarray().tobytes() for frame in opened.decode(video=0)]
    assert {name for name in first if first[name] != second[name]} == {
        *("scores.csv", "metrics.json", "headline.csv", "budgets.csv", "run.json")
    }
    exported = COCO(tmp_path / "first/exports/masks/op04.json")
    assert len(exported.imgs) == len(notebook.videos[3].frames)
    ids = {name: i for i, name in notebook.mask_classes(notebook.run.study).items()}
    for one in list(exported.anns.values())[::20]:
        name = exported.imgs[one["image_id"]]["file_name"].replace("jpg", "png")
        filled = np.array(Image.open(tmp_path / "first/predictions/mask_fill/ours/op04" / name))
        label = ids[exported.cats[one["category_id"]]["name"]]
        assert np.array_equal(from_coco(one["segmentation"], 0, 0), filled == label)


def test_boxes_alone_teach_the_region_heads_and_causal_clips_end_at_their_frame(
    run, phantom, tmp_path
):
    study = shutil.copytree(
        phantom, tmp_path / "study", ignore=shutil.ignore_patterns("masks", "steps")
    )
    for path in (study / "regions").iterdir():
        file = json.loads(path.read_text())
        file["annotations"] = [one | {"segmentation": None} for one in file["annotations"]]
        path.write_text(json.dumps(file))
    notebook = run("surgmint", study=study, out=tmp_path / "out", learn="action, anticipation")
    scores = read_scores(tmp_path / "out")
    assert set(scores.task) == {"action", "anticipation"}
    assert set(scores.variant) == {"", "oracle", "causal", "sees 7 s ahead"}
    assert notebook.anticipated == "phase"
    assert {own.weight for own in notebook.matched.values()} == {1, 0.03}
    video = notebook.videos[0]
    asked = [notebook.clip(video, 8, ahead)[1] for ahead in (notebook.lookahead, 7)]
    assert [video.time_of(frames).tolist() for frames in asked] == [[2, 4, 6, 8], [9, 11, 13, 15]]
    with pytest.raises(InputError, match="Did you mean 'phase'"):
        run("surgmint", study=study, out=tmp_path / "out", learn="phases")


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


def test_the_three_averages_of_iou_against_scikit_learn(tmp_path):
    truth, guess = np.array([[1, 1, 0, 0], [1, 2, 2, 2]]), np.array([[1, 0, 2, 0], [1, 2, 2, 0]])
    each = np.array(
        [
            jaccard_score(t, g, labels=[1, 2], average=None)
            for t, g in zip(truth, guess, strict=True)
        ]
    )
    board, video = Scoreboard(0), Video("v", tmp_path, "p")
    board.add(
        "t",
        "m",
        [
            (video, mask_scores(t[None], g[None], {1: "A", 2: "B"}))
            for t, g in zip(truth, guess, strict=True)
        ],
    )
    value = {name[-1]: row[0] for name, row in board.rows.items() if not name[-2]}
    assert value["miou"] == pytest.approx((each[0, 0] + each[1].mean()) / 2)
    assert value["tool_iou"] == pytest.approx(each.mean(1).mean())
    assert value["mciou"] == pytest.approx(each.mean(0).mean())


def test_instance_map_is_cocos_at_half_overlap(tmp_path):
    rng, file, frames, results = np.random.default_rng(0), Coco("AB"), [], []
    columns = torch.arange(90).expand(4, 90)
    for image in range(1, 41):
        true = torch.stack([(columns >= x) & (columns < x + 10) for x in (10, 40, 70)])
        guess = torch.stack([mask.roll(int(rng.integers(7)), 1) for mask in true])
        tools, chances = rng.integers(2, size=3), torch.from_numpy(rng.random((3, 2)))
        frames.append(((true, torch.eye(2)[tools]), (guess, chances)))
        file.add_image(str(image), (4, 90))
        for mask, found, tool, chance in zip(true, guess, tools, chances.tolist(), strict=True):
            file.add_mask("AB"[tool], mask.numpy())
            file.annotations[-1]["iscrowd"], runs = 0, to_coco(found.numpy())
            results += [
                {"image_id": image, "category_id": c + 1, "segmentation": runs, "score": chance[c]}
                for c in (0, 1)
            ]
    (tmp_path / "true.json").write_text(file.text())
    judge = COCOeval(known := COCO(tmp_path / "true.json"), known.loadRes(results), "segm")
    judge.params.iouThrs, judge.params.recThrs = np.array([0.5]), np.linspace(0, 1, 2001)
    judge.evaluate()
    judge.accumulate()
    expected = judge.eval["precision"][0, :, :, 0, -1].mean()
    assert detection_map(frames, "AB")["map"] == pytest.approx(expected, abs=1e-3)


def test_blur_is_a_box_filter():
    maps = torch.rand(1, 2, 9, 11)
    torch.testing.assert_close(
        blur(maps, 2)[..., 2:-2, 2:-2], torch.nn.functional.avg_pool2d(maps, 5, 1)
    )
