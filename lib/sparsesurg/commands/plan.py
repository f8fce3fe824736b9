"""A plan of experiments: what to run, and the tables and claims to make of it."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from sparsesurg.errors import InputError, suggestion
from sparsesurg.evaluation.ledger import RULES, Claim, Table
from sparsesurg.study.tables import read_text


class Plan(BaseModel):
    """In the file, each notebook is a section beside `tables` and `claims`."""

    model_config = RULES
    notebooks: dict[str, dict[str, dict[str, Any] | None]]
    tables: dict[str, Table] = {}
    claims: dict[str, dict[str, Claim]] = {}

    @property
    def ablations(self) -> dict[tuple[str, str], dict[str, Any]]:
        """The settings of each notebook's ablations."""
        return {
            (notebook, name): settings or {}
            for notebook, ablations in self.notebooks.items()
            for name, settings in ablations.items()
        }


def read_plan(path: Path) -> Plan:
    """A plan whose tables and claims name only its own ablations."""
    try:
        file = yaml.safe_load(read_text(path))
        reports = {name: file.pop(name) or {} for name in ("tables", "claims") if name in file}
        plan = Plan(notebooks=file, **reports)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}, {': '.join(map(str, fault['loc']))}: {fault['msg']}.") from error
    except (OSError, yaml.YAMLError, AttributeError, TypeError) as error:
        raise InputError(
            f"{path} should map notebooks to ablations to settings: {error}"
        ) from error
    claims = [claim for group in plan.claims.values() for claim in group.values()]
    scores = [score for table in plan.tables.values() for score in table.rows.values()]
    scores += [score for claim in claims for score in (claim.first, claim.second)]
    known = ["/".join(name) for name in plan.ablations]
    for name in ("/".join(score[:2]) for score in scores):
        if name not in known:
            raise InputError(f"{path} has no ablation '{name}'. {suggestion(name, known)}")
    return plan
