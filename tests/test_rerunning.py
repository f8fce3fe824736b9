"""Cells run again and out of order, in a live kernel, as people do in JupyterLab."""

import jupytext
import numpy as np
import pandas as pd
import pytest
from imports import ROOT
from jupyter_client.manager import start_new_kernel
from notebooks import files, read_run


class Session:
    def __init__(self, client, name, **settings):
        self.client = client
        cells = jupytext.read(ROOT / "notebooks" / f"{name}.py").cells
        self.cells = [cell.source for cell in cells if cell.cell_type == "code"]
        self.cells[1] += "".join(f"\n{name} = {value!r}" for name, value in settings.items())

    def index(self, text):
        return next(i for i, cell in enumerate(self.cells) if text in cell)

    def run(self, *cells):
        """The error of the first cell that fails, if any."""
        for cell in cells:
            reply = self.client.execute_interactive(cell, output_hook=len, timeout=300)["content"]
            if reply["status"] != "ok":
                return f"{reply['ename']}: {reply['evalue']}"
        return None


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    manager, client = start_new_kernel(cwd=tmp_path_factory.mktemp("lab"), startup_timeout=300)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def places(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("videos", "phases"):
        (tmp_path / "study" / name).mkdir(parents=True)
    for n in range(3):
        truth = np.repeat(range(3), rng.integers(15, 40, 3))
        noisy = np.eye(6)[truth] + rng.normal(0, 0.6, (len(truth), 6))
        np.save(tmp_path / f"study/videos/v{n}.npy", noisy)
        table = pd.DataFrame({"frame": range(len(truth)), "phase": np.array(list("ABC"))[truth]})
        table.to_csv(tmp_path / f"study/phases/v{n}.csv", index=False)
    return {"study": str(tmp_path / "study"), "out": str(tmp_path / "out")}


def results(out):
    return {name: data for name, data in files(out).items() if name.endswith(".csv")}


@pytest.mark.parametrize(
    ("name", "settings"),
    [("tasot", {"clusters": 3}), ("timestamps", {"rounds": 1, "width": 8, "folds": 2})],
)
def test_cells_can_be_run_again(client, places, tmp_path, name, settings):
    session, out = Session(client, name, **places, **settings, epochs=2), tmp_path / "out"
    assert session.run(*session.cells) is None
    first, start, last = results(out), session.index("run = Experiment"), session.cells[-1]
    twice = [cell for cell in session.cells[start + 1 :] for _ in range(2)]
    assert session.run(*twice) is None
    assert results(out) == first

    assert "Run the cells above" in session.run(session.cells[session.index("run.begin(")], last)
    assert "Run the cells above" in session.run(session.cells[start], last)
    assert (read_run(out)["status"], {n: results(out)[n] for n in first}) == ("finished", first)


def test_a_changed_setting_is_used_or_refused_but_never_ignored(client, places, tmp_path):
    session, out = Session(client, "tasot", **places, clusters=3, epochs=2), tmp_path / "out"
    assert session.run(*session.cells) is None
    assert "that use clusters" in session.run("clusters = 2", session.cells[-1])
    assert session.run(*session.cells[session.index("run.begin(") :]) is None
    assert read_run(out)["settings"]["clusters"] == 2
    for method in ("equal_split", "ours"):
        assert set(pd.read_csv(out / f"predictions/phase/{method}/v0.csv").label) == {0, 1}
