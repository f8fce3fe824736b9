"""Settings: where they come from, and what a checkpoint holds them to."""

import subprocess
from pathlib import Path

import pytest

from sparsesurg.errors import InputError
from sparsesurg.pipeline.params import settings_in
from sparsesurg.pipeline.settings import GIVEN, Settings

NOTEBOOK = """
# %% tags=["parameters"]
epochs: Count = 3
focus: Fixed[Share] = 0.25
clusters: Fixed[CountOrAuto] = "auto"
causal: bool = False
"""
DEFAULTS = {"epochs": 3, "focus": 0.25, "clusters": "auto", "causal": False}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks/features.py").touch()
    (tmp_path / "notebooks/toy.py").write_text(NOTEBOOK)
    monkeypatch.chdir(tmp_path)


def test_settings_follow_the_notebooks_variables_and_never_change_them():
    namespace = DEFAULTS | {"causal": "false"}
    settings = Settings("toy", namespace)
    assert (settings.causal, namespace["causal"], settings.epochs) == (False, "false", 3)
    namespace["epochs"] = 5
    assert settings.changed() == ["epochs"]
    assert (settings.epochs, settings.changed()) == (5, [])
    namespace["epochs"] = 0
    with pytest.raises(InputError, match="epochs=0"):
        settings.used()


def test_a_checkpoint_supplies_what_shaped_it_and_refuses_anything_else(monkeypatch):
    def inheriting(**given):
        settings = Settings("toy", DEFAULTS | given)
        used = {"epochs": 9, "focus": 0.1, "clusters": 7}
        settings.inherit(used, {"clusters": "auto"}, Path("old"))
        return settings.used()

    assert inheriting() == inheriting(focus=0.1) == DEFAULTS | {"focus": 0.1, "clusters": 7}
    with pytest.raises(InputError, match=r"old was trained with focus 0\.1, not 0\.5"):
        inheriting(focus=0.5)
    monkeypatch.setenv(GIVEN, "clusters")
    assert inheriting()["clusters"] == 7
    settings = Settings("toy", DEFAULTS)
    settings.inherit({"clusters": 7}, {}, Path("old"))  # however that model came by its 7
    assert settings.clusters == 7
    monkeypatch.setenv(GIVEN, "focus")
    with pytest.raises(InputError, match=r"not 0\.25"):
        inheriting()


def test_an_automatic_setting_is_recorded_as_it_was_resolved():
    namespace = dict(DEFAULTS)
    settings = Settings("toy", namespace)
    settings.resolve("clusters", 6)
    assert (settings.used()["clusters"], settings.automatic()) == (6, {"clusters": "auto"})
    namespace["clusters"] = 4
    assert (settings.used()["clusters"], settings.automatic()) == (4, {})


def test_a_misspelt_section_is_refused(tmp_path):
    (path := tmp_path / "params.yaml").write_text("toys: {epochs: 5}")
    with pytest.raises(InputError, match="'toys' to 'toy'"):
        settings_in(path, "toy")


def test_a_studys_own_section_wins_unless_an_experiment_set_the_other(tmp_path, monkeypatch):
    path, text = tmp_path / "params.yaml", "toy: {epochs: 5}\nby_study: {b: {toy: {epochs: 7}}}"
    path.write_text(text)
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm a"
    subprocess.run(git, shell=True, check=True)
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "HEAD")
    assert settings_in(path, "toy", "data/b/") == {"epochs": 7}
    path.write_text(text.replace("5", "40"))
    assert settings_in(path, "toy", "data/c") == {"epochs": 40}
    with pytest.raises(InputError, match=r"by_study\.b\.toy\.epochs would override"):
        settings_in(path, "toy", "data/b")
