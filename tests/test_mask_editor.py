"""The mask editor's side in the kernel."""

from queue import Queue

import numpy as np
import pytest
import torch
from lab import View, ask_for_round
from notebooks import files
from PIL import Image

from sparsesurg import defaults
from sparsesurg.annotation.items import Item
from sparsesurg.annotation.masks import MaskEditor
from sparsesurg.annotation.models import Models
from sparsesurg.annotation.opening import open_to_annotate, state_folders
from sparsesurg.annotation.routes import legs
from sparsesurg.models.click_segmenter import without_specks
from sparsesurg.study.folder import open_study
from sparsesurg.study.masks import mask_classes
from sparsesurg.study.video import Video

LIVER, FAT, HOOK = 1, 2, 3
TISSUE = np.repeat(np.uint8([[LIVER, FAT]]), 32, 1).repeat(48, 0)
SQUARE = [[0.4, 0.3], [0.6, 0.3], [0.6, 0.7], [0.4, 0.7]]
ACROSS = {"points": [[0.1, 0.5], [0.9, 0.5]], "radius": 0.03}


@pytest.fixture
def study(folder):
    return folder.write("study.yaml", "tools: [Hook]\nmask_classes: [Background, Liver, Fat, Hook]")


def view_of(folder, sam=""):
    models = Models(sam=sam, device="cpu")
    return View(MaskEditor(folder.open()[0], folder.root.parent / "state", 1, models=models))


def stored(folder, frame=0):
    return np.array(Image.open(folder.root / f"masks/a/{frame}.png"))


@pytest.mark.parametrize(("label", "restarted"), [(HOOK, False), (HOOK, True), (FAT, False)])
def test_erasing_a_stray_stroke_brings_the_tissue_back(study, label, restarted):
    view = view_of(study.write("masks/a/0.png", TISSUE))
    view.do("stroke", label=label, **ACROSS)
    assert stored(study)[24, 10] == label
    view = view_of(study) if restarted else view
    view.do("erase", label=label, **ACROSS | {"radius": 0.1})
    assert np.array_equal(stored(study), TISSUE)
    assert "Nothing to erase" in view.refused("erase", label=HOOK, **ACROSS)


def test_a_closed_polygon_is_edited_and_a_region_reshaped(study):
    view = view_of(study.write("masks/a/0.png", TISSUE))
    view.do("polygon", label=HOOK, points=SQUARE, shape=1)
    view.do("polygon", label=HOOK, points=np.subtract(SQUARE, [0.3, 0]).tolist(), shape=1)
    assert stored(study)[24, [12, 28, 36]].tolist() == [HOOK, LIVER, FAT]
    view = view_of(study)
    region = view.do("corners", point=[0.05, 0.05], shape=2)
    assert (region["label"], len(region["points"])) == (LIVER, 4)
    view.do("polygon", label=LIVER, points=[[0, 0], [0.75, 0], [0.75, 1], [0, 1]], shape=2)
    assert stored(study)[24, [2, 12, 40, 60]].tolist() == [LIVER, HOOK, LIVER, FAT]


def test_a_mask_that_one_has_not_seen_is_not_emptied(study):
    me, other = view_of(study), view_of(study)
    other.do("stroke", label=HOOK, **ACROSS)
    assert "changed elsewhere" in me.refused("clear")
    me.do("polygon", label=FAT, points=[[0, 0], [0.2, 0], [0, 0.2]], shape=1)
    other.do("undo")
    assert np.unique(stored(study)).tolist() == [0, FAT]


def test_typed_names_are_classes_and_keep_their_ids(folder):
    open_to_annotate(folder.root, tools="Hook, Clip")
    view = view_of(folder)
    view.do("name", kind="tissue", text="Liver")
    before = view.scene["tools"] + view.scene["tissues"]
    view.do("stroke", label=3, **ACROSS)
    view.do("name", kind="tool", text="Bag")
    assert view.scene["tools"][:2] + view.scene["tissues"] == before
    assert list(mask_classes(folder.open()[0]).values())[1:] == ["Hook", "Clip", "Liver", "Bag"]


@pytest.fixture
def panning(study):
    """Pictures, a second apart, of a scene that moves two pixels to the right in each."""
    (study.root / "videos/a.mp4").unlink()
    noise = np.random.default_rng(0).integers(256, size=(12, 40, 3), dtype=np.uint8)
    scene = np.array(Image.fromarray(noise).resize((320, 96), Image.Resampling.BICUBIC))
    for n in range(32):
        study.write(f"videos/a/{n}.png", np.roll(scene, 2 * n, 1)[:, :160])
    return study


def test_a_mask_is_carried_whole_to_the_end_as_proposals(panning):
    key = np.full((96, 160), LIVER, np.uint8)
    key[30:60, 20:50] = HOOK
    view = view_of(panning.write("masks/a/1.png", key)).look(1)
    view.do("carry")
    assert (view.scene["reviewed"], view.scene["proposed"]) == ([1], [0, *range(2, 32)])
    proposals = files(panning.root.parent / "state")
    view.look(5).do("clear")
    assert "blank" in view.refused("carry")
    assert files(panning.root.parent / "state") == proposals
    view = view_of(panning)
    for frame in (0, 31):
        view.look(frame).do("accept")
        assert (stored(panning, frame) != np.roll(key, 2 * (frame - 1), 1)).sum() < 150
        assert stored(panning, frame).all()


def test_a_carry_that_is_stopped_keeps_what_it_has_done(panning):
    view = view_of(panning.write("masks/a/0.png", np.ones((96, 160), np.uint8)))
    answers = Queue()

    def send(reply, _):
        if reply.get("progress", "").startswith("Carrying: 2 "):
            view.editor.receive({"do": "stop", "view": view.name, "id": 2}, lambda *_: None)
        if not reply.get("partial"):
            answers.put(reply["status"])

    request = {"do": "carry", "view": view.name, "id": 1, "seen": view.scene["versions"]}
    view.editor.receive(request, send)
    assert answers.get(timeout=120) == "Stopped."
    assert view.look().scene["proposed"] == [1, 2, 3]
    view.do("undo")
    assert not view.scene["proposed"]


def test_a_carry_passes_reviewed_frames_only_to_fill_gaps(study):
    item = Item("a", study.open()[1], 1)
    assert list(legs(item, 46, [44, 48], range(44))) == [[46, 47], [48, 49], [46, 45]]
    long = Video("a", study.root / "videos/long", "a", fps=25)
    vars(long).update(images={}, frames=np.arange(2500), times=np.arange(2500) / 25)
    forwards, backwards = legs(Item("a", long, 1), 1000, [1000], [])
    assert (forwards, backwards) == ([*range(1000, 1251, 5)], [*range(1000, 749, -5)])


@pytest.fixture(scope="module")
def sam(tmp_path_factory):
    """SAM 2 with few layers and random weights, which always finds an object."""
    from transformers import Sam2VideoConfig, Sam2VideoModel

    torch.manual_seed(0)
    widths = [8, 16, 32, 64]
    backbone = {"hidden_size": 8, "embed_dim_per_stage": widths, "blocks_per_stage": [1, 1, 1, 1]}
    backbone["model_type"] = "sam2_hiera_det_model"
    vision = {"backbone_config": backbone, "backbone_channel_list": widths[::-1]}
    model = Sam2VideoModel(Sam2VideoConfig(vision_config=vision, memory_attention_num_layers=1))
    model.mask_decoder.pred_obj_score_head.proj_out.bias.data[:] = 10
    model.save_pretrained(folder := tmp_path_factory.mktemp("sam"))
    return str(folder)


def test_an_outline_replaces_its_earlier_form_and_its_frame_is_prepared_once(study, sam):
    view = view_of(study.write("masks/a/0.png", TISSUE), sam)
    view.do("prepare")
    study.write("videos/a.mp4", "so that nothing can be decoded again")
    points, outlines = [[0.2, 0.2, 2], [0.8, 0.8, 3], [0.5, 0.5, 0]], []
    for prompt in (points[:2], points, points[:2]):
        view.do("outline", label=HOOK, points=prompt, shape=1)
        outlines.append(stored(study))
    assert HOOK in outlines[0]
    assert np.array_equal(outlines[0], outlines[2])
    assert np.array_equal(outlines[1][outlines[1] != HOOK], TISSUE[outlines[1] != HOOK])
    view.look(5).do("outline", label=HOOK, points=[[0.5, 0.5, 1]], shape=2)


def test_sam_carries_the_tools_and_flow_the_tissue_under_them(study, sam):
    key = TISSUE.copy()
    key[10:30, 10:20] = HOOK
    ask_for_round(study.open()[0], study.root.parent / "state", [5, 6], [key, 0 * key])
    view = view_of(study, sam)
    view.do("carry")
    view.look(1).do("accept")
    carried = stored(study, 6)
    assert not np.array_equal(carried, key)
    assert np.array_equal(carried[carried != HOOK], TISSUE[carried != HOOK])


def test_specks_and_pinholes_go_unless_they_are_clicked():
    square = np.pad(np.ones((20, 20), np.float32), 10, constant_values=-1)
    logits = square.copy()
    logits[[2, 35, 20], [2, 5, 20]] *= -1
    square[35, 5] = 1
    assert np.array_equal(without_specks(logits, np.array([[5.5 / 40, 35.5 / 40]])), square)


def test_missing_weights_are_an_error_that_names_the_cure(study):
    view = view_of(study, "nobody/nothing")
    assert "set `sam`" in view.refused("outline", label=HOOK, points=[[0.5, 0.5, 1]], shape=1)


def test_a_round_on_the_built_in_phantom_is_listed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phantom = open_study(defaults.STUDY)
    blank = np.zeros(phantom.videos[0].size, np.uint8)
    ask_for_round(phantom, tmp_path / "state/phantom", [40], [blank])
    practice = open_to_annotate(defaults.STUDY)
    drafts, rounds = state_folders(practice, "")
    editor = MaskEditor(practice, drafts, 1, rounds=rounds)
    assert editor.items[0].name == "round 1: op01_000040"


def test_a_round_a_proposal_and_times_of_the_first_release_open(study):
    manifest = '{"format": 1, "round": 1, "clips": [{"video": "a", "frames": [0, 5]}]}'
    study.write("../state/rounds/round_01/round.json", manifest)
    study.write("../state/rounds/round_01/predicted/a_000000.png", TISSUE)
    study.write("../state/drafts/a/5.png", TISSUE[:, ::-1])
    study.write("../state/timings.csv", "round,clip,workflow,seconds\n1,a_000000,correcting,7.5\n")
    view = view_of(study)
    view.do("accept")
    view.look(5).do("accept")
    view.do("time", seconds=2)
    assert view.scene["seconds"] == 9.5
    assert np.array_equal([stored(study, 0), stored(study, 5)], [TISSUE, TISSUE[:, ::-1]])
