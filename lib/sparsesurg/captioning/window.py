"""What a captioner is asked about one window of video, and how its reply is read."""

import json
import re
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sparsesurg.study.captions import Caption, parse_segment

PROMPT = """\
These frames come from {length} seconds of a {procedure}. Each follows its time in seconds, which \
starts at 0. Read the clip as a surgeon would, and divide all of it into consecutive segments of \
about 10 to 25 seconds, or shorter where the action changes. For each, say what is being done, \
with which instruments, and to which anatomy. Use generic instrument names. Leave out vague \
wording, brands, commentary, and guesses about the rest of the procedure.
Reply with JSON alone, with whole seconds from 0 to {length}:
{{"video_id": "clip", "window": [0, {length}], \
"segments": [{{"start_sec": 0, "end_sec": 15, "description": "..."}}]}}"""
RESUME = "Replies so far are cached: run this again later, or with another captioner."


class NoReply(Exception):
    """One window could not be captioned. The others still can."""


@dataclass(frozen=True)
class Window:
    """A stretch of a video, whose clock starts at 0. It holds no label and no name."""

    procedure: str
    length: int  # seconds
    pictures: dict[int, np.ndarray]  # by second

    @property
    def prompt(self) -> str:
        """The request to a model that reads a whole window."""
        return PROMPT.format(length=self.length, procedure=self.procedure)

    def reply(self, descriptions: list[str]) -> str:
        """A reply in the prompt's form, from one description for each picture."""
        times = np.array(list(self.pictures))
        edges = [0, *((times[1:] + times[:-1] + 1) // 2).tolist(), self.length]
        segments = [
            {"start_sec": start, "end_sec": end, "description": text}
            for start, end, text in zip(edges, edges[1:], descriptions, strict=False)
        ]
        return json.dumps({"segments": segments})


class Captioner(Protocol):
    """A back end."""

    identity: str  # all that decides its replies, for the cache
    remote: bool  # whether frames leave this process

    def picture_count(self, length: int) -> int:
        """How many pictures it wants of a window this long."""

    def __call__(self, window: Window) -> str:
        """Its reply, or NoReply."""


def read_reply(reply: str, start: int, length: int) -> list[Caption]:
    """The usable segments of a reply, in the video's time, clipped to their window.

    Each object is decoded on its own, so fences, chatter and a cut-off ending cost nothing else.
    """
    captions = set()
    for brace in re.finditer(r"\{", reply):
        try:
            segment = parse_segment(json.JSONDecoder().raw_decode(reply, brace.start())[0])
        except KeyError, ValueError, AttributeError:
            continue
        if segment.text and segment.start < min(segment.end, length):
            captions.add(
                Caption(start + segment.start, start + min(segment.end, length), segment.text)
            )
    return sorted(captions)
