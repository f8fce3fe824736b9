"""Tables of text, as Markdown and as LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # or the end of the row before would take them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "−": "$-$",
}


@dataclass(frozen=True)
class Captioned:
    """A table whose cells are text already."""

    caption: str
    cells: pd.DataFrame

    @property
    def rows(self) -> list[list[str]]:
        """The header first."""
        rows = [self.cells.columns, *self.cells.to_numpy()]
        return [[" ".join(str(cell).split()) for cell in row] for row in rows]


def literal(words: str) -> str:
    """Text that Markdown leaves as it is."""
    return re.sub(r"[\\`*\[\]<>|&$#~]|\b_|_\b", r"\\\g<0>", words)


def markdown(tables: Sequence[Captioned]) -> str:
    """With aligned columns, so that it reads in a terminal too."""
    blocks = []
    for table in tables:
        rows = [[literal(cell) for cell in row] for row in table.rows]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = [f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows]
        blocks += [literal(table.caption), "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def latex(tables: Sequence[Captioned]) -> str:
    """For a document that uses the booktabs package."""
    lines = [r"% Needs \usepackage{booktabs}"]
    for table in tables:
        header, *rows = (" & ".join(map(_escaped, row)) + r" \\" for row in table.rows)
        lines += [r"\begin{table*}", r"\centering\footnotesize"]
        lines += [rf"\caption{{{_escaped(table.caption)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'c' * (table.cells.shape[1] - 1)}}}"]
        lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def _escaped(words: str) -> str:
    return "".join(LATEX.get(character, character) for character in words)
