"""Nothing in a study is ignored in silence: it is read, refused or named."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write_video

from sparsesurg.commands.cli import main
from sparsesurg.errors import InputError
from sparsesurg.study import labels
from sparsesurg.study.check import checked_study
from sparsesurg.study.filenames import VideoNames, frame_numbers
from sparsesurg.study.folder import groups, open_study
from sparsesurg.study.remarks import remarks

PICTURE = np.zeros((8, 8, 3), np.uint8)
TIMELINE = "start,end,phase\n0,4,Lens\n4,10,Cut"


def filled(folder, files):
    for name, content in files.items():
        folder.write(name, content)
    return checked_study(folder.root)[0]


@pytest.mark.parametrize(
    "files",
    [
        {"Phases/a.csv": TIMELINE, "study.yml": "out_of_body: lens"},
        {"phase/A.csv.txt": TIMELINE, "Study.yaml.txt": "Out of body: [Lens]".encode("utf-16")},
        {"phases/a-phase.txt": TIMELINE.replace("Lens", "Out of body")},
        {"steps/a.csv": TIMELINE.replace("phase", "step"), "study.yaml": "out_of_body: Lens"},
        {"out-of-body/a.csv": "From,To\n0,4"},
        {"out_of_body/a.csv": "start,end\n0,4\n1,2\n2.2,2.4", "out_of_body/a.xls": b"source"},
        {"out_of_body/a.csv": "time,status\n0,START\n4,STOP"},
        {"out_of_body.csv": "video,start_frame,end_frame\na.mp4,0,19"},
        {"tools/a.csv": "time,Hook,out_of_body\n0,0,1\n4,1,0"},
        {"phases/a.csv": "time,phase\n0,Outside\n1,Outside\n4,Cut\n5,Cut\n6,Cut\n7,Cut\n8,Cut"},
    ],
)
def test_frames_marked_out_of_the_body_in_any_usual_way_are_withheld(folder, files):
    study = filled(folder, files)
    assert labels.in_body(study, study.videos[0], np.arange(50)).tolist() == list(range(20, 50))


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("video.csv", "video,patient,split,fps\na,p,test,30"),
        ("Videos.CSV", "File name;Patient ID;Subset;Frame rate\nC:\\data\\a.mp4;p;Test set;30"),
        ("videos.csv.txt", "Case,Subject,Group,fps\na,p,holdout,30"),
    ],
)
def test_the_list_of_videos_is_read_under_its_usual_names(folder, name, table):
    (video,) = filled(folder, {name: table}).videos
    assert (video.patient, video.split, video.fps) == ("p", "test", 30)


def test_a_column_can_be_grouped_by_as_it_is_written(folder):
    assert list(groups(filled(folder, {"videos.csv": "video,subset\na,val"}), "subset")) == [
        "subset=val"
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("videos.xls", b"", "Save it as videos.xlsx"),
        ("vidoes.csv", "video", "takes it as videos.csv"),
        ("videos/videos.csv", "video", "Move it into"),
        ("metadata.csv", "case,set\na,test", "seems to give a split"),
        ("test.txt", "a", "seems to give a split"),
        ("videos.csv", "video,is_test\na,1", "rename the column 'is_test' to 'split'"),
        ("videos/test/b.mp4", b"", "give their split in videos.csv"),
        ("b.mp4", b"", "Move it into"),
        ("phses/a.csv", TIMELINE, "takes it as phases/"),
        ("phases/a.ods", b"", r"a\.ods is not read"),
        ("phases/rater1/a.csv", TIMELINE, "rater1 is not read"),
        ("phases.csv", "video,time,phase,split\na,0,A,test", "Give the split in videos.csv"),
        ("masks/a_0.png", PICTURE, "masks/<video>/<frame>.png"),
        ("masks/a/0.tif", PICTURE, r"0\.tif is not read"),
        ("masks/a/Hook/0.png", PICTURE, "Hook is not read"),
        ("study.yaml", "tools: [A]\ntools: [B]", "line 2 has 'tools' again"),
        ("study.yaml", "detect_out_of_body: never", "should be true or false"),
        ("study.yaml", "out_of_body: {a: b}", "a name, or a list"),
        ("study.yaml", "steps: [Lens]\nout_of_body: Lense", "Did you mean 'Lens'"),
        ("out_of_body/a.csv", "time\n3", "Add the ends"),
    ],
)
def test_what_seems_meant_to_be_read_and_is_not_is_refused(folder, name, content, message):
    with pytest.raises(InputError, match=message):
        filled(folder, {name: content})


def test_whatever_else_is_there_is_named(folder):
    files = {
        "videos/a.xml": "<clip/>",
        "videos/a.rec": b"",
        "phases_old/a.csv": "",
        "README.md": "",
    }
    files |= {"phases/a.csv": TIMELINE, "phases/a (1).csv": TIMELINE, "phases/Thumbs.db": b""}
    shutil.copy(folder.root / "videos/a.mp4", folder.root / "videos/a - Copy.mp4")
    study = filled(folder, files | {"phases.csv": "id,name\n0,Lens"})
    assert [video.name for video in study.videos] == ["a"]
    assert remarks(study) == [
        "Not read: videos/a.rec, videos/a.xml, phases_old, phases.csv.",
        "Not read, as copies: videos/a - Copy.mp4.",
    ]


def test_a_plain_folder_may_hold_a_video_in_parts(folder):
    for name in ("00001.mts", "00003.m2ts"):
        write_video(folder.root / "videos/b" / name, np.arange(10) / 5)
    study = open_study(folder.root / "videos")
    assert [len(video.frames) for video in study.videos] == [50, 20]
    assert remarks(study) == ["Videos whose parts skip a number: b."]


def test_copies_of_frames_are_left_out_but_a_changed_mask_is_not(folder):
    for name in ("030", "030 (1)", "135 (1)", "140", "140 - Copy", "140 copy 2", "Copy of 140"):
        folder.write(f"videos/b/{name}.png", PICTURE + len(name))
    folder.write("masks/b/30.png", PICTURE).write("masks/b/30 (1).png", PICTURE)
    video = checked_study(folder.root)[0].videos[1]
    assert video.frames.tolist() == [30, 135, 140]
    assert [picture.max() for picture in video.read([30, 140])] == [3, 3]
    with pytest.raises(InputError, match=r"30 \(1\)\.png differs from 30\.png"):
        filled(folder, {"masks/b/30 (1).png": PICTURE + 255})


@pytest.mark.parametrize(
    "names",
    [
        ("op7 (10).png", "op7 (20).png"),
        ("frame_0010_jpg.rf.9a3fbe2c.jpg", "frame_0020_jpg.rf.77c0d41e.jpg"),
        ("9a3fbe2c-frame_10.png", "77c0d41e-frame_20.png"),
        ("10_cam2.png", "20_cam2.png"),
    ],
)
def test_the_frame_is_the_number_that_varies(names):
    assert frame_numbers([Path(name) for name in names]) == [10, 20]


def test_a_short_name_finds_a_video_only_if_it_can_mean_nothing_else():
    full = "Case 12 (Dr K) 2026-03-01"
    names = VideoNames([full, "Case 1", "2026-01-05 Case 7", "Case 8 a", "Case 8 b", "op4_00080"])
    assert {names.find(text) for text in ("Case 12", "case012", "12", f"{full}.MP4")} == {full}
    assert [names.find(text) for text in ("1", "7")] == ["Case 1", "2026-01-05 Case 7"]
    for text in ("3", "Case 2", "op4", "Case 12b", ""):
        with pytest.raises(ValueError, match="matches no video"):
            names.find(text)
    with pytest.raises(ValueError, match="could mean 'Case 8 a' or 'Case 8 b'"):
        names.find("Case 8")


def test_masks_of_test_videos_are_enough_for_surgmint(folder, capsys):
    folder.write("videos.csv", "video,split\na,test").write("study.yaml", "tools: [Hook]")
    main(["check", str(folder.write("masks/a/0.png", np.ones((48, 64), np.uint8)).root)])
    assert "surgmint: can run" in capsys.readouterr().out
