"""Requests from a browser, and their replies. The state of a view stays in that view.

A request is `{do, view, id, …}`. The method `do_<name>` answers it, in the thread of its lane. If
it is a generator, each thing that it yields is sent at once, and the last one is the answer.
"""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import Any, ClassVar, cast

import anywidget

from sparsesurg.errors import InputError

BROWSER = Path(__file__).parent / "browser"
IMPORT = re.compile(r'^import .* from "\./(.*)";\n', re.MULTILINE)
JOBS = "jobs"  # the lane of slow work, which can be stopped
Reply = dict[str, Any]  # JSON, and perhaps `buffers`: a list of bytes
Send = Callable[[Reply, list[bytes]], None]


def bundle(module: str) -> str:
    """A JavaScript module after those that it imports, since a widget takes a single one."""
    sources: dict[str, str] = {}

    def add(name: str) -> None:
        source = (BROWSER / name).read_text("utf-8")
        for imported in IMPORT.findall(source):
            add(imported)
        sources.setdefault(name, IMPORT.sub("", source))

    add(module)
    return "\n".join(sources.values())


class Widget(anywidget.AnyWidget):
    """Every request gets an answer, and a fault is an answer too: nobody reads a kernel's log."""

    _css = (BROWSER / "editor.css").read_text("utf-8")
    lanes: ClassVar[dict[str, str]] = {}  # by command; those that are not listed share one

    def __init__(self) -> None:
        super().__init__()
        self._threads = defaultdict[str, ThreadPoolExecutor](lambda: ThreadPoolExecutor(1))
        self._stops = defaultdict[str, Event](Event)  # by view
        self.on_msg(lambda _, request, __: self.receive(request, self.send))

    def receive(self, request: dict[str, Any], send: Send) -> None:
        """Answer a request in the background."""
        details = dict(request)
        address = {"view": details["view"], "id": details.pop("id")}
        lane, stop = self.lanes.get(details["do"], ""), self._stops[details["view"]]

        def reply(content: Reply) -> None:
            buffers = content.pop("buffers", [])
            send(content | address, buffers)

        def answer() -> None:
            replies = self.replies(**details)
            for content in replies:
                if lane == JOBS and content.get("partial") and stop.is_set():
                    replies.close()
                    content = {"status": "Stopped."}
                reply(content)

        if lane == JOBS:
            stop.clear()
        if details["do"] == "stop":
            stop.set()
        if details["do"] in ("ping", "stop"):
            reply({})
        else:
            self.in_lane(lane, answer)

    def in_lane(self, lane: str, work: Callable[[], object]) -> None:
        """Do something after all that is waiting there."""
        self._threads[lane].submit(work)

    def replies(self, do: str, **details: Any) -> Generator[Reply]:
        """Carry out a request here and now."""
        try:
            result = self.perform(do, **details)
            if not isinstance(result, dict):
                with closing(cast(Generator, result)) as parts:
                    result = {}
                    for result in parts:
                        yield result | {"partial": True}
            yield result
        except (InputError, OSError) as error:
            yield {"error": str(error)}
        except Exception as error:
            logging.getLogger(__name__).exception("The editor failed to %s.", do)
            yield {"error": f"This is a fault in sparsesurg: {error!r}."}

    def perform(self, do: str, **details: Any) -> Reply | Iterator[Reply]:
        """Call the method that answers a request."""
        raise NotImplementedError

    def stop(self) -> None:
        """Ask all slow work to end."""
        for stop in self._stops.values():
            stop.set()
