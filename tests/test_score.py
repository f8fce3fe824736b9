"""`sparsesurg score`, on studies that have labels and no videos."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from sparsesurg.commands.cli import main

NAMES = np.array(["Rest", "Cut & clip", "Close"])
TRUTH = np.repeat([0, 1, 0, 2], 100)  # at 5 frames a second
LATE = np.repeat([0, 1, 0, 2], [120, 80, 100, 100])


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def rows(labels, frames=range(0, 400, 5)):
    lines = (f"{frame},{frame / 5},{NAMES[labels[frame]]},0.9" for frame in frames)
    return "\n".join(["frame,time,label,confidence", *lines])


def cholec80(labels):
    return "\n".join(["Frame\tPhase", *(f"{n}\t{name}" for n, name in enumerate(NAMES[labels]))])


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Six patients. `late` misses 20 of each one's 400 frames, and `right` none."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "study/videos.csv", "video,fps\n" + "".join(f"v{n},5\n" for n in range(6)))
    for n in range(6):
        write(tmp_path / f"study/phases/v{n}-phase.txt", cholec80(TRUTH))
        write(tmp_path / f"late/v{n}.csv", rows(LATE))
        write(tmp_path / f"right/v{n}.csv", rows(TRUTH))
    return tmp_path / "study"


def score(predictions, *more):
    main(["score", predictions, "--study", "study", "--out", "out", *more])
    scores = pd.read_csv("out/scores.csv")
    return scores[scores["class"].isna()].set_index(["method", "variant", "metric"]).value


def test_every_form_of_a_timeline_scores_alike_beside_the_baselines(study, tmp_path):
    for n in range(1, 5):
        (tmp_path / f"late/v{n}.csv").unlink()
    write(tmp_path / "late/v1-phase.txt", cholec80(LATE))
    write(tmp_path / "late/v2.csv", "time;phase\n0;rest\n0:24;Cut & clip\n0:40;Rest\n60,0;Close")
    spans = "0,24,Rest\n24,40,Cut & clip\n40,60,Rest\n60,80,Close"
    write(tmp_path / "late/v3.csv", f"start,end,phase\n{spans}")
    write(tmp_path / "late/v4.csv", rows(LATE, range(0, 400, 10)))
    scores = score("late")
    each = pd.read_csv("out/per_video.csv").query("method == 'late' and metric == 'accuracy'")
    assert each.value.tolist() == [0.95] * 6
    assert (
        scores["late", "relaxed", "accuracy"] == scores["late", "relaxed legacy", "accuracy"] == 1
    )
    assert scores["commonest", "strict", "accuracy"] == 0.5
    assert scores["position", "strict", "accuracy"] == 1
    assert "| 0.950 (0.950, 0.950) " in (tmp_path / "out/table.md").read_text()


def test_the_background_is_left_out_of_segment_scores_alone(study, tmp_path):
    for n in range(6):
        write(tmp_path / f"late/v{n}.csv", rows(np.repeat([0, 1, 1, 2], 100)))
    assert score("late")["late", "strict", "edit"] == 0.75
    scores = score("late", "--background", "cut & clip")
    assert scores["late", "strict", "edit"] == pytest.approx(2 / 3)
    assert scores["late", "strict", "accuracy"] == 0.75
    assert r"leave out cut \& clip" in (tmp_path / "out/table.tex").read_text()


def test_a_comparison_is_by_patient_and_says_when_they_are_too_few(study, capsys):
    score("right", "--against", "late")
    row = pd.read_csv("out/differences.csv").set_index("metric").loc["accuracy"]
    assert (row.patients, row.p, row.conclusion) == (6, 2 / 2**6, "right is better")
    assert row.difference == pytest.approx(0.05)
    assert "too few" not in capsys.readouterr().out
    listing = "".join(f"v{n},5,p{n // 2}\n" for n in range(6))
    write(study / "videos.csv", f"video,fps,patient\n{listing}")
    score("right", "--against", "late")
    assert pd.read_csv("out/differences.csv").p[0] == 2 / 2**3
    assert pd.read_csv("out/scores.csv").low.isna().all()
    assert "too few patients to tell" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (range(0, 395, 5), "5 labelled frames: 395 to 399"),
        (range(10, 400, 5), "10 labelled frames: 0 to 9"),
        ([*range(0, 100, 5), *range(120, 400, 5)], "20 labelled frames: 100 to 119"),
        ([n for n in range(400) if n % 4 != 3 or n > 280], "70 labelled frames: 3, 7, 11"),
        ([n for n in range(400) if n != 200], "1 labelled frame: 200"),
    ],
)
def test_missing_frames_are_named(study, tmp_path, frames, message):
    write(tmp_path / "late/v3.csv", rows(LATE, frames))
    with pytest.raises(SystemExit, match=f"v3.csv has no prediction for {message}"):
        score("late")
    assert not (tmp_path / "out").exists()


def test_a_video_may_end_a_moment_after_the_last_whole_step(study):
    write(study / "phases/v0-phase.txt", cholec80(np.append(TRUTH, 2)))
    assert score("right")["right", "strict", "accuracy"] == 1


@pytest.mark.parametrize("step", [1.33, 1.6, 2.4])
def test_a_rate_that_does_not_divide_the_videos_leaves_nothing_out(study, tmp_path, step):
    write(tmp_path / "right/v0.csv", rows(TRUTH, np.arange(0, 399.01, step).astype(int)))
    assert score("right")["right", "strict", "accuracy"] > 0.99


def test_labels_that_count_seconds_are_not_met_by_source_frames(study):
    write(study / "phases/v0-phase.txt", cholec80(TRUTH[::25]))
    with pytest.raises(SystemExit, match="labels of 'v0' stop at 15"):
        score("right")


def test_the_split_chooses_the_videos_and_a_missing_one_is_named(study, tmp_path):
    (tmp_path / "late/v5.csv").rename(tmp_path / "late/other.csv")
    with pytest.raises(SystemExit, match=r"(?s)no predictions for v5\..*other.csv is named after"):
        score("late")
    listing = "".join(f"v{n},5,{'test' if n < 2 else 'train'}\n" for n in range(6))
    write(study / "videos.csv", f"video,fps,split\n{listing}")
    score("late")
    assert set(pd.read_csv("out/per_video.csv").video) == {"v0", "v1"}


def test_masks_of_any_size_are_scored_without_torch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "study/study.yaml", "mask_classes: {0: Background, 1: Hook}")
    mask = np.zeros((8, 8), np.uint8)
    mask[:, :4] = 1
    for video in "ab":
        for folder, ids in (("study/masks", mask), ("theirs", np.roll(mask, 2)[::2, ::2])):
            (tmp_path / folder / video).mkdir(parents=True)
            for frame in (0, 25):
                Image.fromarray(ids).save(tmp_path / folder / video / f"{frame}.png")
    program = (
        "import sys, sparsesurg.commands.cli as c; c.main(); assert 'torch' not in sys.modules"
    )
    arguments = ["score", "theirs", "--study", "study", "--out", "out"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)
    scores = pd.read_csv("out/per_video.csv").query("metric == 'tool_iou'")
    assert scores.groupby("method").value.mean().round(3).to_dict() == {
        "mean_mask": 1,
        "theirs": 0.333,
    }
    (tmp_path / "theirs/b/25.png").unlink()
    with pytest.raises(SystemExit, match="b has no prediction for 1 labelled frame: 25"):
        score("theirs")


def test_a_runs_own_predictions_and_exports_score_alike(released):
    direct = score("runs/timestamps/predictions/phase_fill/ours")["ours"]
    for export in ("cholec80", "phases"):
        pd.testing.assert_series_equal(score(f"runs/timestamps/timelines/{export}")[export], direct)
    score("runs/surgmint/predictions/step/ours")
    assert set(pd.read_csv("out/scores.csv").task) == {"step"}
