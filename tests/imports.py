"""Which files of lib a notebook needs, found by reading its import statements."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
LIB = ROOT / "lib"


def imported(path):
    """The files of lib that this file imports directly, at any depth of nesting."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    files = (LIB / f"{name.replace('.', '/')}.py" for name in names)
    return {file for file in files if file.is_file()}


def needed(*paths):
    """These files, and everything of lib that they import directly or not."""
    found, waiting = set(), set(paths)
    while waiting:
        found |= waiting
        waiting = set().union(*map(imported, waiting)) - found
    return found
