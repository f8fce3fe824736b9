"""Each importer, on a small made-up copy of its data set's layout."""

import base64
import io
import json
import pickle
import re
import subprocess
import zlib
from dataclasses import replace

import numpy as np
import pytest
from conftest import Folder, Trap, write_video
from notebooks import files
from PIL import Image

from sparsesurg.commands.cli import main
from sparsesurg.importers import cholec, sample
from sparsesurg.study import labels
from sparsesurg.study.folder import open_study
from sparsesurg.study.masks import mask_classes, mask_files, read_mask
from sparsesurg.study.regions import read_regions

PICTURE = np.full((48, 64, 3), 90, np.uint8)
VERBS = {"0": "grasp", "9": "null_verb"}
T50 = {
    "categories": {"instrument": {"0": "grasper", "2": "hook"}, "verb": VERBS},
    "annotations": {
        "3": [[7, 0, 1, 0.25, 0.5, 0.5, 0.25, verb, *[-1] * 6, 1] for verb in (0, 9)],
        "8": [[*[-1] * 14, 2]],
    },
}


@pytest.fixture
def source(folder, tmp_path):
    folder.root = tmp_path / "data set"
    return folder


def imported(source, kind, *options):
    root = source.root.parent / "study"
    main(["import", kind, str(source.root), str(root), *options])
    study = open_study(root)
    return study, {video.name: video for video in study.videos}


def named(study, video, frames, task="phase"):
    names = [*labels.class_names(study, task), None]
    return [names[c] for c in labels.timeline(study, video, task, np.array(frames))]


def cholec80(source):
    write_video(source.root / "videos/video01.mp4", np.arange(52) / 25)
    for n in (1, 2, 3):
        source.write(f"frames/video41/video41_{n:06}.png", PICTURE + n)
    for name in ("video01", "video41"):
        rows = (f"{n}\t{cholec.PHASES[n >= 26]}\r\n" for n in range(51))
        source.write(f"phase_annotations/{name}-phase.txt", "Frame\tPhase\r\n" + "".join(rows))
        rows = ("\t".join(["Frame", *cholec.TOOLS]), "0" + "\t0" * 7, "25\t1" + "\t0" * 6)
        source.write(f"tool_annotations/{name}-tool.txt", "\n".join(rows))
    return source


def test_cholec80_links_videos_and_renumbers_frames(source):
    study, videos = imported(cholec80(source), "cholec80")
    assert videos["video01"].path.is_symlink()
    assert [(v.patient, v.split) for v in videos.values()] == [("p01", "train"), ("p41", "test")]
    assert videos["video41"].frames.tolist() == [0, 25, 50]
    assert next(videos["video41"].read([25])).max() == 92
    for video in videos.values():
        assert named(study, video, [25, 50]) == cholec.PHASES[:2]
        assert labels.presence(study, video, np.array([0, 25, 50]))[:, 0].tolist() == [0, 1, -1]


def test_the_cholec_sets_share_a_study_and_each_patients_split(source):
    first, _ = imported(cholec80(source), "cholec80")
    before = files(first.root)
    assert files(imported(source, "cholec80")[0].root) == before
    source.write("t50/labels/VID41.json", json.dumps(T50))
    for n in (3, 8):
        source.write(f"t50/videos/VID41/{n:06}.png", PICTURE)
    watershed = np.repeat(np.uint8([50, 5, 31, 255]), 16)[:, None] * np.ones((48, 1, 3), np.uint8)
    source.write("seg/video01/video01_00080/frame_81_endo.png", PICTURE)
    source.write("seg/video01/video01_00080/frame_81_endo_watershed_mask.png", watershed)
    imported(source, "cholect50")
    study, videos = imported(source, "cholecseg8k")
    boxed, clip = videos["video41_excerpt"], videos["video01_00080"]
    assert (boxed.patient, boxed.split, boxed.whole, clip.patient) == ("p41", "test", False, "p01")
    (region,), none = read_regions(study, boxed).values()
    assert (region.tool, region.actions, region.box) == (
        "Grasper",
        ("grasp", "idle"),
        (0.25, 0.5, 0.75, 0.75),
    )
    assert (none, named(study, boxed, [75, 200])) == ([], cholec.PHASES[1:3])
    assert labels.presence(study, boxed, boxed.frames)[:, :3].tolist() == [[1, -1, 0], [0, -1, 0]]
    assert read_mask(study, clip, mask_files(study, clip)[81])[0, ::16].tolist() == [0, 12, 5, 255]


def test_an_import_replaces_nothing_and_names_a_faulty_row(source):
    study, _ = imported(cholec80(source), "cholec80")
    (study.root / "phases/video01.csv").rename(study.root / "phases/video01.txt")
    (study.root / "tools/video41.csv").unlink()
    before = files(study.root)
    with pytest.raises(SystemExit, match=r"video01\.txt is there already"):
        imported(source, "cholec80")
    source.write("phase_annotations/video01-phase.txt", "Frame\tPhase\n0\tSewing")
    with pytest.raises(SystemExit, match="line 2: Phase 'Sewing'"):
        imported(source, "cholec80")
    assert files(study.root) == before


@pytest.mark.parametrize(("ids", "first"), [((1, 7), 0), ((0, 6), 0), ((2, 7), 1), ((1, 6), None)])
def test_autolaparo_counts_seconds_from_one_and_ids_from_either(source, ids, first):
    write_video(source.root / "videos/15.mp4", np.arange(50) / 25)
    source.write("labels/label_15.txt", "Frame\tPhase\n0001\t{}\n0002\t{}".format(*ids))
    if first is None:
        with pytest.raises(SystemExit, match="not clearly"):
            imported(source, "autolaparo")
        return
    study, videos = imported(source, "autolaparo")
    video = videos["autolaparo15"]
    assert labels.timeline(study, video, "phase", np.array([24, 25])).tolist() == [first, 6]
    assert video.split == "test"


def test_multibypass_sets_events_aside_hides_faces_and_runs_no_pickle(source, tmp_path):
    write_video(source.root / "BernBypass70/videos/BBP01.mp4", np.arange(50) / 5)
    spans = [(1900, 4999, "preparation", 0), (4999, 9000, "disassembling", 10)]
    spans += [(2500, 3500, "out_of_body", 12), (5000, 6000, "severe_index", 13)]
    rows = [dict(zip(("start", "end", "label_name", "label_id"), s, strict=True)) for s in spans]
    source.write(
        "labels/bern/labels_by70/BBP01.mp4.json", json.dumps({"phases": rows, "steps": rows[:1]})
    )
    split = "labels/bern/labels_by70_splits/labels/test/1fps_0.pickle"
    with pytest.raises(SystemExit, match="never loaded"):
        imported(source.write(split, pickle.dumps(Trap(tmp_path / "ran"))), "multibypass140")
    assert not (tmp_path / "ran").exists()
    study, videos = imported(source.write(split, pickle.dumps({"BBP01": [{}]})), "multibypass140")
    video = videos["BBP01"]
    assert labels.timeline(study, video, "phase", video.sample(1)).tolist() == [
        -1,
        0,
        0,
        0,
        *[1] * 5,
        -1,
    ]
    assert labels.in_body(study, video, np.array([10, 15, 20])).tolist() == [10, 20]
    assert (video.split, video.columns["centre"]) == ("test", "Bern")


def test_misaw_reads_rows_by_position_and_takes_actions_from_its_verbs(source):
    write_video(source.root / "test/Video/5_1.mp4", np.arange(4) / 30)
    rows = ["Phase\tStep\tVerb_Left", "Idle\tIdle Step\tIdle", *["Knot Tying\t1 knot\tHold"] * 3]
    source.write("test/Procedural decription/5_1_annotation.txt", "\n".join(rows))
    images = [{"id": 1, "file_name": "5_1_frame_2.png", "height": 48, "width": 64}]
    shapes = [
        {"image_id": 1, "category_id": c, "segmentation": [[x, 0, x + 8, 0, x + 8, 8, x, 8]]}
        for c, x in ((4, 0), (2, 16), (2, 32))
    ]
    names = [{"id": 4, "name": "left needle holder"}, {"id": 2, "name": "Wire"}]
    source.write("seg/images/5_1_frame_2.png", PICTURE)
    source.write(
        "seg/labels/all.json",
        json.dumps({"images": images, "annotations": shapes, "categories": names}),
    )
    study, videos = imported(source, "misaw", f"--masks={source.root / 'seg/labels/all.json'}")
    assert named(study, videos["5_1"], [0, 1], "step") == ["Idle", "1 knot"]
    drawn = videos["5_1_seg"]
    assert (drawn.patient, drawn.split, named(study, drawn, [2])) == ("5_1", "test", ["Knot tying"])
    found = [(region.tool, region.actions) for region in read_regions(study, drawn)[2]]
    assert found == [("Left needle holder", ("Hold",)), ("Wire", ()), ("Wire", ())]


def test_pitvis_has_a_row_too_many_and_a_video_without_labels(source):
    for name in ("video_01", "video_19"):
        write_video(source.root / f"{name}.mp4", np.arange(48) / 24)
    source.write(
        "map_instruments.csv",
        "int_instrument,str_instrument\n0,none\n0,occluded\n3,cup_forceps \n16,suction",
    )
    head = "int_video,int_time,int_step,int_instrument1,int_instrument2\n"
    study, videos = imported(
        source.write("annotations_01.csv", head + "1,0,-1,-1,-2\n1,1,5,3,16\n1,2,-1,-1,-2"),
        "pitvis",
    )
    video = videos["pitvis01"]
    assert named(study, video, [0, 24], "step") == [None, "sellotomy"]
    assert labels.presence(study, video, np.array([0, 24])).tolist() == [[0, 0], [1, 1]]
    assert (labels.in_body(study, video, np.array([0, 24])).tolist(), len(videos)) == ([24], 2)


def test_jigsaws_counts_frames_from_one_and_groups_trials_by_surgeon(source):
    for name in ("B001_capture1", "B001_capture2", "B002_capture1", "C001_capture2"):
        write_video(source.root / f"Suturing/video/Suturing_{name}.avi", np.arange(12) / 30)
    source.write("Suturing/transcriptions/Suturing_B001.txt", "2 4 G11 \r\n5 9 G2 \r\n")
    source.write("Suturing/meta_file_Suturing.txt", "Suturing_B001\t\tN\t13\r\n")
    study, videos = imported(source, "jigsaws")
    video = videos["Suturing_B001"]
    assert [one.patient for one in videos.values()] == ["B", "B", "C"]
    assert named(study, video, [0, 1, 3, 4, 8, 9]) == [None, "G11", "G11", "G2", "G2", None]
    assert (video.path.resolve().stem[-1], video.columns["skill"]) == ("2", "novice")


def test_an_import_keeps_the_comments_and_the_ids_of_drawn_masks(source, tmp_path):
    study = Folder(tmp_path / "study").write("study.yaml", "# Ours\ntools: [Hook]  # so far\n")
    study.write("masks/a/0.png", np.ones((48, 64), np.uint8))
    before = files(study.root)
    with pytest.raises(
        SystemExit, match=r"'mask_classes' in .* clashes"
    ):  # 1 would be another class
        imported(cholec80(source), "cholec80")
    assert files(study.root) == before
    write_video(source.root / "video_01.mp4", np.arange(4) / 24)
    source.write("map_instruments.csv", "3,suction")
    opened, _ = imported(source, "pitvis")
    assert mask_classes(opened) == {0: "Background", 1: "Hook", 2: "suction"}
    assert "# Ours\ntools: [Hook, suction] # so far" in re.sub(
        " +", " ", (study.root / "study.yaml").read_text()
    )


def test_the_sample_is_built_from_pinned_commits(source, monkeypatch, capsys):
    operations, presence, masks, excerpts = (f"{one.repository}/" for one in sample.SOURCES)
    for n in (*sample.OPERATIONS, 3):
        source.write(
            f"{operations}datas/annotation/video_{n}.csv", "Frame,Phase\n0.jpg,0\n100.jpg,6"
        )
        source.write(f"{operations}datas/{n}/0.jpg", PICTURE).write(
            f"{operations}datas/{n}/100.jpg", PICTURE
        )
    np.savez(
        arrays := io.BytesIO(),
        **{f"video_{n}_instruments": np.eye(7)[:4] for n in sample.OPERATIONS},
    )
    source.write(f"{presence}mphy0043_cw/results/timing_labels.npz", arrays.getvalue())
    Image.new("RGBA", (8, 4), "white").save(shape := io.BytesIO(), "PNG")
    bitmap = {
        "data": base64.b64encode(zlib.compress(shape.getvalue())).decode(),
        "origin": [20, 10],
    }
    drawn = {"tags": [{"name": "sequence", "value": 80}], "size": {"height": 48, "width": 64}}
    drawn["objects"] = [{"classTitle": "l-hook electrocautery", "bitmap": bitmap}]
    for name in ("video12_frame_93_endo.png", "video09_frame_93_endo.png"):
        source.write(f"{masks}task2/ds/ann/{name}.json", json.dumps(drawn)).write(
            f"{masks}task2/ds/img/{name}", PICTURE
        )
    source.write(f"{excerpts}cholect50-challenge-val/labels/VID68.json", json.dumps(T50))
    for name in ("000003 (1)", "000003", "000005 (1)", "000005"):  # with a file manager's copies
        source.write(f"{excerpts}cholect50-challenge-val/videos/VID68/{name}.png", PICTURE)

    def commit(one):
        git = [
            "git",
            "-C",
            source.root / one.repository,
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.org",
        ]
        for words in (
            ["init"],
            ["add", "."],
            ["commit", "--no-gpg-sign", "-m", "Add"],
            ["rev-parse", "HEAD"],
        ):
            output = subprocess.run(
                [*git, *words], check=True, capture_output=True, text=True
            ).stdout
        return replace(one, commit=output.strip())

    pinned, root = list(map(commit, sample.SOURCES)), source.root.parent / "cholec"
    command = ["sample", str(root), f"--base-url=file://{source.root}", "--yes"]
    with pytest.raises(SystemExit, match="can't be fetched"):  # these lack the real commits
        main(command)
    assert "CC BY-NC-SA 4.0" in capsys.readouterr().out
    monkeypatch.setattr(sample, "SOURCES", pinned)
    main(command)
    study = open_study(root)
    *whole, clip, excerpt = study.videos
    assert [video.name[5:] for video in study.videos] == [
        "01",
        "02",
        "04",
        "05",
        "12_00080",
        "68_excerpt",
    ]
    assert [video.split for video in study.videos] == ["train"] * 4 + ["test"] * 2
    assert labels.presence(study, whole[0], whole[0].frames)[:, 0].tolist() == [1, -1]
    hook = np.argwhere(read_mask(study, clip, mask_files(study, clip)[93]) == 9)
    assert excerpt.frames.tolist() == [75]
    assert (hook[[0, -1]].tolist(), excerpt.size) == ([[5, 10], [6, 13]], (224, 400))
