"""A notebook's settings. Their names, types and defaults stand once, in its parameters cell."""

import ast
import os
from collections.abc import Collection, Mapping
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import jupytext
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from sparsesurg import defaults
from sparsesurg.errors import InputError, suggestion

Count = Annotated[int, Field(ge=1)]
Several = Annotated[int, Field(ge=2)]
Whole = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
CountOrAuto = Whole | Literal["auto"]
RateOrAuto = Positive | Literal["auto"]
Methods = Literal["both", "paper", "ours"]
Annotator = Literal["simulated", "human"]
Selection = Literal["auto", "minority", "uniform", "cover"]
Temporal = Literal["mstcn", "sahc"]

FIXED = "fixed"
T = TypeVar("T")  # a `type` statement would hide the mark from the field's metadata
Fixed = Annotated[T, FIXED]  # shapes the model, so a checkpoint must be used with its own value
ALWAYS_FIXED = {"image_size", "sample_rate"}
GIVEN = "SPARSESURG_GIVEN"  # in which the runner lists the names that its user set
RULES = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, protected_namespaces=())


def locate(folder: str, name: str, suffix: str) -> Path:
    """A notebook or a profile, by name."""
    known = {path.stem: path for path in (defaults.compendium() / folder).glob(f"*{suffix}")}
    if name not in known:
        raise InputError(f"There is no '{name}' in {folder}/. {suggestion(name, sorted(known))}")
    return known[name]


def declared(notebook: str) -> dict[str, Any]:
    """pydantic's description of each of a notebook's parameters."""
    return _schema(_parameters_cell(notebook)).model_fields


def checked(notebook: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values in their declared types, so that `false` and `1e-4` don't stay strings."""
    schema = _schema(_parameters_cell(notebook))
    for name in values:
        if name not in schema.model_fields:
            known = suggestion(name, schema.model_fields)
            raise InputError(f"{notebook} has no setting '{name}'. {known}")
    return _validated(schema, values)


class Settings:
    """A checked, read-only view of a running notebook's parameters: `settings.epochs`.

    Each read looks at the notebook's variable again, so a cell that is run again sees a new value.
    """

    def __init__(self, notebook: str, namespace: Mapping[str, Any]) -> None:
        cell = _parameters_cell(notebook)
        self._schema, self._namespace = _schema(cell), namespace
        self._defaults: dict[str, Any] = {}
        exec(cell, globals() | dict(namespace), self._defaults)
        self._given = os.environ.get(GIVEN, "").split()
        self._fallbacks: dict[str, Any] = {}
        self._inherited: dict[str, tuple[Any, Any, Path]] = {}
        self._last_read: dict[str, Any] = {}
        self._resolved: dict[str, tuple[Any, Any]] = {}
        self.used()

    def __contains__(self, name: str) -> bool:
        return name in self._schema.model_fields

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(f"The parameters cell has no setting '{name}'.")
        self._last_read[name] = self._current(name)
        return self._last_read[name]

    def choose[T](self, name: str, options: Mapping[str, T]) -> T:
        """The one of some options, such as networks, that a setting names."""
        if (value := getattr(self, name)) not in options:
            raise InputError(f"{name}={value}: there is none. {suggestion(value, options)}")
        return options[value]

    def into[T](self, config: type[T], **others: Any) -> T:
        """A dataclass, filled from `others` and from the settings that are named as its fields."""
        names = [field.name for field in fields(config)]  # type: ignore[arg-type]
        wanted = [name for name in names if name in self and name not in others]
        return config(**{name: getattr(self, name) for name in wanted}, **others)

    def resolve[T](self, name: str, value: T) -> T:
        """Note what an automatic setting came to, for run.json and the checkpoint."""
        self._resolved[name] = getattr(self, name), value
        return value

    def fall_back_on(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Use these for the settings that were left at their defaults. Gives those."""
        self._fallbacks |= values
        return {name: value for name, value in values.items() if not self._is_set(name)}

    def inherit(self, used: Mapping[str, Any], asked: Mapping[str, Any], source: Path) -> None:
        """Take an earlier model's `Fixed` settings. Setting one otherwise is an error."""
        for name, field in self._schema.model_fields.items():
            if name in used and (FIXED in field.metadata or name in ALWAYS_FIXED):
                self._inherited[name] = used[name], asked.get(name, used[name]), source
        self.used()

    def used(self) -> dict[str, Any]:
        """Every setting, with the automatic ones as they were resolved."""
        values = {name: self._current(name) for name in self._schema.model_fields}
        return values | {name: self._resolved[name][1] for name in self.automatic()}

    def automatic(self) -> dict[str, Any]:
        """The resolved settings, as they were asked for."""
        asked = {name: value for name, (value, _) in self._resolved.items()}
        return {name: value for name, value in asked.items() if value == self._current(name)}

    def changed(self) -> Collection[str]:
        """The settings that got a new value after they were last read."""
        return [name for name, value in self._last_read.items() if value != self._current(name)]

    def _is_set(self, name: str) -> bool:
        return name in self._given or self._namespace[name] != self._defaults[name]

    def _current(self, name: str) -> Any:
        value = self._namespace[name]
        if not self._is_set(name):
            value = self._fallbacks.get(name, value)
        value = _validated(self._schema, {name: value})[name]
        if name not in self._inherited:
            return value
        used, asked, source = self._inherited[name]
        if self._is_set(name) and value not in (used, asked, "auto"):
            raise InputError(f"{source} was trained with {name} {used}, not {value}.")
        return used


def _parameters_cell(notebook: str) -> str:
    return _cell_in(locate("notebooks", notebook, ".py").read_text("utf-8"))


@cache
def _cell_in(script: str) -> str:
    cells = jupytext.reads(script, "py:percent").cells
    return next(cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ()))


@cache
def _schema(cell: str) -> type[BaseModel]:
    """The cell's annotations are evaluated here, so a mistake is told before any heavy import."""
    types: dict[str, Any] = {
        ast.unparse(line.target): (eval(ast.unparse(line.annotation)), None)
        for line in ast.parse(cell).body
        if isinstance(line, ast.AnnAssign)
    }
    return create_model("Parameters", __config__=RULES, **types)


def _validated(schema: type[BaseModel], values: Mapping[str, Any]) -> dict[str, Any]:
    plain = {name: str(v) if isinstance(v, Path) else v for name, v in values.items()}
    try:
        return schema(**plain).model_dump(exclude_unset=True)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        reasons = ", or: ".join(f["msg"] for f in error.errors() if f["loc"][0] == name)
        raise InputError(f"{name}={values[name]}: {reasons}.") from error
