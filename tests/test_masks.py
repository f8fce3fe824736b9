"""Masks and COCO files from other programs, and the ids that masks are drawn with."""

import json

import numpy as np
import pytest

from sparsesurg.annotation.journal import Journal
from sparsesurg.errors import InputError
from sparsesurg.study.check import checked_study
from sparsesurg.study.editing import pin_mask_ids, stored_names
from sparsesurg.study.labels import class_names
from sparsesurg.study.masks import mask_classes, mask_files, png, read_mask
from sparsesurg.study.regions import read_regions

SHAPE = np.zeros((48, 64), np.uint8)
SHAPE[10:30] = 1
WHITE, BLACK = 255 * SHAPE, 0 * SHAPE


def first_mask(folder):
    study = checked_study(folder.root)[0]
    return read_mask(study, study.videos[0], mask_files(study, study.videos[0])[0])


@pytest.mark.parametrize(
    "mask",
    [
        WHITE,
        np.dstack([WHITE] * 3),
        np.dstack([BLACK, BLACK, BLACK, WHITE]),
        np.dstack([WHITE, BLACK, BLACK, 128 * SHAPE]),
        np.dstack([BLACK + 255, WHITE]),
        np.dstack([4 * SHAPE] * 3 + [WHITE]),
    ],
    ids=["grey", "RGB", "alpha", "red overlay", "grey and alpha", "ids and alpha"],
)
def test_a_black_and_white_mask_shows_the_only_tool(folder, mask):
    folder.write("study.yaml", "tools: [Hook]\nmask_classes: {4: Hook}")
    assert (first_mask(folder.write("masks/a/0.png", mask)) == 4 * SHAPE).all()


def test_white_is_named_where_it_could_be_several_classes(folder):
    folder.write("masks/a/0.png", WHITE).write("study.yaml", "tools: [Hook, Clip]")
    with pytest.raises(InputError, match="binary_masks: <class>"):
        first_mask(folder)
    for entry, white in (("clip", 2), ("no", 255)):
        folder.write("study.yaml", f"tools: [Hook, Clip]\nbinary_masks: {entry}")
        assert (first_mask(folder) == white * SHAPE).all()


def test_white_is_not_annotated_in_our_own_masks_and_among_ids(folder):
    folder.write("study.yaml", "tools: [Hook]")
    assert (first_mask(folder.write("masks/a/0.png", png(WHITE))) == WHITE).all()
    folder.write("masks/a/0.png", WHITE).write("masks/a/1.png", SHAPE)
    assert (first_mask(folder) == WHITE).all()


def test_drawing_beside_black_and_white_masks_keeps_their_meaning(folder):
    study, _ = folder.write("study.yaml", "tools: [Hook]").write("masks/a/0.png", WHITE).open()
    Journal().write(stored_names(study, tools=["Clip"]))
    assert (first_mask(folder.write("masks/a/1.png", 2 * SHAPE)) == SHAPE).all()


@pytest.mark.parametrize("text", ["", "# Mine", "# Mine\nSteps: {1: 1.10}  # ids\nphases:\n- No\n"])
def test_names_are_added_without_losing_anything(folder, text):
    folder.write("study.yml", text).write("tools/a.csv", "time,Hook\n0,1")
    before = folder.open()[0]
    Journal().write(stored_names(before, ["no", "Cut: deep"], ["Clip", "hook"], ["Liver"]))
    study = folder.open()[0]
    assert [name.title() for name in class_names(study, "phase")] == ["No", "Cut: Deep"]
    assert mask_classes(study) == {0: "Background", 1: "Hook", 2: "Clip", 3: "Liver"}
    assert (class_names(study, "tool"), study.declared["steps"]) == (
        ["Hook", "Clip"],
        before.declared["steps"],
    )
    assert (folder.root / "study.yml").read_text().startswith(text)
    assert stored_names(study, ["NO"], ["clip"]) == {}


@pytest.mark.parametrize("tools", ["tools: [Hook]\n", ""])
def test_drawn_masks_cannot_change_their_class(folder, tools):
    pin_mask_ids(folder.write("study.yaml", "tools: [Hook]").open()[0])
    folder.write("masks/a/0.png", SHAPE)
    assert folder.open()[0].declared["mask_classes"] == {0: "Background", 1: "Hook"}
    folder.write("study.yaml", f"{tools}mask_classes: [Background, Gallbladder]")
    for use in (lambda: checked_study(folder.root), lambda: pin_mask_ids(folder.open()[0])):
        with pytest.raises(InputError, match="drawn with 'Hook' as id 1"):
            use()
    folder.write("study.yaml", "tools: [L-hook]\nmask_classes: [Background, L-hook, Gallbladder]")
    assert (first_mask(folder) == SHAPE).all()


def with_images(folder, *names):
    images = [{"id": i, "file_name": n, "width": 64, "height": 48} for i, n in enumerate(names)]
    file = {"images": images, "categories": [], "annotations": []}
    folder.write("videos/b/0.png", SHAPE).write("regions/a.json", json.dumps(file))
    return list(read_regions(*folder.open()))


@pytest.mark.parametrize(
    "names",
    [
        ("a_0010_jpg.rf.9a3fbe2c.jpg", "a_0020_png.rf.77c0d41e.jpg"),
        ("images\\train\\10.jpg", "images/val/frame_20.jpg"),
        ("task 5/a/10.PNG", "task 5/a/20.PNG"),
    ],
)
def test_coco_images_find_their_frames(folder, names):
    assert with_images(folder, *names) == [10, 20]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("10_jpg.rf.9a3f.jpg", "10_jpg.rf.77c0.jpg"), "are both frame 10"),
        (("x/frame_10.png", "y/frame_20.png"), "seem to be of two videos"),
        (("op1_10.png", "op2_20.png"), "seem to be of two videos"),
        (("b/10.png", "b/20.png"), "is of the video 'b'"),
        (("a_mp4-0003_jpg.rf.9a3f.jpg",), "images that Roboflow sampled"),
    ],
)
def test_coco_images_of_other_videos_or_frames_are_refused(folder, names, message):
    with pytest.raises(InputError, match=message):
        with_images(folder, *names)
