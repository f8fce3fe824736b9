"""experiments.yaml from end to end on a small phantom, with tiny networks and no download."""

import pandas as pd
import pytest
import transformers
import yaml
from imports import ROOT
from notebooks import TINY

from sparsesurg.commands.plan import read_plan
from sparsesurg.commands.sweep import sweep
from sparsesurg.pipeline.settings import declared


@pytest.fixture
def shrunk(small, tmp_path):
    """The plan, with its models and sizes replaced."""
    words = {word: n for n, word in enumerate(["[UNK]", "[CLS]", "[SEP]", "[PAD]", "the", "a"])}
    config = transformers.BertConfig(vocab_size=8, hidden_size=12, num_hidden_layers=1)
    transformers.BertModel(config).save_pretrained(bert := tmp_path / "bert")
    transformers.BertTokenizer(words).save_pretrained(bert)
    stand_ins = {"second_text_encoder": str(bert), "cnn": small["fpn_encoder"], "our_size": 64}

    plan = yaml.safe_load((ROOT / "experiments.yaml").read_text("utf-8"))
    for notebook, sizes in TINY.items():
        shared = small | {"state": str(tmp_path / "state")}
        shared = {name: value for name, value in shared.items() if name in declared(notebook)}
        for ablation, given in plan[notebook].items():
            replaced = {name: stand_ins[name] for name in stand_ins.keys() & given}
            plan[notebook][ablation] = shared | given | sizes | replaced
    (path := tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan, sort_keys=False), "utf-8")
    return path


def test_every_row_and_claim_of_the_plan_gets_its_scores(shrunk, phantom, tmp_path):
    sweep(shrunk, [phantom], tmp_path / "out", "laptop", 1, params=ROOT / "params.yaml")
    plan, tested = read_plan(shrunk), pd.read_csv(tmp_path / "out/claims.csv")
    claims = [words for group in plan.claims.values() for words in group]
    assert [words for words in claims if words not in set(tested.claim)] == []
    sections = (tmp_path / "out/results.md").read_text("utf-8").split("## ")[1:]
    for (title, table), section in zip(plan.tables.items(), sections, strict=True):
        rows = [line.split(" | ")[1:-1] for line in section.strip().splitlines()[4:]]
        assert [row[0] for row in rows] == list(table.rows), title
        assert all(any(column) for column in zip(*rows, strict=True)), title
