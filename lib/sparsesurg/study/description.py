"""study.yaml: the procedure, and the names of the classes."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from sparsesurg.errors import InputError, suggestion
from sparsesurg.study.tables import TRUTH, key, read_text

ENTRIES = ("procedure", "out_of_body", "detect_out_of_body", "binary_masks")
VOCABULARIES = ("phases", "steps", "tools", "actions", "mask_classes")
SWITCHES = TRUTH | {"on": True, "off": False}


class Loader(yaml.BaseLoader):
    """Keeps every name a string, as a phase may be called "No" or "1.10", and loses no entry."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict:
        names = [key(str(name.value)) for name, _ in node.value]
        for place, (name, _) in enumerate(node.value):
            if names[place] in names[:place]:
                raise yaml.YAMLError(f"line {name.start_mark.line + 1} has '{name.value}' again.")
        return super().construct_mapping(node, deep)


def read_settings(path: Path) -> dict[str, Any]:
    """The entries, with every name and id a string."""
    if not path.is_file():
        return {}
    try:
        settings = yaml.load(read_text(path), Loader) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} should hold entries such as 'phases: [Preparation, Closure]'.")
    known = {key(name): name for name in (*ENTRIES, *VOCABULARIES)}
    for name in settings:
        if key(name) not in known:
            raise InputError(f"{path}: unknown entry '{name}'. {suggestion(name, known.values())}")
    settings = {known[key(name)]: value for name, value in settings.items()}
    for name in ("procedure", "binary_masks", "detect_out_of_body"):
        if not isinstance(settings.get(name, ""), str):
            raise InputError(f"{path}: '{name}' should be one value, not a list.")
    return settings


def switch(path: Path, name: str, settings: Mapping[str, Any]) -> bool:
    """An entry that is true unless it says otherwise."""
    if (word := key(settings.get(name, "true"))) not in SWITCHES:
        raise InputError(f"{path}: '{name}' should be true or false, not '{settings[name]}'.")
    return SWITCHES[word]


def name_list(path: Path, name: str, settings: Mapping[str, Any]) -> tuple[str, ...]:
    """An entry of one name, or of several."""
    names = settings.get(name) or []
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, list) or not all(isinstance(entry, str) for entry in names):
        raise InputError(f"{path}: '{name}' should be a name, or a list of names.")
    return tuple(names)


def vocabulary(path: Path, name: str, settings: Mapping[str, Any]) -> dict[int, str]:
    """Names by id. Only masks and mappings have ids of their own; a list's are below 0."""
    entries = settings.get(name) or []
    if isinstance(entries, list):
        first = 0 if name == "mask_classes" else -len(entries)
        names = dict(enumerate(entries, start=first))
    elif isinstance(entries, dict) and all(i.isdecimal() for i in entries):
        names = {int(i): entry for i, entry in entries.items()}
    else:
        raise InputError(f"{path}: '{name}' should be a list of names, or 'id: name' entries.")
    if not all(isinstance(entry, str) and entry for entry in names.values()):
        raise InputError(f"{path}: every entry of '{name}' should be a plain name.")
    if len({key(entry) for entry in names.values()}) < len(entries):
        raise InputError(f"{path}: '{name}' has a name twice. Remove one.")
    return dict(sorted(names.items()))


def extended(path: Path, additions: Mapping[str, Any]) -> str:
    """The file's text, comments and all, with more entries, or more names in its entries."""
    from ruamel.yaml import YAML

    text = read_text(path) if path.is_file() else ""
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 4096
    document = editor.load(text)
    comments = "" if document or not text.strip() else text.rstrip() + "\n"
    document = document or {}
    spelt = {key(name): name for name in document}
    for name, new in additions.items():
        entry = spelt.get(key(name), name)
        old = document.get(entry)
        if not old or isinstance(new, str):
            document[entry] = new
        elif isinstance(old, dict):
            old.update(new)
        else:  # a list's ids are its positions
            old.extend(new.values() if isinstance(new, dict) else new)
    editor.dump(document, output := io.StringIO())
    return comments + output.getvalue()
