"""The timeline editor's side in the kernel."""

import numpy as np
import openpyxl
import pytest
from notebooks import files

from sparsesurg.annotation.opening import open_to_annotate
from sparsesurg.annotation.timelines import TimelineEditor
from sparsesurg.errors import InputError
from sparsesurg.study import labels


def editor(folder, **names):
    opened = open_to_annotate(folder.root, **{"phases": "Open, Close", "tools": "Hook"} | names)
    return TimelineEditor(opened, folder.root.parent / "state", 1)


def test_a_persons_own_file_is_extended_backed_up_and_restored_by_undo(folder):
    book = openpyxl.Workbook()
    for row in (["time", "phase", "notes"], [2.4, "Close", "bleeding"]):
        book.active.append(row)
    (folder.root / "timestamps").mkdir()
    book.save(folder.root / "timestamps/a.xlsx")
    before, one = files(folder.root), editor(folder)
    one.handle("click", position=7, phase=one.scene["phases"].index("Open"))
    assert labels.read_clicks(*folder.open()) == [(pytest.approx(2.4), 0), (7, 1)]
    assert list(files(folder.root / "timestamps/.originals").values()) == [
        before["timestamps/a.xlsx"]
    ]
    one.handle("undo")
    assert {k: v for k, v in files(folder.root).items() if ".originals" not in k} == before


def test_two_editors_keep_each_others_clicks(folder):
    first, second = editor(folder), editor(folder)
    first.handle("click", position=1, phase=0)
    second.handle("click", position=5, phase=1)
    first.handle("undo")
    assert "changed elsewhere" in first.scene["status"]
    first.handle("click", position=1, phase=1)
    assert first.scene["clicks"] == [(1, 1), (5, 1)]


def test_a_draft_outlives_the_editor(folder):
    one = editor(folder)
    one.handle("begin", position=2, phase=0)
    one.handle("begin", position=6, phase=1)
    one.handle("drag", start=6, to=8)
    again = editor(folder)
    assert again.scene["timeline"] == [(0, 2, -1), (2, 8, 0), (8, 10, 1)]
    again.handle("approve")
    assert again.scene["origin"] == "saved"
    study, video = folder.open()
    expected = np.repeat([-1, 0, 1], [10, 30, 10])
    assert np.array_equal(labels.timeline(study, video, "phase", video.frames), expected)


def test_a_faulty_file_is_shown_and_left_alone(folder):
    folder.write("study.yaml", "phases: [Open, Close]").write(
        "timestamps/a.csv", "time,phase\n1,Opn"
    )
    before, one = files(folder.root), editor(folder)
    one.handle("click", position=3, phase=0)
    assert "Did you mean 'Open'" in one.scene["status"]
    assert files(folder.root) == before
    with pytest.raises(InputError, match="Add the phase 'Cut'"):
        editor(folder, phases="Cut")


def test_frames_around_an_out_of_body_click_are_not_shown(folder):
    folder.write("study.yaml", "phases: [In, Out]\nout_of_body: Out")
    study, video = folder.write("timestamps/a.csv", "time,phase\n1,In\n4,Out\n7,In").open()
    assert labels.in_body(study, video, video.sample(1)).tolist() == [0, 5, 35, 40, 45]
