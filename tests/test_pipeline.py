"""What can be known about the notebooks and dvc.yaml without running them."""

import re

import jupytext
import nbformat
import pytest
import yaml
from imports import LIB, ROOT, imported, needed
from papermill import inspect_notebook

from sparsesurg.commands.plan import read_plan
from sparsesurg.errors import InputError
from sparsesurg.pipeline.params import settings_in
from sparsesurg.pipeline.settings import checked, declared

NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.py"))
PAPERS = ["tasot", "timestamps", "active_masks", "surgmint"]
LAYERS = """__init__ commands importers annotation phantom evaluation inference captioning views
pipeline migrations methods features study metrics models kernels speed progress limits files errors
defaults""".split()  # noqa: SIM905
STAGES = yaml.safe_load((ROOT / "dvc.yaml").read_text())["stages"]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_the_ipynb_is_its_py_without_outputs(name):
    source = jupytext.read(ROOT / "notebooks" / f"{name}.py")
    paired = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    cells = [[(c.source, c.metadata.get("tags")) for c in nb.cells] for nb in (source, paired)]
    assert cells[0] == cells[1], "run `make notebooks`"
    assert not any(cell.get("outputs") for cell in paired.cells)
    assert set(inspect_notebook(ROOT / "notebooks" / f"{name}.ipynb")) == set(declared(name))


@pytest.mark.parametrize("name", PAPERS)
def test_every_paper_takes_the_common_parameters(name):
    assert declared(name).keys() >= {"study", "out", "seed", "device", "checkpoint", "start_from"}


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_depends_on_all_that_it_imports_and_on_no_other_notebook(name):
    listed = [ROOT / dep.replace("${name}", name) for dep in STAGES[name]["do"]["deps"]]
    for path in needed(ROOT / "notebooks" / f"{name}.py"):
        assert any(path.is_relative_to(dep) for dep in listed), path
    assert [dep.stem for dep in listed if dep.parent.name == "notebooks"] == [name]


def test_a_folder_imports_only_from_those_below_it():
    def layer(path):
        return LAYERS.index(path.relative_to(LIB / "sparsesurg").parts[0].removesuffix(".py"))

    for path in (LIB / "sparsesurg").rglob("*.py"):
        assert [other for other in imported(path) if layer(other) < layer(path)] == [], path


def test_kernels_import_nothing_of_ours():
    kernels = list((LIB / "sparsesurg/kernels").glob("*.py"))
    assert kernels
    assert not any(map(imported, kernels))


@pytest.mark.parametrize(
    "path", [*sorted((ROOT / "profiles").glob("*.yaml")), ROOT / "params.yaml"]
)
def test_profiles_and_params_name_real_settings(path):
    for name in NOTEBOOKS:
        assert set((yaml.safe_load(path.read_text()) or {}).get(name, {})) <= set(declared(name))
        checked(name, settings_in(path, name))


@pytest.mark.parametrize("plan", ["experiments.yaml", "spatial.yaml"])
def test_plans_name_real_settings(plan):
    for (name, _), settings in read_plan(ROOT / plan).ablations.items():
        assert checked(name, settings).keys() == settings.keys()


def test_text_becomes_the_declared_type():
    given = {"balanced": "false", "learning_rate": "1e-4", "epochs": "3", "out": 2024}
    typed = {"balanced": False, "learning_rate": 1e-4, "epochs": 3, "out": "2024"}
    assert checked("tasot", given) == typed


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": "many"}, "epochs=many"),
        ({"epochs": 0}, "greater than or equal to 1"),
        ({"beta": "nan"}, "beta=nan"),
    ],
)
def test_a_bad_setting_is_refused(given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        checked("tasot", given)
