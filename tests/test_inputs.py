"""Files as people really bring them: the right result, or a message that names the cause."""

import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import Trap, write_video
from notebooks import files, read_run

from sparsesurg import limits
from sparsesurg.commands.cli import main
from sparsesurg.errors import InputError
from sparsesurg.files import csv_text
from sparsesurg.models.encoder import Encoder
from sparsesurg.pipeline.features import Features
from sparsesurg.study import labels
from sparsesurg.study.check import checked_study
from sparsesurg.study.video import Video

NAMES = ["Préparation", "Cut, then clip", "=1+1", "-x"]


@pytest.mark.parametrize("seed", range(12))
def test_any_timeline_reads_alike_in_any_dialect_and_layout(folder, seed):
    rng = np.random.default_rng(seed)
    edges = [0, *np.sort(rng.choice(range(1, 50), 3, replace=False)), 50]
    order = rng.permutation(4)
    truth, spelt = np.repeat(order, np.diff(edges)), np.array(NAMES)[order]
    table = [
        pd.DataFrame({" Frame": range(51), "PHASE ": np.array(NAMES)[[*truth, truth[-1]]]}),
        pd.DataFrame({"phase": spelt, "Time (s)": np.divide(edges[:-1], 5)}),
        pd.DataFrame(
            {"start": np.divide(edges[:-1], 5), "end": np.divide(edges[1:], 5), "phase": spelt}
        ),
    ][seed % 3].sample(frac=1, random_state=seed)
    sep = rng.choice([",", ";", "\t"])
    text = csv_text(table, sep) if seed % 2 else table.to_csv(sep=sep, index=False)
    text = text.replace(".", ",") if sep == ";" else text
    text = rng.choice(["", "\ufeff", "Case 12\n\n"]) + text.replace(
        "\n", rng.choice(["\r\n", "\n\n"])
    )
    folder.write("study.yaml", f"phases: {NAMES}").write(
        "phases/A.csv", text.upper() if seed % 5 else text
    )
    study, video = folder.open()
    assert labels.timeline(study, video, "phase", video.frames).tolist() == truth.tolist()


@pytest.mark.parametrize("rows", ["0.5;A\n1,200;B", "0,5;A\n1.200;B"])
def test_a_mark_that_is_not_the_columns_decimal_one_is_not_guessed_at(folder, rows):
    with pytest.raises(InputError, match=r"line 3: time .* thousands separator"):
        checked_study(folder.write("phases/a.csv", f"time;phase\n{rows}").root)


def test_no_name_becomes_a_formula():
    table = pd.DataFrame({"@a": ["=cmd()", "+1", "ok", None], "n": [-1.5, 0, 1, 2]})
    assert csv_text(table).splitlines()[:3] == ["'@a,n", "'=cmd(),-1.5", "'+1,0.0"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (range(400), "rows count seconds, name their column 'time'"),
        (range(0, 1000, 5), "the labels stop at 199 s, but 'a' lasts 400 s"),
        (range(0, 10_000, 25), "this label is at 1995 s"),
    ],
)
def test_minutes_of_mismatch_are_refused(folder, rows, message):
    write_video(folder.root / "videos/a.mp4", np.arange(2000) / 5, np.zeros((16, 16, 3), np.uint8))
    text = "frame,phase\n" + "".join(f"{n},A\n" for n in rows)
    with pytest.raises(InputError, match=message):
        checked_study(folder.write("phases/a.csv", text).root)
    if rows[-1] < 2000:  # the cure for labels that do stop early
        _, table = checked_study(folder.write("phases/a.csv", f"{text}{rows.stop},").root)
        assert table.phases["a"] == rows.stop


def test_check_lists_every_fault_with_its_row(folder):
    folder.write("study.yaml", "phases: [Open, Close]\ntools: [Hook]")
    folder.write("videos.csv", "video,patient,split\nghost,p,test").write(
        "steps/b.csv", "time,step"
    )
    folder.write("phases/a.csv", "time,phase\n0,Opn\nsoon,Open\n4,Clse")
    folder.write("tools/a.csv", "time,Hook,Huck\n0,2,1")
    for frame in (1, 2):
        folder.write(f"masks/a/{frame}.png", np.full((48, 64), 9, np.uint8))
    with pytest.raises(SystemExit) as stop:
        main(["check", str(folder.root)])
    expected = [
        "'ghost' matches no video",
        "b.csv matches no",
        "line 2: phase 'Opn'",
        "line 4: phase 'Clse'",
    ]
    expected += ["line 3: time 'soon'", "line 2: Hook '2'", "'Huck'", "1.png holds", "2.png holds"]
    lines = str(stop.value).splitlines()
    assert all(part in line for part, line in zip(expected, lines, strict=True))


def test_a_class_that_only_the_test_split_has_is_told_and_scored(folder, run, capsys, tmp_path):
    shutil.copy(folder.root / "videos/a.mp4", folder.root / "videos/b.mp4")
    folder.write("videos.csv", "video,split\nb,test").write("phases/a.csv", "time,phase\n0,A\n5,B")
    main(["check", str(folder.write("phases/b.csv", "time,phase\n0,A\n5,C").root)])
    printed = capsys.readouterr().out
    assert "timestamps: can run\nactive_masks: needs a training video with tools" in printed
    assert "No training timeline has the phase C" in printed
    rows = run("timestamps", study=folder.root, out=tmp_path / "out").run.scores.rows
    assert rows["phase", "ours", "", "C", "recall"][0] == 0


def test_precomputed_features_serve_the_phase_notebooks_and_must_agree(folder, run, tmp_path):
    (folder.root / "videos/a.mp4").unlink()
    rng = np.random.default_rng(0)
    for name, length in (("a", 30), ("b", 40), ("c", 50)):
        np.savez(folder.root / f"videos/{name}.npz", features=rng.random((length, 12)), other=[1])
    for name, status in {
        "features": "finished",
        "tasot": "finished",
        "surgmint": "skipped",
    }.items():
        run(
            name,
            study=folder.root,
            out=tmp_path / name,
            **{"clusters": 2} if name == "tasot" else {},
        )
        assert read_run(tmp_path / name)["status"] == status
    assert len(pd.read_csv(tmp_path / "tasot/predictions/phase/ours/c.csv")) == 50
    np.savez(folder.root / "videos/c.npz", rng.random((12, 50)))
    with pytest.raises(InputError, match=r"c\.npz has 12 rows of 50 values.*transpose"):
        checked_study(folder.root)


def test_no_pickle_is_ever_loaded(folder, encoder, tmp_path):
    trap = Trap(tmp_path / "ran")
    np.save(folder.root / "videos/b.npy", np.array([[trap]], object))
    with pytest.raises(InputError, match="Pickled objects are never loaded"):
        checked_study(folder.root)
    (tmp_path / "model").mkdir()
    shutil.copy(Path(encoder).with_name("config.json"), tmp_path / "model")
    (tmp_path / "model/pytorch_model.bin").write_bytes(pickle.dumps(trap, 2))
    with pytest.raises(InputError, match="holds Python objects"):
        Encoder(str(tmp_path / "model"), 32)
    assert not (tmp_path / "ran").exists()


def encode(path, size, rate=25, frames=4, pixels="yuv420p", options=None, muxing=None):
    """A video whose n-th frame has the grey level 40 + 4n, up to the 50th."""
    with av.open(str(path), "w", options=muxing or {}) as container:
        stream = container.add_stream(
            "libx264", rate, options={"preset": "ultrafast"} | (options or {})
        )
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *size, pixels
        for n in range(frames):
            picture = np.full((*size, 3), 40 + 4 * (n % 50), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return Video("v", path, "p")


@pytest.mark.parametrize(
    ("size", "how"),
    [
        ((2160, 3840), {}),
        ((37, 51), {"pixels": "yuv444p"}),
        ((64, 64), {"options": {"flags": "+ildct+ilme"}}),
        ((48, 64), {"pixels": "yuv420p10le"}),
    ],
    ids=["4K", "odd", "interlaced", "10 bits"],
)
def test_unusual_pictures_decode_and_a_video_may_be_very_short(tmp_path, size, how):
    video = encode(tmp_path / "opération 1.mp4", size, **how)
    assert (video.size, video.sample(1).tolist()) == (size, [0])
    assert next(video.read([3])).mean() == pytest.approx(52, abs=2.5)


def test_29_97_frames_a_second_do_not_drift(tmp_path):
    video = encode(tmp_path / "v.mp4", (16, 16), Fraction(30_000, 1001), 3000)
    assert video.sample(1)[[1, 50, 100]].tolist() == [29, 1498, 2997]


def test_a_recording_in_parts_is_one_video(folder):
    for name, frames in (("part 10.mp4", 10), ("part 2.MP4", 25)):
        write_video(folder.root / "videos/b" / name, np.arange(frames) / 5)
    video = folder.open()[0].videos[1]
    assert video.sample(1).tolist() == [0, 5, 10, 15, 20, 25, 30]
    assert [round((p.mean() - 40) / 4) for p in video.read([3, 24, 25, 34])] == [3, 24, 0, 9]


def test_a_truncated_video_says_how_much_is_left(tmp_path):
    path = encode(tmp_path / "v.mp4", (48, 64), 5, 300, muxing={"movflags": "faststart"}).path
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=r"cut short: it holds \d+ s of its 60 s"):
        Video("v", path, "p").sample(1)


def test_what_is_past_a_limit_is_refused_unread(folder, tmp_path):
    folder.write("videos/wide/0.png", np.zeros((1, limits.WIDEST + 1), np.uint8))
    folder.write("masks/wide/0.png", np.zeros((1, 4), np.uint8)).write("phases/a.csv", "")
    with (folder.root / "phases/a.csv").open("wb") as file:
        file.truncate(limits.HEAVIEST + 1)  # a sparse file
    with pytest.raises(InputError, match=re.compile("1024 MiB.*8192 pixels", re.S)):
        checked_study(folder.root)
    write_video(tmp_path / "long.mkv", [0, 1, limits.LONGEST + 9])
    with pytest.raises(InputError, match="over 24 hours"):
        Video("v", tmp_path / "long.mkv", "p").sample(1)


def test_two_runs_can_fill_one_cache_at_once(folder, encoder, tmp_path, monkeypatch):
    study, video = folder.open()

    def encoded(_):
        store = Features(study, encoder, 32, torch.device("cpu"))
        store.prepare({video: video.frames}, "frames")
        return store.frames(video, video.frames)

    monkeypatch.setenv("SPARSESURG_CACHE", str(tmp_path / "alone"))
    alone = encoded(0)
    monkeypatch.setenv("SPARSESURG_CACHE", str(tmp_path / "shared"))
    with ThreadPoolExecutor(2) as pool:
        assert all(torch.equal(alone, one) for one in pool.map(encoded, range(2)))
    assert files(tmp_path / "shared").keys() == files(tmp_path / "alone").keys()


def test_a_full_disk_costs_no_earlier_result_and_the_next_run_is_the_same(
    run, phantom, tmp_path, monkeypatch
):
    def results():
        return {k: v for k, v in files(tmp_path).items() if k != "run.json" and k[0] != "."}

    def full(_):
        raise OSError(28, "No space left on device")

    run("timestamps", study=phantom, out=tmp_path)
    before = results()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        with pytest.raises(OSError, match="No space"):
            run("timestamps", study=phantom, out=tmp_path, seed=1)
    assert (results(), read_run(tmp_path)["settings"]["seed"]) == (before, 0)
    run("timestamps", study=phantom, out=tmp_path)
    assert results() == before
