import json
import shutil

import pandas as pd
import pytest
from scipy.stats import ttest_rel

from sparsesurg.commands import sweep as module
from sparsesurg.errors import InputError
from sparsesurg.pipeline.scoreboard import Scoreboard

PLAN = "tasot: {a: {beta: 0.2}, b: {beta: 0.5}}\n"


class Patient:
    def __init__(self, number):
        self.name = self.patient = f"0{number}"


def accuracy(beta, seed, patient=0):
    return beta * (1 + seed / 10) + patient / 100


@pytest.fixture
def sweep(folder, tmp_path, monkeypatch):
    """Sweep with a stand-in for the notebook, which fails at beta 0.9."""

    def run(plan, seeds=2, studies=(folder.root,), scores=accuracy, patients=1, **options):
        ran = []

        def run_cells(notebook, given):
            beta, seed = given["beta"], given["seed"]
            ran.append((beta, seed))
            if beta == 0.9:
                raise InputError("No weights.")
            board = Scoreboard(seed)
            values = {Patient(n): scores(beta, seed, n) for n in range(patients)}
            board.add("phase", "ours", [(p, {"accuracy": x}) for p, x in values.items()], "global")
            board.add_pooled(
                "phase", "ours", {"accuracy": 1, "mae_in": values.popitem()[1]}, "kind"
            )
            given["out"].mkdir(parents=True, exist_ok=True)
            record = {"format": 1, "notebook": notebook, "status": "finished"}
            (given["out"] / "run.json").write_text(json.dumps(record))
            board.table().to_csv(given["out"] / "scores.csv", index=False)
            board.per_video().to_csv(given["out"] / "per_video.csv", index=False)

        monkeypatch.setattr(module, "run_cells", run_cells)
        (path := tmp_path / "plan.yaml").write_text(plan)
        return ran, module.sweep(path, studies, tmp_path / "out", "laptop", seeds, **options)

    return run


def claim(first="b", second="a", metric="accuracy", more=""):
    sides = f"first: tasot/{first}/phase/ours, second: tasot/{second}/phase/ours"
    return f"claims: {{Paper: {{It helps: {{metric: {metric}, {sides}, {more}}}}}}}"


def test_a_sweep_averages_seeds_and_repeats_only_what_changed(folder, sweep):
    ran, summary = sweep(PLAN)
    assert (len(ran), summary["mean"].tolist()) == (4, [0.21, 0.525])
    assert sweep(PLAN.replace("0.5", "0.6") + claim())[0] == [(0.6, 0), (0.6, 1)]
    folder.write("phases/a.csv", "time,phase\n0,A")
    assert len(sweep("tasot: {a: {beta: 0.2}}")[0]) == 2


def test_parts_add_up_and_an_outdated_run_is_in_no_table(sweep, tmp_path):
    assert sweep(PLAN + claim(), only=["tasot/a"])[0] == [(0.2, 0), (0.2, 1)]
    assert "| not run |" in (tmp_path / "out/ledger.md").read_text()
    assert len(sweep(PLAN + claim(), only=["*/b"])[1]) == 2
    assert "| too few seeds |" in (tmp_path / "out/ledger.md").read_text()
    assert len(sweep(PLAN.replace("0.5", "0.6") + claim(), only=["*/a"])[1]) == 1


def test_a_run_that_fails_stops_no_other_and_is_tried_again(sweep, tmp_path):
    for _ in range(2):
        with pytest.raises(InputError, match=r"a/seed1: No weights\.\nRun the same"):
            sweep(PLAN.replace("0.2", "0.9"))
        assert pd.read_csv(tmp_path / "out/summary.csv").ablation.tolist() == ["b"]


def test_params_give_a_study_its_sizes_but_an_ablation_wins(sweep, folder, tmp_path):
    (params := tmp_path / "params.yaml").write_text(
        f"by_study: {{{folder.root.name}: {{tasot: {{beta: 0.7, seed: 5}}}}}}", "utf-8"
    )
    assert sweep("tasot: {a: , b: {beta: 0.5}}", 1, params=params)[0] == [(0.7, 0), (0.5, 0)]


def test_a_claim_gets_the_paired_t_interval_on_each_study(sweep, folder, tmp_path):
    other = shutil.copytree(folder.root, tmp_path / "a|<b>")
    rows = "{low: tasot/a/phase/ours, kinder: tasot/a/phase/ours/kind, x: tasot/a/step/ours}"
    table = f"\ntables: {{Scores: {{metrics: [accuracy], rows: {rows}}}}}"
    sweep(PLAN + claim() + table, 3, [folder.root, other])
    tested = pd.read_csv(tmp_path / "out/claims.csv")
    pairs = [[accuracy(beta, seed) for seed in range(3)] for beta in (0.5, 0.2)]
    assert tested.study.tolist() == [folder.root.name, "a|<b>"]
    assert [*tested.iloc[1][["low", "high"]]] == pytest.approx(
        ttest_rel(*pairs).confidence_interval(), abs=1e-5
    )
    line = r"| a\|\<b> | 3 | 0.550 against 0.220 | +0.330 (+0.255 to +0.405) | 1 of 1 | yes |"
    assert line in (tmp_path / "out/ledger.md").read_text()
    assert (tmp_path / "out/results.md").read_text().splitlines()[-2:] == [
        r"| a\|\<b> | low | 0.220 | 3 |",
        "|  | kinder | 1.000 | 3 |",
    ]


@pytest.mark.parametrize(
    ("words", "options", "verdict"),
    [
        (claim("a", "b"), {}, "no"),
        (claim("a", "b", more="margin: 0.5"), {}, "yes"),
        (claim("a", "b", "mae_in"), {}, "yes"),
        (claim("a", "a"), {}, "not tested: the scores are identical"),
        (claim(), {"scores": lambda beta, seed, _: beta * (seed - 0.9)}, "undecided"),
        (claim(), {"patients": 6}, "yes"),
        (claim(), {"patients": 6, "scores": lambda beta, _, n: beta * (n - 2)}, "undecided"),
    ],
)
def test_a_verdict_needs_its_intervals_clear_of_zero(sweep, tmp_path, words, options, verdict):
    sweep(PLAN + words, 3, **options)
    assert pd.read_csv(tmp_path / "out/claims.csv").verdict.tolist() == [verdict]


@pytest.mark.parametrize(
    ("plan", "options", "message"),
    [
        (PLAN.replace("beta: 0.5", "betta: 0.5"), {}, "Did you mean 'beta'"),
        (PLAN + claim("bb"), {}, "Did you mean 'tasot/b'"),
        (PLAN + claim().replace("/phase/ours", ""), {}, "as notebook/ablation/task/method"),
        (PLAN + claim(more="marign: 1"), {}, "It helps: marign"),
        (PLAN, {"only": ["tasot"]}, "fits no ablation"),
        (PLAN, {"seeds": 0}, "nothing to run"),
        ("", {}, "should map notebooks"),
        ("tasot: [a]", {}, "tasot"),
    ],
)
def test_a_slip_stops_a_sweep_before_any_run(sweep, tmp_path, plan, options, message):
    with pytest.raises(InputError, match=message):
        sweep(plan, **options)
    assert not (tmp_path / "out").exists()
