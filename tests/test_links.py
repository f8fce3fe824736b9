"""One notebook's output as the next one's input, and the budgets that the report plots."""

import shutil

import numpy as np
import pandas as pd
import pytest
from imports import ROOT
from notebooks import read_run

from sparsesurg.annotation.timelines import TimelineEditor
from sparsesurg.errors import InputError
from sparsesurg.metrics.timelines import segments
from sparsesurg.pipeline.budgets import read_budgets
from sparsesurg.study.folder import open_study


@pytest.fixture(scope="module")
def runs(run, phantom, tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    run("tasot", study=phantom, out=root / "tasot", beta=1)
    run("timestamps", study=phantom, out=root / "timestamps", discovered=root / "tasot")
    return root


@pytest.fixture
def clicked(phantom, tmp_path):
    """The phantom, with a timeline only for its test patient."""
    left_out = shutil.ignore_patterns("steps", "masks", "regions", "op0[123].csv")
    return shutil.copytree(phantom, tmp_path / "phantom", ignore=left_out)


def test_the_editor_leads_to_the_quarters_of_each_discovered_segment(runs, phantom, tmp_path):
    found = pd.read_csv(runs / "tasot/predictions/phase/ours/op01.csv").label.to_numpy()
    editor = TimelineEditor(open_study(phantom), tmp_path, 1, None, runs / "tasot")
    quarters = {int(a + (b - a) * share) for a, b, _ in segments(found) for share in (0.25, 0.75)}
    scene, steps = editor.perform("scene"), editor.items[0].steps
    assert scene["advice"] == [(steps[position], "click") for position in sorted(quarters)]
    assert not scene["prediction"]


def test_each_budget_is_counted_scored_on_the_test_patient_and_plotted(run, runs, phantom):
    budgets = read_budgets([runs / "tasot", runs / "timestamps"])
    ours = budgets.query("method == 'ours' and metric == 'accuracy'").set_index("labels").amount
    advised = pd.read_csv(runs / "tasot/suggestions.csv").query("video != 'op04'")
    assert set(budgets.patients) == {"op04"}
    assert (
        ours["clicks where tasot suggests"]
        == ours["evenly spaced clicks"]
        == round(len(advised) / 3, 1)
    )
    rising = ["no labels", "1 click a segment", "2 clicks a segment"]
    assert ours["no labels"] == 0 < np.diff(ours[[*rising, "every frame"]]).min()
    run("report", study=phantom, out=runs / "report")
    assert "figures/effort_phase.svg" in (runs / "report/index.html").read_text()
    chart = (runs / "report/figures/effort_phase.svg").read_text()
    assert all(labels in chart for labels in ours.index)


def test_the_report_leaves_out_what_was_scored_on_other_patients(run, runs, phantom, tmp_path):
    copy = shutil.copytree(runs, tmp_path / "runs")
    path = copy / "tasot/budgets.csv"
    path.write_text(path.read_text().replace("op04", "op03"))
    run("report", study=phantom, out=copy / "report")
    page = (copy / "report/index.html").read_text()
    assert "on other patients: no labels" in page
    assert "no labels" not in (copy / "report/figures/effort_phase.svg").read_text()


def test_surgmint_learns_from_filled_timelines_and_scores_only_true_ones(run, runs, clicked):
    out = clicked.parent / "out"
    notebook = run("surgmint", study=clicked, out=out, timelines=runs / "timestamps", films=0)
    tasks = notebook.tasks
    for video in tasks.train["phase"]:
        filled = pd.read_csv(runs / f"timestamps/predictions/phase_fill/ours/{video.name}.csv")
        labels = tasks.labels("phase", video, filled.frame.to_numpy())
        assert [tasks.names["phase"][c] for c in labels] == [*filled.label]
    assert [video.name for video in tasks.test["phase"]] == ["op04"]
    assert "3 training timelines" in read_run(out)["note"]


def test_timelines_that_a_scored_patient_shaped_are_not_used(run, runs, phantom, clicked):
    shutil.copy(phantom / "phases/op03.csv", clicked / "phases")
    (clicked / "videos.csv").write_text("video,split\nop03,test")
    out = clicked.parent / "out"
    notebook = run("surgmint", study=clicked, out=out, timelines=runs / "timestamps", films=0)
    assert [video.name for video in notebook.tasks.train["phase"]] == ["op04"]
    assert "were left out" in read_run(out)["note"]


def test_a_link_to_the_wrong_run_is_refused(run, runs, phantom, tmp_path):
    with pytest.raises(InputError, match="not the OUT of a timestamps run"):
        run("surgmint", study=phantom, out=tmp_path, timelines=runs / "tasot")


def test_the_manuals_fifth_paper_runs_and_so_does_its_checkpoint(
    run, phantom, tmp_path, monkeypatch
):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks/features.py").touch()
    source = (ROOT / "docs/fifth-paper.md").read_text().split("```")[1].removeprefix("python\n")
    (tmp_path / "notebooks/nearest.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    first = run("nearest", study=phantom, out="first").run.scores.headline()
    assert set(first.method) == {"commonest", "paper"}
    assert first.equals(
        run("nearest", study=phantom, out="b", checkpoint="first").run.scores.headline()
    )
