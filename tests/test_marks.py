"""The timeline editor's side in the kernel. Video `a` has 50 frames, and a step is five."""

import shutil
from itertools import combinations

import numpy as np
import openpyxl
import pytest
from conftest import write_video
from lab import View
from notebooks import files
from PIL import ImageColor

from sparsesurg.annotation.items import Item
from sparsesurg.annotation.opening import earlier_out, open_to_annotate
from sparsesurg.annotation.pictures import played
from sparsesurg.annotation.timelines import TimelineEditor
from sparsesurg.errors import InputError
from sparsesurg.study import labels
from sparsesurg.views.theme import colour, tool_colour


def editor(folder, run=None, phases="Open, Close", tools="Grasper, Hook"):
    opened = open_to_annotate(folder.root, phases, tools)
    return TimelineEditor(opened, folder.root.parent / "state", 1, run and folder.root.parent / run)


def names(view):
    return [(phase["name"], phase["colour"]) for phase in view.scene["phases"]]


def test_a_persons_own_file_is_extended_backed_up_and_restored_by_undo(folder):
    book = openpyxl.Workbook()
    for row in (["time", "phase", "notes"], [2.4, "Close", "bleeding"]):
        book.active.append(row)
    (folder.root / "timestamps").mkdir()
    book.save(folder.root / "timestamps/a.xlsx")
    view, before = View(editor(folder)), files(folder.root)
    view.look(35).do("click", phase=1)
    assert labels.read_clicks(*folder.open()) == [(pytest.approx(2.4), 0), (7, 1)]
    assert list(files(folder.root / "timestamps/.originals").values()) == [
        before["timestamps/a.xlsx"]
    ]
    view.do("undo")
    assert {k: v for k, v in files(folder.root).items() if ".originals" not in k} == before
    view.do("redo")
    assert view.scene["clicks"] == [(12, 0), (35, 1)]


def test_rows_in_a_sheet_for_all_cases_are_neither_lost_nor_doubled(folder):
    write_video(folder.root / "videos/b.mp4", np.arange(50) / 5)
    folder.write("timestamps/all.csv", "video,time,phase\na,1,Open\nb,2,Open\na,8,Close")
    view = View(editor(folder))
    view.look(20).do("click", phase=0)
    view.look(40).do("unclick")
    study, _ = folder.open()
    clicks = [labels.read_clicks(study, video) for video in study.videos]
    assert clicks == [[(1, 0), (4, 0)], [(2, 0)]]
    view.do("undo")
    view.do("undo")
    assert view.scene["clicks"] == [(5, 0), (40, 1)]


@pytest.mark.parametrize("kernels", [1, 2])
def test_each_person_undoes_their_own_click(folder, kernels):
    first = View(editor(folder))
    second = View(first.editor if kernels == 1 else editor(folder))
    first.look(5).do("click", phase=0)
    second.do("click", index=25, phase=1)
    first.do("undo")
    assert first.scene["clicks"] == [(25, 1)]
    first.do("redo")
    second.look(5).do("click", phase=1)
    assert "changed elsewhere" in first.refused("undo")
    assert first.scene["clicks"] == [(5, 1), (25, 1)]


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        ({"command": "tool", "tool": 0}, {"command": "tool", "tool": 0}),
        ({"command": "drag", "start": 25, "to": 10}, {"command": "approve"}),
        ({"command": "click", "phase": 0}, {"command": "click", "phase": 1}),
    ],
)
def test_a_change_made_elsewhere_is_shown_before_it_can_be_acted_on(folder, theirs, mine):
    folder.write("../state/drafts/a.csv", "frame,phase\n0,Open\n25,Close")
    me, other = View(editor(folder)), View(editor(folder))
    other.do(**theirs)
    before = files(folder.root.parent)
    assert "changed elsewhere" in me.refused(**mine)
    assert files(folder.root.parent) == before
    me.do(**mine)


def test_a_tool_is_carried_over_a_stretch_that_has_marks(folder):
    view = View(editor(folder))
    view.look(5).do("tool", tool=0)
    view.look(40).do("carry")
    view.look(17).do("tool", tool=1)
    view.look(30).do("carry", source=17, tools=[1])
    grasper, hook = view.scene["presence"]
    assert grasper == [(0, 5, -1), (5, 45, 1), (45, 50, -1)]
    assert hook == [(0, 5, -1), (5, 15, 0), (15, 35, 1), (35, 45, 0), (45, 50, -1)]
    assert "Switch a tool" in view.refused("carry")
    view.do("range", tool=0, start=22, end=48, value=0)
    view.do("range", tool=0, start=0, end=8, value=-1)
    assert view.scene["presence"][0] == [(0, 8, -1), (8, 22, 1), (22, 48, 0), (48, 50, -1)]


def test_a_draft_outlives_the_editor_and_a_contradiction_is_told(folder):
    view = View(editor(folder))
    view.look(10).do("begin", phase=0)
    view.look(30).do("begin", phase=1)
    view.do("drag", start=30, to=41)
    view.look(35).do("click", phase=1)
    again = View(editor(folder))
    assert again.scene["timeline"] == [(0, 10, -1), (10, 41, 0), (41, 50, 1)]
    answer = again.do("approve")
    assert "contradicts 1 click" in answer["warning"]
    assert answer["summary"]["review"] == "1 click to check"
    assert (again.scene["origin"], again.scene["advice"]) == ("saved", [(35, "conflict")])
    study, video = folder.open()
    expected = np.repeat([-1, 0, 1], [10, 31, 9])
    assert np.array_equal(labels.timeline(study, video, "phase", video.frames), expected)


def test_answered_suggestions_are_not_offered_again(folder):
    folder.write("timestamps/a.csv", "frame,phase\n6,Open\n45,Close")
    rows = "a,5,1,check\na,20,4,click\na,35,7,click\na,45,9,check"
    folder.write("../run/suggestions.csv", f"video,frame,time,advice\n{rows}")
    view = View(editor(folder, "run"))
    assert [index for index, _ in view.scene["advice"]] == [6, 20, 35, 45]
    view.look(21).do("click", phase=0)
    view.look(6).do("click", phase=0)
    view.look(45).do("unclick")
    assert View(editor(folder, "run")).scene["advice"] == [(35, "click")]
    assert "no click here" in view.refused("unclick")


def test_the_model_learns_from_all_clicks_but_a_test_patients(folder, monkeypatch):
    from sparsesurg.methods.recogniser import PhaseRecogniser

    fit, taught = PhaseRecogniser.fit, []
    monkeypatch.setattr(
        PhaseRecogniser, "fit", lambda *given: taught.extend(given[3]) or fit(*given)
    )
    monkeypatch.setattr(PhaseRecogniser, "disputed", lambda _, __, clicks, ___: [clicks.argmax()])
    (folder.root / "videos/a.mp4").unlink()
    rng, truths = np.random.default_rng(0), {}
    for name in "abcdef":
        truths[name] = np.repeat([0, 1, 2], rng.integers(25, 60, 3))
        noise = rng.normal(0, 0.15, (len(truths[name]), 8))
        np.save(folder.root / f"videos/{name}.npy", np.float32(np.eye(8)[truths[name]] + noise))
    folder.write("videos.csv", "video,split\ne,test")
    view = View(editor(folder, phases="A, B, C"))
    assert view.ask("open")["steps"][:2] == [0, 1]
    assert "holds features" in view.refused("picture")
    assert "at least two phases" in view.refused("fit")
    for item, name in enumerate("abcde"):
        for phase in range(3):
            index = int(np.flatnonzero(truths[name] == phase).mean())
            view.look(index, item).do("click", phase=phase)
    view.do("fit")
    assert taught == list("abcd")
    assert (index, "check") in view.scene["advice"]
    assert view.look(0, 5).scene["origin"] == "predicted"
    predicted = np.concatenate([[phase] * (b - a) for a, b, phase in view.scene["timeline"]])
    assert (predicted == truths["f"]).mean() > 0.9
    assert "click" in dict(view.scene["advice"]).values()


def test_names_keep_their_keys_and_colours(folder):
    view = View(editor(folder, phases="A, B, C"))
    view.do("name", kind="phase", text="D, e: f")
    for index, phase in ((5, 4), (15, 0), (25, 3)):
        view.look(index).do("click", phase=phase)
    assert [name for name, _ in names(view)] == ["A", "B", "C", "D", "e: f"]
    assert names(View(editor(folder, phases="", tools=""))) == names(view)


def test_names_that_only_the_files_hold_keep_their_keys_too(folder):
    folder.write("timestamps/a.csv", "time,phase\n1,B\n5,A")
    View(editor(folder, phases="", tools="")).look(5).do("unclick")
    assert [name for name, _ in names(View(editor(folder, phases="", tools="")))] == ["B", "A"]


def test_no_two_classes_have_one_colour():
    assert len({shade(n) for shade in (colour, tool_colour) for n in range(100)}) == 200
    usual = [ImageColor.getrgb(shade(n)) for shade in (colour, tool_colour) for n in range(10)]
    assert min(np.linalg.norm(np.subtract(*pair)) for pair in combinations(usual, 2)) > 40


def test_a_faulty_file_is_shown_and_left_alone(folder):
    folder.write("study.yaml", "phases: [Open, Close]")
    view = View(editor(folder.write("timestamps/a.csv", "time,phase\n1,Opn")))
    before = files(folder.root)
    assert "Did you mean 'Open'" in view.scene["error"]
    assert "Did you mean 'Open'" in view.refused("click", phase=0)
    assert files(folder.root) == before


def test_relative_paths_are_found_from_the_notebooks_folder(folder, monkeypatch):
    folder.write("../notebooks/features.py", "").write("../runs/t/suggestions.csv", "")
    monkeypatch.chdir(folder.root.parent / "notebooks")
    assert open_to_annotate(folder.root.name).root == folder.root
    assert earlier_out("runs/t", "timestamps") == folder.root.parent / "runs/t"
    with pytest.raises(InputError, match="timestamps=runs/x"):
        earlier_out("runs/x", "timestamps")


def test_a_run_of_the_first_release_is_offered(released):
    shutil.rmtree("study/phases")
    opened = open_to_annotate("study")
    view = View(TimelineEditor(opened, released / "state", 1, earlier_out("runs/timestamps", "")))
    assert view.scene["origin"] == "predicted"
    assert len(view.scene["timeline"]) > 2
    assert "click" in dict(view.scene["advice"]).values()


def test_fast_play_skips_frames_and_skimming_shows_key_frames(folder):
    _, video = folder.open()
    item = Item("a", video, 1)
    assert played(item, 40, 1, False).tolist() == list(range(41, 50))
    assert played(item, 40, 16, False).tolist() == [43, 46, 49]
    assert played(item, 20, 16, True).tolist() == [*video.keyframes[video.keyframes > 20], 49]
    assert not len(played(item, 49, 1, False))


def test_frames_around_an_out_of_body_click_are_not_shown(folder):
    folder.write("study.yaml", "phases: [In, Out]\nout_of_body: Out")
    study, video = folder.write("timestamps/a.csv", "time,phase\n1,In\n4,Out\n7,In").open()
    assert labels.in_body(study, video, video.sample(1)).tolist() == [0, 5, 35, 40, 45]


def test_labels_saved_by_another_program_show_at_once(folder):
    folder.write("phases/a.csv", "time,phase\n0,Open\n4,Close")
    folder.write("tools/a.csv", "time,Grasper,Hook\n0,1,0\n4,0,0")
    opened = editor(folder)
    assert opened.perform("scene")["timeline"] == [(0, 20, 0), (20, 50, 1)]
    folder.write("phases/a.csv", "time,phase\n0,Open\n6,Close")
    folder.write("tools/a.csv", "time,Grasper,Hook\n0,1,0\n6,0,0")
    scene = opened.perform("scene")
    assert scene["timeline"] == [(0, 30, 0), (30, 50, 1)]
    assert scene["presence"][0] == [(0, 30, 1), (30, 50, 0)]
