"""A notebook's settings. Their names, types and defaults stand once, in its parameters cell."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from sparsesurg import defaults
from sparsesurg.errors import InputError, suggestion

Count = Annotated[int, Field(ge=1)]
Several = Annotated[int, Field(ge=2)]
Whole = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
CountOrAuto = Whole | Literal["auto"]
Temporal = Literal["mstcn", "sahc"]
Annotator = Literal["simulated", "human"]
Selection = Literal["auto", "minority", "uniform", "cover"]
TYPES: dict[str, Any] = {"int": int, "float": float, "str": str, "bool": bool}
TYPES |= {"Count": Count, "Whole": Whole, "Positive": Positive, "Weight": Weight, "Share": Share}
TYPES |= {"Several": Several, "CountOrAuto": CountOrAuto, "Temporal": Temporal}
TYPES |= {"Annotator": Annotator, "Selection": Selection}


def locate(folder: str, name: str, suffix: str) -> Path:
    """A notebook or a profile, by name."""
    known = {path.stem: path for path in (defaults.compendium() / folder).glob(f"*{suffix}")}
    if name not in known:
        raise InputError(f"There is no '{name}' in {folder}/. {suggestion(name, sorted(known))}")
    return known[name]


def declared(notebook: str) -> dict[str, Any]:
    """The type of each of a notebook's parameters."""
    cells = re.split(r"^# %%", locate("notebooks", notebook, ".py").read_text("utf-8"), flags=re.M)
    cell = next(cell for cell in cells if '"parameters"' in cell.partition("\n")[0])
    lines = ast.parse(cell.partition("\n")[2]).body
    return {
        ast.unparse(line.target): TYPES[ast.unparse(line.annotation)]
        for line in lines
        if isinstance(line, ast.AnnAssign)
    }


def checked(notebook: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values in their declared types, so that `false` and `1e-4` don't stay strings."""
    types, typed = declared(notebook), {}
    rules = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    for name, value in values.items():
        if name not in types:
            raise InputError(f"{notebook} has no setting '{name}'. {suggestion(name, types)}")
        try:
            plain = str(value) if isinstance(value, Path) else value
            typed[name] = TypeAdapter(types[name], config=rules).validate_python(plain)
        except ValidationError as error:
            reasons = ", or: ".join(fault["msg"] for fault in error.errors())
            raise InputError(f"{name}={value}: {reasons}.") from error
    return typed


def assignments(option: str, words: list[str]) -> dict[str, str]:
    """NAME=VALUE pairs from the command line."""
    for word in words:
        if "=" not in word:
            raise InputError(f"{option} {word}: write NAME=VALUE.")
    return {name.strip(): value.strip() for name, value in (word.split("=", 1) for word in words)}
