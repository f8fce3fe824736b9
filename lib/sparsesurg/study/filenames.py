"""What the names of users' files mean: which frame, which video, or a copy of another file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

from sparsesurg.errors import InputError, suggestion
from sparsesurg.study.tables import key

COPY_WORDS = "another copy|copy|kopie|copie|copia|cópia"
COPY = re.compile(  # "a (1)", "a - Copy (2)", "a copy 2", "a (copy)" and "Copy of a"
    rf"^copy of |(\s*\(\d+\)|[ _-]+\(?({COPY_WORDS})( \d+)?\)?)+$", re.I
)
FINDER_COPY = re.compile(r"(?<=\d) \d$")  # "250 2"
UPLOAD = re.compile(r"^[0-9a-f]{8}-(?=\D)|_(jpe?g|png)\.rf\.[0-9a-z]+$", re.I)  # by labelling tools
DATE = re.compile(r"(?<!\d)(\d{4}[-_.]\d\d[-_.]\d\d|\d\d[-_.]\d\d[-_.]\d{4})(?!\d)")
DAY = re.compile(rf"{DATE.pattern}|20\d\d[01]\d[0-3]\d")
CONTENT = re.compile(r"[ _.-]+(phase|step|tool|timestamp|label|annotation|mask|pred)s?$", re.I)


def copies(paths: Sequence[Path]) -> dict[Path, Path]:
    """The files that are named as a file manager's copies of others among them, and those."""
    originals, every = {}, set(paths)
    for path in paths:
        for stem in {COPY.sub("", path.stem), FINDER_COPY.sub("", path.stem)} - {path.stem, ""}:
            if path.with_stem(stem) in every:
                originals[path] = path.with_stem(stem)
    return originals


def distinct(paths: Sequence[Path]) -> list[Path]:
    """Without the copies that also hold what their originals do."""

    def sample(path: Path) -> tuple[int, bytes]:
        with path.open("rb") as file:
            return path.stat().st_size, file.read(2**24)

    spare = copies([path for path in paths if path.is_file()])
    return [path for path in paths if path not in spare or sample(path) != sample(spare[path])]


def frame_number(path: PurePath) -> int:
    """The frame that a file is named after: the last number in its name."""
    return frame_numbers([path])[0]


def frame_numbers(paths: Sequence[PurePath]) -> list[int]:
    """The frame that each of a video's files is named after: the last number that varies.

    >>> frame_numbers([Path("op1_250_1080p.png"), Path("op1_275_1080p (1).png")])
    [250, 275]
    """
    stems = [UPLOAD.sub("", path.stem) for path in paths]
    unmarked = [COPY.sub("", stem) for stem in stems]
    if len(set(unmarked)) > 1 or not all(re.search(r"\(\d+\)$", stem) for stem in stems[:2]):
        stems = unmarked  # unless Windows numbered them all, as "op (1)", "op (2)", …
    numbers = [[int(digits) for digits in re.findall(r"\d+", stem)] for stem in stems]
    for path, in_name in zip(paths, numbers, strict=True):
        if not in_name or max(in_name[-1:]) >= 10**18:
            raise InputError(
                f"{path} has no frame number in its name. Name it like 250{path.suffix}."
            )
    for place in range(1, min(map(len, numbers), default=0) + 1):
        if len({in_name[-place] for in_name in numbers}) > 1:
            frames = [in_name[-place] for in_name in numbers]
            if place == 1 or len(set(frames)) == len(frames):
                return frames
            break
    return [in_name[-1] for in_name in numbers]


class VideoNames:
    """Finds the video that a file or a cell names, in full or in short."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = {key(name): name for name in names}
        self._words = {name: _words(name) for name in self.names.values()}

    def exactly(self, text: str) -> str | None:
        """The video of this name, which may come with its folder, its ending or "-phase"."""
        name = re.split(r"[/\\]", text)[-1]
        stem = re.sub(r"\.[a-z][a-z0-9]{1,4}$", "", name, flags=re.I)
        spellings = (key(spelling) for spelling in (text, name, stem, CONTENT.sub("", stem)))
        return next(
            (self.names[spelling] for spelling in spellings if spelling in self.names), None
        )

    def find(self, text: str) -> str:
        """The one video that this can mean, or else a ValueError.

        >>> VideoNames(["Case 1", "Case 012 (Dr K) 2026-03-01"]).find("case 12")
        'Case 012 (Dr K) 2026-03-01'
        """
        if name := self.exactly(text):
            return name
        words = _words(CONTENT.sub("", text))
        fitting = [name for name, full in self._words.items() if _abbreviates(words, full)]
        if len(fitting) > 1:
            raise ValueError(f"could mean '{fitting[0]}' or '{fitting[1]}'. Name it in full.")
        if not fitting:
            raise ValueError(f"matches no video. {suggestion(text, self.names.values())}")
        return fitting[0]


def same_case(first: str, second: str) -> bool:
    """Whether two names for a video surely agree, as "12" and "case 012" do."""
    return bool(VideoNames([first]).exactly(second) or VideoNames([second]).exactly(first)) or (
        _words(first) == _words(second) or first.isdecimal() or second.isdecimal()
    )


def _words(name: str) -> list[str]:
    """A name's words, dates and numbers. "12b" is a number of its own."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    words = re.finditer(rf"{DATE.pattern}|\d+(?:[^\W\d_](?![^\W\d_]))?|[^\W\d_]+", plain)
    return [word[0] if word[1] else re.sub(r"^0+(?=\d)", "", word[0]) for word in words]


def _abbreviates(words: list[str], full: list[str]) -> bool:
    """Whether they are a run of a name's words: a bare number only as its first number.

    A name that goes on with another number, as video01_00080 does, is of something else.
    """
    numbers = [i for i, word in enumerate(full) if word[0].isdecimal() and not DAY.fullmatch(word)]
    starts = list(range(len(full) if len(words) > 1 else len(words)))
    if len(words) == 1 and words[0][0].isdecimal():
        starts = numbers[:1]
    return any(full[i : i + len(words)] == words and i + len(words) not in numbers for i in starts)
