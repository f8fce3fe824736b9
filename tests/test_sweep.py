import pytest

from sparsesurg.commands import sweep as module
from sparsesurg.errors import InputError
from sparsesurg.pipeline.scoreboard import Scoreboard


@pytest.fixture
def sweep(folder, tmp_path, monkeypatch):
    """Sweep with a stand-in for the runner, whose accuracy is beta plus a tenth of the seed."""

    def run(plan):
        ran = []

        def execute(notebook, profile, params, given):
            ran.append((given["beta"], given["seed"]))
            board = Scoreboard(given["seed"])
            board.add_pooled("phase", "ours", {"accuracy": given["beta"] + given["seed"] / 10})
            given["out"].mkdir(parents=True, exist_ok=True)
            board.table().to_csv(given["out"] / "scores.csv", index=False)

        monkeypatch.setattr(module, "execute", execute)
        (tmp_path / "plan.yaml").write_text(plan)
        return ran, module.sweep(tmp_path / "plan.yaml", folder.root, tmp_path / "out", "laptop", 2)

    return run


def test_a_sweep_averages_seeds_and_repeats_only_what_changed(folder, sweep):
    ran, summary = sweep("tasot: {a: {beta: 0.2}, b: {beta: 0.5}}")
    assert (len(ran), summary["mean"].tolist()) == (4, [0.25, 0.55])
    assert sweep("tasot: {a: {beta: 0.2}, b: {beta: 0.6}}")[0] == [(0.6, 0), (0.6, 1)]
    folder.write("phases/a.csv", "time,phase\n0,A")
    assert len(sweep("tasot: {a: {beta: 0.2}}")[0]) == 2


def test_a_misspelt_setting_stops_a_sweep_before_any_run(sweep, tmp_path):
    with pytest.raises(InputError, match="Did you mean 'beta'"):
        sweep("tasot: {a: {beta: 0.2}, b: {betta: 0.5}}")
    assert not (tmp_path / "out").exists()
