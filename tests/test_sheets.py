"""Tables as spreadsheets and labelling programs write them, for one video or for all."""

from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sparsesurg.annotation.journal import Journal
from sparsesurg.errors import InputError
from sparsesurg.study import labels
from sparsesurg.study.check import checked_study
from sparsesurg.study.editing import stored_rows
from sparsesurg.study.remarks import remarks
from sparsesurg.study.scoring import open_labels, prediction_files, row_times

LONG = "Case 12 (Dr K) 2026-03-01"
BORIS = "Time,Media file path,Total length,FPS,Subject,Behavior,Comment,Status\n"
BORIS_8 = "Observation id,Time offset (s),Subject,Behavior,Behavior type,Time,Image index\n"


def opened(root, files, videos=("a",), fps=1):
    """A study of hour-long videos. A dictionary of rows by tab is a workbook."""
    (root / "videos").mkdir(exist_ok=True)
    for name in videos:
        np.save(root / "videos" / f"{name}.npy", np.ones((round(3600 * fps), 1), bool))
    rates = "video,fps\n" + "".join(f"{name},{fps}\n" for name in videos)
    for name, content in ({"videos.csv": rates} | files).items():
        (root / name).parent.mkdir(exist_ok=True)
        if isinstance(content, dict):
            book = openpyxl.Workbook(write_only=True)
            for tab, rows in content.items():
                sheet = book.create_sheet(tab)
                for row in rows:
                    sheet.append(row)
            book.save(root / name)
        else:
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return checked_study(root)[0]


def changes(study, video=None, task="phase"):
    """The frames at which a video's timeline changes, and to what."""
    video, names = video or study.videos[0], [*labels.class_names(study, task), None]
    line = labels.timeline(study, video, task, video.frames)
    return {int(i): names[line[i]] for i in np.flatnonzero(np.diff(line, prepend=-2))}


def events(header, row, *rows):
    return header + "".join(row.format(*cells) + "\n" for cells in rows)


STATES = ((0, "A", "START"), (750, "B", "START"), (750, "A", "STOP"), (900, "Bleed", "POINT"))
STATES += ((1800, "B", "STOP"),)


@pytest.mark.parametrize(
    "table",
    [
        events(
            "Observation id,1\nTime offset (s),0\n\n" + BORIS, "{},a.mp4,3600,25,,{},,{}", *STATES
        ),
        events(BORIS_8, "1,0.000,No focal subject,{1},{2},{0},NA", *STATES),
        "Behavior,Behavior type,Start (s),Stop (s)\n"
        "A,STATE,0,749.999\nB,STATE,750,1800\nC,POINT,9,9",
        "Begin Time - msec\tEnd Time - msec\tAnnotation\n0\t750000\tA\n750000\t1800000\tB",
        "start_min,duration_min,label\n0,12.5,A\n12.5,17.5,B",
        "time,end,phase\n0,750,A\n750,1800,B\n10,20,A\n30,40,A",
        "Start frame,End frame,Phase\n0,749,A\n750,1799,B",
        "Start frame,End frame,Phase\n0,750,A\n750,1799,B",
        "Start,Phase\n12:00:00 AM,A\n12:12:30 AM,B\n12:30:00 AM,",
        "time,phase\n0:00,A\n12:30,B\n30:00:00,",
        "time,phase\n0:00:00,A\n12:30:00,B\n30:00:00,",
    ],
)
def test_other_programs_tables_give_the_same_timeline(tmp_path, table):
    study = opened(tmp_path, {"phases/a.csv": table})
    assert changes(study) == {0: "A", 750: "B", 1800: None}
    assert labels.class_names(study, "phase") == ["A", "B"]


def test_minutes_and_seconds_typed_into_excel_are_read_as_they_were_meant(tmp_path):
    rows = [["time", "phase"], [time(0), "A"], [time(12, 30), "B"], [timedelta(hours=30), "C"]]
    study = opened(tmp_path, {"phases/a.xlsx": {"Sheet1": rows}})
    assert changes(study) == {0: "A", 750: "B", 1800: "C"}


@pytest.mark.parametrize(
    ("fps", "cell", "seconds"),
    [
        (25, "00:04:09:04", 249.16),
        (1, "00:04:09:04", 249.16),
        (5, "00:04:09:27", 249.9),
        (30_000 / 1001, "00:50:00:00", 3003),
        (30_000 / 1001, "00:50:00;00", 2999.997),
    ],
)
def test_a_timecode_counts_frames_at_the_videos_rate(tmp_path, fps, cell, seconds):
    study = opened(tmp_path, {"timestamps/a.csv": f"Timecode,Phase\n{cell},A"}, fps=fps)
    assert labels.read_clicks(study, study.videos[0]) == [(pytest.approx(seconds, abs=1e-3), 0)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("time,phase\n12:30:00,A\n12:45:00,B", "Excel takes 12:30 for hours"),
        ("time,phase\n12:30:00,A\n40:10:00,B\n0:55:00,C", "Excel takes 12:30 for hours"),
        ("time,phase\n0:05:00,A\n1:20:00,B", "ends at 3599 s"),
        ("time,phase\n0:00,A\n0:20,B\n0:45,C", r"end their columns' names in \(h:mm\)"),
        ("time,phase\n0,A\n0.01,B\n0.03,C", "fractions of a day"),
        ("time,phase,status\n0,A,START\n9,A,STOP\n10,B,START", "line 4: this never stops"),
        ("time,phase,status\n0,A,START\n9,B,STOP", "line 3: this stops what has not started"),
        ("start,end,phase\n0,1000,A\n100,200,A\n300,400,B", "line 4: it contradicts line 2"),
        ("time;phase\n600;A\n1,800;B", "line 3: '1,800' may have a thousands separator"),
        ("video,time,phase\na,0,A\nb,5,B", "has rows of 'b' too"),
    ],
)
def test_times_that_could_be_misread_are_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, {"phases/a.csv": table}, "ab")


def test_a_columns_name_can_give_its_unit_and_early_labels_are_remarked_on(tmp_path):
    files = {"phases/a.csv": "time (h:mm),phase\n0:00,A\n0:20,B\n0:45,C"}
    study = opened(tmp_path, files | {"timestamps/a.csv": "time,phase\n5,A\n40,B"})
    assert changes(study) == {0: "A", 1200: "B", 2700: "C"}
    assert remarks(study)[0].endswith("first tenth; check their times and fps: a (timestamps).")


@pytest.mark.parametrize("repeat", ["10:20", "10:00"])
def test_a_typed_list_of_changes_may_repeat_a_label(tmp_path, repeat):
    table = f"time,phase\n0:00,A\n5:00,B\n{repeat},B\n15:00,C\n20:00,D\n50:00,E"
    found = changes(opened(tmp_path, {"phases/a.csv": table}))
    assert found == {0: "A", 300: "B", 900: "C", 1200: "D", 3000: "E"}


def test_names_that_differ_in_their_numbers_or_signs_stay_apart(tmp_path):
    names = ["Step 1-1", "Step 11", "CVS", "CVS-", "1", "-1"]
    rows = "".join(f"{500 * n},{name}\n" for n, name in enumerate([*names, "step 1_1"]))
    assert (
        labels.class_names(opened(tmp_path, {"steps/a.csv": f"time,step\n{rows}"}), "step") == names
    )


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Prép", "cp1252"), ("Ø µ°±", "cp1252"), ("準備", "utf-16"), ("✓ ✗", "utf-8"), ("É", "utf-8")],
)
def test_text_is_read_as_windows_saves_it(tmp_path, name, encoding):
    study = opened(tmp_path, {"phases/a.txt": f"time\tphase\r\n0\t{name}".encode(encoding)})
    assert changes(study) == {0: name}


@pytest.mark.parametrize(
    "table",
    [
        "start,end,Grasper,Hook\n0,100,Y,N\n100,200,y,y\n200,400,N,1",
        "start,end,Grasper,Hook,Seen by\n0,200,x,,Kim\n100,400,,X,",
        "time;Grasper;Hook\n0;WAHR;FALSCH\n100;WAHR;WAHR\n200;FALSCH;WAHR",
        "start,end,Instrument\n0,200,Grasper\n100,400,hook",
        "time,tool\n0,Grasper\n100,Grasper\n100,Hook\n200,Hook",
        "time,tools\n0,Grasper\n100,Grasper + Hook\n200,Hook",
        events(
            BORIS_8,
            "1,0,,{1},{2},{0},NA",
            *((0, "Grasper", "START"), (100, "Hook", "START")),
            *((200, "Grasper", "STOP"), (400, "Hook", "STOP")),
        ),
    ],
)
def test_tools_may_be_marked_or_listed(tmp_path, table):
    study = opened(tmp_path, {"tools/a.csv": table})
    assert [name.title() for name in labels.class_names(study, "tool")] == ["Grasper", "Hook"]
    seen = labels.presence(study, study.videos[0], np.array([50, 150, 250]))
    assert seen.tolist() == [[1, 0], [1, 1], [0, 1]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("time,Hook\n0,✓\n9,x", "both ticks and crosses"),
        ("time,Hook\n0,1\n9,x", "Hook 'x' should be 1 or 0"),
        ("time,left,right\n0,Hook,Grasper", "names no tool"),
        ("time,tool,present\n0,Hook,0", "both a column of tools and 'present'"),
    ],
)
def test_marks_that_could_mean_either_are_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, {"tools/a.csv": table})


CLICKS = [["Case", "Time", "Phase"], ["Case 12", "4:09", "A"], [None, "20:00", "B"], [1, 600, "B"]]
SHEETS = [
    ("timestamps.xlsx", {"Clicks": CLICKS, "Key": [["A is the first phase"]]}),
    ("timestamps/all.csv", "video,time,phase\ncase 12,249,A\nCase 1,600,B\nCase 12,1200,B"),
    ("timestamps.csv", "Case,Length,A,B\nCase 12,1:00:00,4:09,20:00\nCase 1,1:00:00,,10:00"),
    (
        "timestamps/surgeon.xlsx",
        {
            "Case 12": [["time", "phase"], [249, "A"], [1200, "B"]],
            "Case 1": [["time", "phase"], [600, "B"]],
        },
    ),
]


def all_clicks(study):
    return [labels.read_clicks(study, video) for video in study.videos]


@pytest.mark.parametrize(("name", "sheet"), SHEETS)
def test_one_sheet_serves_all_cases_and_an_edit_loses_and_doubles_no_row(tmp_path, name, sheet):
    files = {name: sheet, "study.yaml": "phases: [A, B]"}
    study = opened(tmp_path, files, ("Case 1", LONG, "Case 2"))
    assert all_clicks(study) == [[(600, 1)], [(249, 0), (1200, 1)], []]
    before, journal, undoing = (tmp_path / name).read_bytes(), Journal(), {}
    for video, rows in zip(study.videos[1:], ([(249, "A")], [(7, "B")]), strict=True):
        table = pd.DataFrame(rows, columns=["time", "phase"])
        undoing |= journal.write(stored_rows(study, video, "timestamps", table))
    assert all_clicks(checked_study(tmp_path)[0]) == [[(600, 1)], [(249, 0)], [(7, 1)]]
    assert (tmp_path / name).read_bytes() == before
    journal.write(undoing)
    assert all_clicks(study.refreshed("timestamps"))[1] == [(249, 0), (1200, 1)]


def test_an_edit_cannot_drop_marks_of_being_out_of_the_body(tmp_path):
    study = opened(tmp_path, {"phases/a.csv": "time,phase,Out of body\n0,A,1"})
    with pytest.raises(InputError, match="would lose the column 'Out of body'"):
        stored_rows(study, study.videos[0], "phases", pd.DataFrame())


def test_rows_that_change_after_an_edit_are_not_passed_over(tmp_path):
    study = opened(tmp_path, {"phases.csv": "video,time,phase\na,0,A\nb,0,A"}, "ab")
    table = pd.DataFrame({"frame": [0], "phase": ["B"]})
    Journal().write(stored_rows(study, study.videos[0], "phases", table))
    study = opened(tmp_path, {"phases.csv": "video,time,phase\nb,0,C\na,0,A"}, "ab")
    assert [changes(study, video) for video in study.videos] == [{0: "B"}, {0: "C"}]
    with pytest.raises(InputError, match="have changed since"):
        opened(tmp_path, {"phases.csv": "video,time,phase\na,0,A\na,99,C"}, "ab")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"steps.csv": "case,time,step\nCase 3,0,A"}, "line 2: 'Case 3' matches no video"),
        ({"steps.csv": 'case,time,step\n1,2.5,A\n2,"1,800",A'}, "thousands separator"),
        ({"steps.csv": "time,step\n0,A"}, "whose row is this"),
        ({"steps.csv": "case,time,step\nCase 2,0,A\nCase 2 redo,9,B"}, "can't both be"),
        ({"phases/Case 1.xlsx": {"K": CLICKS[:2], "L": CLICKS[::3]}}, "both 'K' and 'L'"),
    ],
)
def test_rows_that_belong_nowhere_are_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path, files, ("Case 1", "Case 2 redo"))


def test_labels_open_without_their_videos_beside_any_programs_predictions(folder, tmp_path):
    (folder.root / "videos/a.mp4").unlink()
    folder.write("phases/a.csv", "frame,phase\n0,A\n50,B").write(
        "phases/b.csv", "start,end,phase\n0,2,B"
    )
    folder.write("masks/c/7.png", np.zeros((6, 8), np.uint8))
    rows = "".join(f"{n}\t{'AB'[n >= 25]}\n" for n in range(0, 100, 25))
    folder.write("../predicted/a-phase.txt", f"Frame\tPhase\n{rows}").write(
        "../predicted/z.csv", ""
    )
    folder.write("../predicted/b.csv", "frame,time,label,confidence\n0,0,A,1\n30,1,B,1")
    study = open_labels(folder.root, tmp_path / "predicted")
    a, b, c = study.videos
    files, strays = prediction_files(tmp_path / "predicted", study.videos)
    assert ([path.name for path in strays], c.size, a.absent) == (["z.csv"], (6, 8), True)
    assert (changes(study, a), len(a.frames), len(b.frames)) == ({0: "A", 50: "B"}, 76, 50)
    assert labels.timeline_in(files[a], study, a, np.array([24, 25])).tolist() == [0, 1]
    assert labels.timeline_in(files[b], study, b, np.array([24, 25])).tolist() == [0, 1]
    assert (row_times(files[a], a).tolist(), row_times(files[b], b)) == ([0, 25, 50, 75], None)
