"""Undo and redo for one person, among others who may be changing the same files."""

from collections import deque
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np

from sparsesurg.annotation.journal import Contents, Journal, content_of
from sparsesurg.errors import InputError

DEPTH = 200  # changes that can be undone


class Layer(Protocol):
    """Labels that are edited as one array, such as a video's clicks or a frame's mask."""

    name: ClassVar[str]

    def read(self) -> np.ndarray:
        """What is shown now."""

    def files(self, values: np.ndarray) -> Contents:
        """The files that would store other values."""


@dataclass(frozen=True)
class Patch:
    """The elements of a layer that a change touched."""

    layer: Layer
    touched: np.ndarray  # a bit for each element
    old: np.ndarray
    new: np.ndarray

    @classmethod
    def between(cls, layer: Layer, before: np.ndarray, after: np.ndarray) -> Patch:
        """The difference of two arrays."""
        touched = before != after
        return cls(layer, np.packbits(touched), before[touched], after[touched])

    def reverted(self) -> Contents | None:
        """The layer as it is now, but without this patch; None if that has been written over."""
        values = self.layer.read()
        touched = np.unpackbits(self.touched, count=values.size).reshape(values.shape) > 0
        if not len(self.new) or not np.array_equal(values[touched], self.new):
            return None
        values[touched] = self.old
        return self.layer.files(values)


@dataclass(frozen=True)
class Change:
    """One command's effect, and where its author was."""

    title: str
    item: int
    index: int
    before: Contents
    after: Contents
    patch: Patch | None = None


class History:
    """A change is taken back byte for byte or, if others have added to it, element by element."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._done, self._undone = deque[Change](maxlen=DEPTH), deque[Change]()

    def record(self, change: Change) -> None:
        """Remember a change that has been written."""
        if change.before != change.after:
            self._done.append(change)
            self._undone.clear()

    def undo(self) -> Change:
        """Take back the last change."""
        return self._reverse(self._done, self._undone, "undo")

    def redo(self) -> Change:
        """Make the last undone change again."""
        return self._reverse(self._undone, self._done, "redo")

    def _reverse(self, source: deque[Change], target: deque[Change], verb: str) -> Change:
        if not source:
            raise InputError(f"There is nothing to {verb}.")
        change, patch = source[-1], source[-1].patch
        contents: Contents | None = change.before
        if any(content_of(path) != content for path, content in change.after.items()):
            contents = patch.reverted() if patch else None
        if contents is None:
            source.pop()
            raise InputError(f"The {change.title} has been changed elsewhere since, so it stays.")
        before = self._journal.write(contents)
        inverse = replace(patch, old=patch.new, new=patch.old) if patch else None
        target.append(replace(source.pop(), before=before, after=contents, patch=inverse))
        return change
