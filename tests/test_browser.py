"""The editors as a person uses them."""

import numpy as np
import pytest
from conftest import Folder
from lab import annotating, expect, needs_chromium
from PIL import Image

from sparsesurg.annotation.rounds import open_round
from sparsesurg.annotation.timings import read_timings
from sparsesurg.study import labels

pytestmark = needs_chromium


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("lab") / "my étude")
    folder.write("study.yaml", "phases: [Open, <b>Close</b>]\ntools: [Grasper, Hook]")
    folder.write("../run/timelines/phases/a.csv", "start,end,phase\n0,5,Open\n5,10,<b>Close</b>")
    video, names = folder.open()[1], {1: "Grasper", 2: "Hook"}
    predicted = [np.pad(np.ones((12, 64), np.uint8), ((0, 36), (0, 0)))] * 3
    open_round(folder.root.parent / "state", 1, [(video, [0, 5, 10])], predicted, names)
    return folder.write("../run/suggestions.csv", "video,frame,time,advice\na,35,7,click")


@pytest.fixture(scope="module")
def lab(study):
    home = study.root.parent
    with annotating(home, study=study.root, timestamps=home / "run", state=home / "state") as lab:
        lab.run_all()
        yield lab


def test_clicks_are_saved_at_once_undone_and_there_after_a_restart(lab, study):
    editor = lab.editor(0)
    lab.drag(editor, editor.locator(".track.clicks"), (0.55, 0.5), (0.15, 0.5))
    lab.press(editor, "1", "n", "2", "ArrowRight", "1", "z")
    assert labels.read_clicks(*study.open()) == [(1, 0), (7, 1)]
    lab.run_all(restart=True)
    expect(lab.editor(0).locator(".pin")).to_have_count(2)
    expect(lab.editor(0).locator(".pin").last).to_have_attribute("title", "<b>Close</b>")
    assert lab.editor(0).locator("b").count() == 0


def test_a_dragged_prediction_becomes_a_label_only_when_approved(lab, study):
    editor = lab.editor(0)
    lab.drag(editor, editor.locator(".track").nth(1), (0.5, 0.5), (0.3, 0.5))
    assert not (study.root / "phases").exists()
    editor.get_by_label("Save timeline").click()
    expect(editor.get_by_role("status")).to_have_text("Saved in phases/.")
    opened, video = study.open()
    assert labels.timeline(opened, video, "phase", video.frames).tolist() == [0] * 15 + [1] * 35


def test_tools_are_marked_and_carried(lab, study):
    lab.press(lab.editor(0), "Home", "ArrowRight", "w", "ArrowRight", "ArrowRight", "c", "End", "x")
    opened, video = study.open()
    expected = [[-1, -1]] + [[0, 1]] * 3 + [[-1, -1]] * 5 + [[0, 0]]
    assert labels.presence(opened, video, video.sample(1)).tolist() == expected


def test_a_mask_is_painted_erased_undone_carried_and_timed(lab, study):
    def stored(frame):
        return np.array(Image.open(study.root / f"masks/a/{frame}.png"))

    editor = lab.editor(1)
    canvas = editor.locator("canvas")
    lab.press(editor, "ArrowRight", "ArrowLeft", "2")
    assert not (study.root / "masks").exists()
    lab.drag(editor, canvas, (0.1, 0.51), (0.5, 0.51))
    assert (stored(0)[24, 8:30] == 2).all()
    lab.press(editor, "e")
    lab.drag(editor, canvas, (0.51, 0.01), (0.51, 0.3))
    assert stored(0)[5, [20, 32]].tolist() == [1, 0]
    lab.press(editor, "z", "p")
    for corner in ((0.7, 0.6), (0.9, 0.6), (0.9, 0.9), (0.7, 0.9)):
        lab.drag(editor, canvas, corner)
    lab.press(editor, "Enter", "c", "ArrowRight", "Enter", "x")
    assert stored(0)[[5, 36], [32, 51]].tolist() == [1, 2]
    assert np.array_equal(stored(5), stored(0))  # the picture doesn't move
    assert not stored(10).any()
    log = read_timings(study.root.parent / "state/timings.csv")
    assert log.iloc[0, :3].tolist() == [1, "a_000000", "correcting"]
    assert log.seconds[0] > 0
