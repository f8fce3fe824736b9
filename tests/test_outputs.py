"""A run never costs a finished result, a person's file, or another study's state."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from notebooks import files

import sparsesurg
from sparsesurg.commands.cells import run_cells
from sparsesurg.errors import InputError
from sparsesurg.methods.mask_filler import MaskFiller
from sparsesurg.pipeline.outputs import claim, finished_record, read_record, whereabouts, writing
from sparsesurg.pipeline.run import Run
from sparsesurg.pipeline.saved import read_model
from sparsesurg.study.folder import open_study
from sparsesurg.study.state import state_folder


def make_study(root, seed=0, names=("op1", "op2")):
    (root / "videos").mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        np.save(root / f"videos/{name}.npy", np.full((9, 2), 10.0 * seed + number))
    return open_study(root)


@pytest.fixture
def start(tmp_path):
    make_study(tmp_path / "study")
    given = {"study": tmp_path / "study", "out": tmp_path / "out"}

    def started(**written):
        run = Run("report", vars(run_cells("report", given, until="out: str")))
        for name, text in written.items():
            (run.out / "pages").mkdir(exist_ok=True)
            (run.out / "pages" / name).write_text(text)
        return run

    return started


def test_a_run_never_writes_over_a_study_or_somebodys_files(tmp_path):
    (tmp_path / "mine/predictions").mkdir(parents=True)
    for folder, name in (("other", "run.json"), ("notes", "tasot.ipynb")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).write_text('{"notebook": "surgmint"}')
    for out, message in [
        ("study/runs", "inside the study"),
        ("mine", "not from a run"),
        ("notes", "not from a run"),
        ("other", "holds a run of surgmint"),
        ("earlier", "overwrite its checkpoint"),
    ]:
        places = {"study": "study", "out": out, "checkpoint": "earlier"}
        with pytest.raises(InputError, match=message):
            claim("tasot", {name: tmp_path / place for name, place in places.items()})


def test_a_new_run_replaces_its_own_files_and_keeps_a_persons(start, tmp_path):
    out = tmp_path / "out"
    start(stale="1", edited="1", same="1").record("finished")
    for name in ("pages/edited", "pages/added", "notes.txt"):
        (out / name).write_text("typed")
    start(edited="2", same="2").record("finished")
    assert files(out / "pages") == {"edited": b"2", "same": b"2"}
    (kept,) = (out / "kept").iterdir()
    assert files(kept) == {"pages/edited": b"typed", "pages/added": b"typed"}
    assert (out / "notes.txt").read_text() == "typed"
    assert str(kept) in read_record(out)["note"]


def test_a_skipped_or_waiting_run_keeps_a_finished_one(start, tmp_path):
    out = tmp_path / "out"
    start(page="1").record("finished", "Done.")
    before = files(out)
    with pytest.raises(InputError, match=r"Add labels\. .* keeps its finished run"):
        start().record("skipped", "Add labels.")
    assert files(out) == before
    for _ in range(2):
        start().record("waiting", "Correct the round.")
    assert (read_record(out)["status"], finished_record(out)["note"]) == ("waiting", "Done.")
    assert files(out / "pages") == {"page": b"1"}


def test_what_is_written_after_the_end_joins_the_results(start, tmp_path):
    (run := start(page="1")).record("finished")
    (run.out / "pages/later").write_text("2")
    run.republish()
    assert files(tmp_path / "out/pages") == {"page": b"1", "later": b"2"}
    assert not (tmp_path / "out/kept").exists()


def test_an_edit_stays_a_persons_through_republishing(start, tmp_path):
    (run := start(page="1")).record("finished")
    (tmp_path / "out/pages/page").write_text("typed")
    run.republish()
    assert files(tmp_path / "out/pages") == {"page": b"typed"}
    start(page="2").record("finished")
    assert [path.read_text() for path in tmp_path.glob("out/kept/*/pages/page")] == ["typed"]


def test_a_run_never_takes_anothers_results_for_its_own(start):
    (first := start(page="1")).record("finished", "First.")
    with pytest.raises(InputError, match="keeps its finished run"):
        (skipped := start()).record("skipped")
    assert list(skipped.out.iterdir()) == []
    start(page="2").record("finished", "Second.")
    with pytest.raises(InputError, match="Another run has since"):
        first.republish()


def write_scores(out, text):
    with writing(out, "score") as (staging, _):
        for name in ("scores.csv", "per_video.csv", "tables/a", "tables/b"):
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_publishing_can_be_cut_short_at_any_step(tmp_path, monkeypatch, fault):
    rename = Path.rename
    for step in range(5):
        write_scores(tmp_path, "old")
        steps = iter(range(99))

        def failing(source, target, step=step, steps=steps):
            if next(steps) == step:
                raise fault
            return rename(source, target)

        with monkeypatch.context() as patch, pytest.raises(fault):
            patch.setattr(Path, "rename", failing)
            write_scores(tmp_path, "new")
        if fault is OSError:  # as after a crash, the next command completes it
            with pytest.raises(ZeroDivisionError), writing(tmp_path, "score"):
                raise ZeroDivisionError
        results = [path for path in tmp_path.rglob("[!.]*") if path.is_file()]
        texts = [path.read_text() for path in results if path.name != "run.json"]
        assert texts == 4 * ["new" if step else "old"]
        assert finished_record(tmp_path)


def test_links_in_out_are_never_followed(tmp_path):
    (out := tmp_path / "out").mkdir()
    write_scores(out, "old")
    (out / "tables").rename(tmp_path / "disk")
    (out / "tables").symlink_to(tmp_path / "disk")
    (out / "dangling").symlink_to(tmp_path / "unplugged")
    write_scores(out, "new")
    assert files(tmp_path / "disk") == {"a": b"old", "b": b"old"}
    assert files(out / "tables") == {"a": b"new", "b": b"new"}
    assert "tables/" in whereabouts(out)


def test_a_released_model_opens_once_moved_aside_and_from_any_folder(released, monkeypatch):
    with writing(out := released / "runs/timestamps", "timestamps"):
        pass
    (kept,) = (out / "kept").iterdir()
    monkeypatch.chdir(released.parent)
    assert Path(sparsesurg.load(kept, "cpu").encoder) == released / "encoder/model.safetensors"
    filler = read_model(released / "runs/surgmint").method("mask_filler", MaskFiller)
    assert Path(filler.config.fpn_encoder).parent == released / "fpn_encoder"


def test_two_processes_cannot_share_an_out(tmp_path):
    code = "import pathlib, sparsesurg.pipeline.outputs as o; o.lock(pathlib.Path.cwd())"

    def second():
        return subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, capture_output=True
        ).stderr

    with writing(tmp_path, "score"):
        assert b"Another run is writing" in second()
    assert second() == b""


def test_studies_of_one_name_have_their_own_state_even_after_a_move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (make_study(tmp_path / site / "cases", n) for n, site in enumerate("ab"))
    assert [state_folder(s).name for s in (first, second, first)] == ["cases", "cases-2", "cases"]
    shutil.move(tmp_path / "b", tmp_path / "moved")
    grown = make_study(tmp_path / "moved/cases", 1, ("op1", "op2", "op3"))
    assert state_folder(grown).name == "cases-2"
    assert "op1" not in (tmp_path / "state/cases/study.json").read_text()


def test_state_follows_the_videos_and_not_the_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (make_study(tmp_path / site / "cases", n) for n, site in enumerate("ab"))
    assert [state_folder(study).name for study in (first, second)] == ["cases", "cases-2"]
    shutil.rmtree("state/cases")
    assert state_folder(second).name == "cases-2"
    shutil.move("b/cases", "b/hernias")
    assert state_folder(open_study("b/hernias")).name == "cases-2"
    shutil.move("b/hernias", "b/cases")
    shutil.move("state/cases-2", "state/site b")
    assert state_folder(second).name == "site b"
    assert state_folder(make_study(tmp_path / "b/cases", 7)).name == "cases"  # other patients


def test_a_state_folder_without_an_owner_goes_to_the_study_it_speaks_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "state/cases/rounds/round_01").mkdir(parents=True)
    manifest = {"format": 1, "round": 1, "clips": [{"video": "hernia7", "frames": [0]}]}
    (tmp_path / "state/cases/rounds/round_01/round.json").write_text(json.dumps(manifest))
    assert state_folder(make_study(tmp_path / "a/cases")).name == "cases-2"
    assert state_folder(make_study(tmp_path / "b/cases", 1, ["hernia7"])).name == "cases"


def test_the_released_state_is_found(released):
    assert state_folder(open_study("study")) == released / "state/study"
