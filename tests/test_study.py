import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sparsesurg.errors import InputError
from sparsesurg.evaluation.clicks import simulate_clicks
from sparsesurg.study.captions import Caption, caption_at, read_captions
from sparsesurg.study.check import checked_study
from sparsesurg.study.clips import cut_clips
from sparsesurg.study.folder import open_study
from sparsesurg.study.instances import read_instances
from sparsesurg.study.masks import mask_classes, mask_files, read_mask
from sparsesurg.study.regions import read_regions
from sparsesurg.study.splits import folds, held_out_patients
from sparsesurg.study.video import Video

MASK = np.zeros((48, 64), np.uint8)
MASK[8:24, 16:32] = 3
CLASSES = "mask_classes: {0: Tissue, 3: Hook}\ntools: [Grasper, Hook]\nactions: [cut, hold]"


def test_a_folder_of_videos_is_a_study(folder):
    (video,) = open_study(folder.root / "videos").videos
    assert (video.name, video.patient, video.split, video.whole) == ("a", "a", "train", True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("videos.csv", "video,patient,split\na,P1,train\nb,p1,test", "in both train.*and test"),
        ("videos.csv", "video,split\na,tset", "line 2: split 'tset'"),
        ("videos.csv", "video\naa", "Did you mean 'a'"),
        ("videos.csv", "video,Patiend\na,p1", "rename the column 'Patiend' to 'patient'"),
        ("phases/c.csv", "time,phase", "matches no video"),
        ("study.yaml", "phase: [A]", "Did you mean 'phases'"),
        ("study.yaml", "phases: A, B", "should be a list"),
        ("masks/a/50.png", MASK, "has no frame 50"),
        ("masks/a/0.png", MASK, "holds id 3"),
        ("masks/a/0.png", np.zeros((48, 48), np.uint8), "different shape"),
        ("masks/a/0.png", np.dstack([MASK, MASK, 0 * MASK]), "holds colours"),
        ("regions/a.json", '{"images": []}', "'categories' is missing"),
        ("captions/a.json", "{", "should be JSON"),
    ],
)
def test_an_inconsistent_study_is_refused(folder, name, content, message):
    shutil.copy(folder.root / "videos/a.mp4", folder.root / "videos/b.mp4")
    with pytest.raises(InputError, match=message):
        checked_study(folder.write(name, content).root)


def test_every_fault_is_listed_at_once(folder):
    folder.write("phases/a.csv", "nothing").write("masks/a/0.png", MASK)
    with pytest.raises(InputError, match=r"(?s)no header.*holds id 3"):
        checked_study(folder.root)


def test_masks_read_alike_in_any_mode_and_size(folder):
    folder.write("masks/a/0.png", MASK).write("masks/a/1.png", np.dstack([MASK] * 3))
    palette = Image.fromarray(MASK[::2, ::2])
    palette.putpalette([9, 200, 30] * 256)
    palette.save(folder.root / "masks/a/frame_002.png")
    study, video = folder.write("study.yaml", CLASSES).open()
    files = mask_files(study, video)
    assert [(read_mask(study, video, files[n]) == MASK).all() for n in range(3)] == [True] * 3
    assert mask_classes(study) == {0: "Tissue", 3: "Hook", 4: "Grasper"}
    (region,) = read_instances(study, video)[0]
    assert (region.tool, region.box) == ("Hook", (0.25, 1 / 6, 0.5, 0.5))


@pytest.mark.parametrize(
    "shape",
    [
        {"bbox": [16, 8, 16, 16]},
        {"segmentation": [[16, 8, 32, 8, 32, 24, 16, 24]]},
        {"segmentation": {"size": ["48", "64"], "counts": [776, *[16, 32] * 15, 16, 1560]}},
    ],
)
def test_boxes_polygons_and_runs_cover_the_same_cells(folder, shape):
    coco = {
        "images": [{"id": 7, "file_name": "x/frame_000010.png", "width": 64, "height": 48}],
        "categories": [{"id": 9, "name": "hook"}],
        "annotations": [
            {"image_id": 7, "category_id": 9, "attributes": {"actions": "Cut"}} | shape
        ],
    }
    study, video = (
        folder.write("study.yaml", CLASSES).write("regions/a.json", json.dumps(coco)).open()
    )
    (region,) = read_regions(study, video)[10]
    assert (region.tool, region.actions) == ("Hook", ("cut",))
    assert np.argwhere(region.cover(12) > 0.5)[[0, -1]].tolist() == [[2, 3], [5, 5]]


def test_captions_cover_gaps_and_overlaps(folder):
    spans = [(2, 8, "long"), (3, 4, "inner"), (9, 10, "last"), (9, 10, "last"), (5, 5, "empty")]
    file = {"segments": [{"start_sec": a, "end_sec": b, "text": text} for a, b, text in spans]}
    captions = read_captions(*folder.write("captions/a.json", json.dumps(file)).open())
    assert captions == [Caption(2, 8, "long"), Caption(3, 4, "inner"), Caption(9, 10, "last")]
    texts = caption_at(captions, np.array([0, 3, 4, 8.5, 9, 12, 200]))
    assert texts == ["long", "inner", "long", "long", "last", "last", ""]


def test_clips_are_limited_in_frames_and_in_seconds(folder):
    study, video = folder.write("tools/a.csv", "time,Hook\n0,0\n3,1").open()
    clips = cut_clips(study, video, np.array([0, 1, 2, 3, 10, 20, 45]), length=3, rate=1)
    assert [clip.frames.tolist() for clip in clips] == [[0, 1, 2], [3, 10], [20], [45]]
    assert [clip.tools.item() for clip in clips] == [0, 0, 1, 1]


def test_simulated_clicks_are_central_and_seeded():
    truth = np.repeat([2, -1, 0, 2], [100, 10, 1, 50])
    draws = np.array([simulate_clicks(truth, 1, seed, "v") for seed in range(300)])
    assert all(draw[draw >= 0].tolist() == [2, 0, 2] for draw in draws)
    assert np.flatnonzero((draws[:, :100] >= 0).any(0))[[0, -1]].tolist() == [10, 89]
    assert (simulate_clicks(truth, 1, 5, "v") == draws[5]).all()


def videos(*rows):
    return [Video(f"v{i}", Path(), patient, split=split) for i, (patient, split) in enumerate(rows)]


def test_cross_validation_keeps_each_patient_on_one_side():
    every = videos(*((patient, "train") for patient in "aabcd"))
    *rotation, final = folds(every, every, 3)
    assert sorted(v.name for fold in rotation for v in fold.test) == [v.name for v in every]
    for fold in rotation:
        assert {v.patient for v in fold.train} == set("abcd") - {v.patient for v in fold.test}
    assert (final.train, final.test) == (every, [])


def test_a_declared_test_set_is_used_as_it_is():
    every = videos(("a", "train"), ("b", "val"), ("c", "test"))
    (fold,) = folds(every, every, 3)
    assert (fold.train, fold.test) == (every[:1], every[2:])


def test_a_task_without_test_videos_gives_up_a_patient_for_all():
    every = videos(("a", "train"), ("b", "train"), ("c", "test"))
    assert held_out_patients(every, [every]) == {"c"}
    assert held_out_patients(every, [every, every[:2]]) == {"b", "c"}
