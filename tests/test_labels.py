import numpy as np
import openpyxl
import pytest

from sparsesurg.errors import InputError
from sparsesurg.study.check import checked_study
from sparsesurg.study.labels import class_names, clicks, in_body, presence, timeline

SECONDS = np.arange(0, 50, 5)
EXPECTED = [0, 0, 0, 0, 1, 1, 1, 1, 1, 1]


def phases(folder, table, settings="phases: [Prép, Cut]"):
    study, video = folder.write("study.yaml", settings).write("phases/a.csv", table).open()
    return timeline(study, video, "phase", SECONDS).tolist()


@pytest.mark.parametrize(
    "table",
    [
        "frame,phase\n" + "".join(f"{n},{'Cut' if n >= 20 else 'Prép'}\n" for n in range(50)),
        "frame,phase\n" + "".join(f"{n},{'Cut' if n >= 20 else 'Prép'}\n" for n in range(0, 55, 5)),
        "time,phase\n0,Prép\n4,Cut",
        "time,phase\n00:04,Cut\n0:00:00,Prép",
        "start,end,phase\n0,4,Prép\n4,10,Cut",
        "start,end,phase\n0,3.5,Prép\n3.5,7,Cut\n3.5,7,Cut\n6,10,Cut",
        "\ufeffTime (s);Phase\r\n0,0;prép \r\n;\r\n3,5; CUT\r\n",
        'Operation 1, by a surgeon\n\n"phase"\t"time"\tnotes\nPre\u0301p\t0\tslow\nCut\t4\n',
    ],
)
def test_every_layout_gives_the_same_timeline(folder, table):
    assert phases(folder, table) == EXPECTED


def test_a_workbook_is_a_table(folder):
    book = openpyxl.Workbook()
    for row in (["My labels"], ["Time", "Phase"], [0, "Prép"], [3.5, "Cut"]):
        book.active.append(row)
    (folder.root / "phases").mkdir()
    book.save(folder.root / "phases" / "a.xlsx")
    study, video = folder.open()
    assert timeline(study, video, "phase", SECONDS).tolist() == EXPECTED
    assert class_names(study, "phase") == ["Prép", "Cut"]


def test_ids_need_a_mapping(folder):
    assert phases(folder, "time,phase\n0,1\n4,5", "phases: {1: Prép, 5: Cut}") == EXPECTED
    with pytest.raises(InputError, match="write 'id: name'"):
        phases(folder, "time,phase\n0,1\n4,5")


@pytest.mark.parametrize(
    "table",
    [
        "start,end,phase\n1,4,Prép\n6,9,Cut",
        "time,phase\n1,Prép\n2,Prép\n3,Prép\n6,Cut\n7,Cut\n8,Cut",
        "time,phase\n1,Prép\n4,\n6,Cut\n9,",
    ],
)
def test_late_starts_and_gaps_stay_unlabelled(folder, table):
    assert phases(folder, table) == [-1, 0, 0, 0, -1, -1, 1, 1, 1, -1]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("time,phase\n0,Prép\n4,Cutt", "line 3.*Did you mean 'Cut'"),
        ("start,end,phase\n0,5,Prép\n4,9,Cut", "line 3: it contradicts line 2"),
        ("time,phase\n4,Prép\n4,Cut", "contradicts"),
        ("start,end,phase\n5,2,Cut", "ends before it starts"),
        ("frame,phase\n0,Prép\n1200,Cut", "at 240 s, but 'a' ends at 10 s"),
        ("time,phase\n0:75,Cut", "is not a time"),
        ("frame,phase\n1.5,Cut", "not a whole frame number"),
        ("time,phase\n3,5,Cut", "more cells than the header"),
        ("time,phase\n#REF!,Prép\n4,Cut", "line 2: time '#REF!'"),
        ("0,Prép\n4,Cut", "no header row"),
        (b"time,phase\n0,\x81\x8d", "Save it again as UTF-8"),
    ],
)
def test_a_bad_table_names_its_fault(folder, table, message):
    with pytest.raises(InputError, match=message):
        phases(folder, table)


def test_presence_joins_columns_by_name_and_keeps_blanks_unknown(folder):
    folder.write("study.yaml", "tools: [Hook, Specimen Bag, Clipper]")
    study, video = folder.write(
        "tools/a.csv", "frame,specimen_bag,HOOK,Remarks\n0,1,,blurred\n25,0,yes,"
    ).open()
    assert presence(study, video, np.array([0, 25])).tolist() == [[-1, 1, -1], [1, 0, -1]]


def test_a_click_lands_on_the_nearest_sampled_frame(folder):
    study, video = folder.write("timestamps/a.csv", "time,phase\n1.3,A\n0:06.8,B").open()
    assert clicks(study, video, SECONDS).tolist() == [-1, 0, -1, -1, -1, -1, -1, 1, -1, -1]


def test_times_need_an_image_folders_rate(folder):
    folder.write("videos/b/0.png", np.zeros((8, 8), np.uint8))
    with pytest.raises(InputError, match="fps"):
        checked_study(folder.write("phases/b.csv", "time,phase\n0,A").root)


def test_frames_out_of_the_body_are_never_shown(folder):
    folder.write("study.yaml", "out_of_body: Outside")
    study, video = folder.write("phases/a.csv", "time,phase\n0,outside\n2,Cut\n8,Outside").open()
    assert in_body(study, video, SECONDS).tolist() == [10, 15, 20, 25, 30, 35]
