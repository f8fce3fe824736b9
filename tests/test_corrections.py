"""Masks on their way out to other programs and back."""

import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from lab import ask_for_round
from notebooks import files
from PIL import Image
from pycocotools import mask as coco
from scipy.stats import ttest_ind

from sparsesurg.annotation.rounds import read_rounds
from sparsesurg.annotation.timings import compare_workflows, read_timings
from sparsesurg.commands.cli import main
from sparsesurg.errors import InputError
from sparsesurg.study.runlength import from_brush, from_coco, from_runs, to_brush, to_coco, unpack

VECTOR = np.array([[0, 1, 1, 0], [0, 0, 1, 0], [0, 0, 0, 0]], bool)
BRUSH = [0, 0, 0, 48, 57, 27, 252, 96, 19, 255, 219, 0, 143, 255, 9, 128, 0]  # by Label Studio
MASK = np.zeros((48, 64), np.uint8)
MASK[8:20, 10:40], MASK[12:15, 20:25], MASK[30:, 50:] = 1, 0, 2


def test_the_makers_own_encodings_of_one_mask():
    assert to_coco(VECTOR) == {"size": [3, 4], "counts": "31212"}
    assert np.array_equal(from_coco({"size": [3, 4], "counts": [3, 1, 2, 2, 4]}, 3, 4), VECTOR)
    assert np.array_equal(from_runs(unpack("123O2"), 3, 4), VECTOR)  # by Encord
    assert np.array_equal(from_brush(BRUSH, 3, 4), VECTOR)


@pytest.mark.parametrize("seed", range(20))
def test_any_mask_survives_each_codec_and_any_damage_is_a_value_error(seed):
    rng = np.random.default_rng(seed)
    shape = (300, 250) if seed < 2 else rng.integers(1, 40, 2)
    mask = rng.random(shape) < (seed if seed < 2 else rng.random())
    assert np.array_equal(from_brush(to_brush(mask), *mask.shape), mask)
    assert np.array_equal(from_coco(to_coco(mask), *mask.shape), mask)
    assert coco.area(to_coco(mask)) == mask.sum()
    with pytest.raises(ValueError, match="mask"):
        from_brush(to_brush(mask)[:-2], *mask.shape)
    with pytest.raises(ValueError, match="mask"):
        from_coco(to_coco(mask) | {"counts": "X" + to_coco(mask)["counts"] + "7"}, *mask.shape)


@pytest.fixture
def asked(folder, tmp_path):
    """A round of one clip: frame 5 with a prediction, and frames 10 and 15 without."""
    study, _ = folder.write("study.yaml", "tools: [Grasper, Specimen Bag]").open()
    return ask_for_round(study, tmp_path / "state", [5, 10, 15], [MASK, 0 * MASK, 0 * MASK])


def bring(asked, kind, content, *options):
    root = asked.folder.parents[2]
    path = root / "export"
    if content is not None:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    main(["import", kind, str(path), str(root / "my étude"), f"--state={root / 'state'}", *options])
    stored = (root / "my étude").glob("masks/a/*.png")
    return {int(path.stem): np.array(Image.open(path)) for path in stored}


def exported(asked, name="coco.json"):
    return json.loads((asked.folder / name).read_text())


def test_coco_needs_a_statement_of_review_and_importing_twice_changes_nothing(asked, folder):
    with pytest.raises(SystemExit, match="--reviewed all"):
        bring(asked, "coco", exported(asked))
    masks = bring(asked, "coco", None, "--reviewed", "a_000005.jpg", "a_000010.jpg")
    assert np.array_equal(masks[5], MASK)
    assert not masks[10].any()
    assert [frame for _, frame in asked.waiting(folder.open()[0])] == [15]
    with ZipFile(folder.root.parent / "export", "w") as archive:
        archive.write(asked.folder / "coco.json", "annotations/instances_default.json")
    bring(asked, "coco", None, "--reviewed", "a_000005")
    before = files(folder.root)
    assert sorted(bring(asked, "coco", None, "--reviewed", "all")) == [5, 10, 15]
    assert files(folder.root) == before


def test_a_persons_mask_is_replaced_only_when_asked_and_then_kept(asked, folder):
    folder.write("masks/a/0005.png", MASK // 2)
    own = (folder.root / "masks/a/0005.png").read_bytes()
    with pytest.raises(SystemExit, match=r"a_000005\.jpg: it differs"):
        bring(asked, "coco", exported(asked), "--reviewed", "all")
    assert list(files(folder.root / "masks").values()) == [own]
    assert np.array_equal(bring(asked, "coco", None, "--reviewed", "all", "--replace")[5], MASK)
    assert list(files(folder.root / "masks/a/.originals").values()) == [own]
    with pytest.raises(InputError, match="never replaced"):
        ask_for_round(folder.open()[0], asked.folder.parents[1], [0], [MASK])


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("categories", {"name": "Specimen Bog"}, "a_000005.jpg: .*Did you mean 'Specimen Bag'"),
        ("images", {"file_name": "../../b.jpg"}, "b.jpg: no round asked"),
        ("images", {"width": 32}, "a_000015.jpg: it is 32×48"),
        ("annotations", {"segmentation": []}, "a_000005.jpg: annotation 2 is a box"),
        ("annotations", {"segmentation": {"size": [48, 64], "counts": "99"}}, "don't add up"),
        ("annotations", {"segmentation": [[0, 0, 1e12, 0, 5, 5]]}, "far outside"),
        ("annotations", {"image_id": 9}, "annotation 2 belongs to no listed image"),
    ],
)
def test_a_bad_file_is_refused_whole_naming_the_item(asked, folder, part, change, message):
    file = exported(asked)
    file[part][-1] |= change
    with pytest.raises(SystemExit, match=message):
        bring(asked, "coco", file, "--reviewed", "all")
    assert not (folder.root / "masks").exists()


def test_label_studio_tells_reviewed_and_empty_from_never_opened(asked):
    tasks = exported(asked, "label_studio.json")
    assert bring(asked, "label-studio", tasks) == {}  # predictions are nobody's work
    for task, cancelled in zip(tasks, (False, False, True), strict=True):
        task["annotations"] = [task["predictions"][0] | {"was_cancelled": cancelled}]
    tasks[0]["data"] = {"image": "/data/upload/3/0af3c2d1-a_000005.jpg"}
    masks = bring(asked, "label-studio", tasks)
    assert masks.keys() == {5, 10}
    assert np.array_equal(masks[5], MASK)


def test_cvat_and_encord_masks_and_polygons(asked):
    expected = np.zeros((48, 64), np.uint8)
    expected[:3, :4], expected[24:36, 16:32] = VECTOR, 2
    xml = """<annotations><image name="images/a_000005.jpg" width="64" height="48">
      <mask label="grasper" rle="0, 2, 1, 1" left="1" top="0" width="2" height="2"/>
      <polygon label="specimen_bag" points="16,24;32,24;32,36;16,36"/></image></annotations>"""
    assert np.array_equal(bring(asked, "cvat", xml, "--reviewed", "all")[5], expected)
    box = {"top": 0, "left": 0, "height": 3, "width": 4, "rleString": "123O2"}
    ring = [0.25, 0.5, 0.5, 0.5, 0.5, 0.75, 0.25, 0.75]
    objects = [{"name": "Grasper", "shape": "bitmask", "bitmask": box}]
    objects += [{"name": "Specimen Bag", "shape": "polygon", "polygons": [[ring]]}]
    rows = [{"data_units": {"u": {"data_title": "a_000010.jpg", "labels": {"objects": objects}}}}]
    assert np.array_equal(bring(asked, "encord", rows, "--reviewed", "all")[10], expected)


def test_a_round_of_format_1_opens_and_a_newer_one_is_refused(folder, tmp_path):
    stored = '{"format": 1, "round": 1, "clips": [{"video": "a", "frames": [0, 5]}]}'
    study, video = folder.write("../rounds/round_01/round.json", stored).open()
    assert read_rounds(study, tmp_path)[0].clips == [(video, [0, 5])]
    folder.write("../rounds/round_01/round.json", stored.replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="newer"):
        read_rounds(study, tmp_path)


def test_logged_times_add_up_by_clip_and_get_welchs_test(tmp_path):
    ours, theirs = tmp_path / "timings.csv", tmp_path / "theirs.csv"
    ours.write_text(
        "round,clip,workflow,seconds\n1,a,correcting,60\n1,a,correcting,60\n2,b,Correcting,90"
    )
    theirs.write_text("Workflow;Minutes\nSAM;3,5\nsam;4:30\nsam;7\nscratch;9")
    table = compare_workflows(read_timings(ours, theirs)).set_index(["workflow_a", "workflow_b"])
    row, expected = (
        table.loc["SAM", "correcting"],
        ttest_ind([3.5, 4.5, 7], [2, 1.5], equal_var=False),
    )
    assert (row.clips_b, row.minutes_a, row.p) == (2, 5, pytest.approx(expected.pvalue))
    assert pd.isna(table.loc["SAM", "scratch"].p)
