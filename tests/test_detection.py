"""The scores of masks and detections, against other libraries'."""

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import jaccard_score

from sparsesurg.metrics.detection import detection_map
from sparsesurg.metrics.masks import mask_scores
from sparsesurg.pipeline.scoreboard import Scoreboard
from sparsesurg.study.coco import Coco
from sparsesurg.study.runlength import to_coco
from sparsesurg.study.video import Video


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
        tools, probs = rng.integers(2, size=3), torch.from_numpy(rng.random((3, 2)))
        frames.append(((true, torch.eye(2)[tools]), (guess, probs)))
        file.add_image(str(image), (4, 90))
        for mask, guessed, tool, scores in zip(true, guess, tools, probs.tolist(), strict=True):
            file.add_mask("AB"[tool], mask.numpy())
            file.annotations[-1]["iscrowd"], runs = 0, to_coco(guessed.numpy())
            results += [
                {"image_id": image, "category_id": c + 1, "segmentation": runs, "score": scores[c]}
                for c in (0, 1)
            ]
    (tmp_path / "true.json").write_text(file.text())
    judge = COCOeval(known := COCO(tmp_path / "true.json"), known.loadRes(results), "segm")
    judge.params.iouThrs, judge.params.recThrs = np.array([0.5]), np.linspace(0, 1, 2001)
    judge.evaluate()
    judge.accumulate()
    expected = judge.eval["precision"][0, :, :, 0, -1].mean()
    assert detection_map(frames, "AB")["map"] == pytest.approx(expected, abs=1e-3)
